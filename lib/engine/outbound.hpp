#pragma once

#include "engine/engine.hpp"
#include "engine/posting.hpp"
#include "pds/fragments.hpp"

namespace spindrift::engine {

// Writes what may be sent into the port's buffers: replies first, and then the data of each PDC in its turn.
// What is for a peer with a ring goes there instead, and takes no slot.
class Outbound {
public:
    Outbound(pds::PdcTable& pdcs, ses::Sublayer& ses, PdcMap& map, Posting& posting, Security* security,
             Counters& counters, std::uint32_t first_fragment_id)
        : pdcs_{pdcs},
          ses_{ses},
          map_{map},
          posting_{posting},
          security_{security},
          counters_{counters},
          fragments_{first_fragment_id} {}

    std::size_t fill(std::span<TxSlot> slots, Time now);
    std::span<const TxRun> runs() const { return {runs_.data(), runs_end_}; }

    bool has_fragment() const { return fragments_.has_fragment(); }

private:
    Pdc* next_sender(Time now);
    std::size_t send_data(Pdc& pdc, std::span<TxSlot> slots, Time now);
    bool is_steady(const Pdc& pdc) const;
    void send_one(Pdc& pdc, TxSlot& slot, Time now);
    void send_oversize(Pdc& pdc, TxSlot& slot, Time now);
    void send_fragment(TxSlot& slot);
    void send_to_ring(Pdc& pdc, std::size_t most, Time now);
    template <typename Write>
    void put_in_ring(wire::RingWriter& ring, Write write);
    template <wire::Shape Known>
    std::size_t send_steadily(Pdc& pdc, std::span<TxSlot> slots, Time now);
    template <typename Source, wire::Shape Known, bool Steady = true>
    std::size_t send_run(Pdc& pdc, std::span<TxSlot> slots, Time now);
    template <wire::Shape Known>
    void finish(const wire::Framer& framer, TxSlot& slot, std::byte* header, const ses::Body& body, wire::Stamp stamp);
    void finish_any(const wire::Framer& framer, TxSlot& slot, std::byte* end, Bytes payload, wire::Stamp stamp);
    void send_pack(Pdc& pdc, TxSlot& slot, Time now);
    void write_ack(Pdc& pdc, TxSlot& slot, Time now);
    std::size_t send_ack(Pdc& pdc, TxSlot& slot, Time now);
    std::size_t send_reply(TxSlot& slot);
    void write_rudi_read(const pds::Reply& reply, TxSlot& slot);
    bool is_turn_of_replies();
    void add_run(const PeerAddress& to, std::span<TxSlot> frames) { *runs_end_++ = {{to.ip, to.endpoint}, frames}; }

    pds::PdcTable& pdcs_;
    ses::Sublayer& ses_;
    PdcMap& map_;
    Posting& posting_;
    Security* security_;  // null without keys
    Counters& counters_;
    bool answers_next_ = true;
    std::uint8_t rudi_reads_ = 0;  // in a row
    std::array<TxRun, 64> runs_{};
    TxRun* runs_end_ = runs_.data();
    std::array<TxSlot, 32> ring_slots_{};
    pds::Fragmenter fragments_;
};

}  // namespace spindrift::engine
