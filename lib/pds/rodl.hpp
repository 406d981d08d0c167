#pragma once

#include "pds/shared.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::pds {

// What the envelope says of a Unified Local packet whose CRC or tag holds.
struct LocalArrival {
    IpAddress source;
    wire::Carrier carrier;
    std::uint8_t dscp;
    Time earliest;  // that it can have arrived
    Time now;
};

wire::Carrier carrier_to(const Settings& settings, const IpAddress& peer);
wire::Format format_of(const Settings& settings, wire::Carrier carrier);
wire::LocalFramer local_framer_to(Shared& shared, const PeerAddress& peer, wire::Carrier carrier);

// RODL, the delivery mode of the Unified Local profile: the part of a PDC that only this mode has. It is ordered, goes
// back after a loss, and carries the requests of both ends. rodl_handshake.cpp has its opening.
class Rodl {
public:
    using Requests = wire::Packed<wire::PackedRequest>;

    explicit Rodl(Pdc& pdc);
    Rodl(const Rodl&) = delete;
    Rodl& operator=(const Rodl&) = delete;
    ~Rodl() { drop_answers(); }

    const wire::LocalFramer& framer() const { return framer_; }
    std::uint64_t cookie() const { return cookie_; }
    std::uint32_t window() const { return eighths_ / 8; }  // in packets

    // ---- Our requests.

    bool may_send() const { return in_flight() < window() && pdc_.state_ == Pdc::State::open; }
    // A lost one before a new one. The caller fills in the owner of a new one's descriptor.
    Sent& take_psn(Time now);
    // For the packet that was taken last, whose messages are written up to `end`. Gives the frame's length.
    std::uint32_t finish_request(std::byte* frame, std::byte* end, Sent& sent, bool queued, Time now);
    Settled take_ack(const wire::Ack& ack, Bytes responses, wire::Packed<wire::PackedResponse>& parsed,
                     const LocalArrival& arrival);
    Settled take_reverse_cack(std::uint16_t low_bits, const LocalArrival& arrival);

    // ---- The peer's requests. Only the expected packet changes any state.

    Psn expected() const { return expected_; }
    bool admit(const wire::RodlRequest& header, Bytes messages, Requests& requests, const LocalArrival& arrival);
    // Where its responses are to be kept. Null if there is no room, and it has then been refused.
    Pool<Answers>* room_for(const wire::RodlRequest& header, Time now);
    void accept(const wire::RodlRequest& header, Answers* answers);

    // With an ACK pending: responses go first, then the cumulative ACK, then the answer to a probe.
    bool may_piggyback() const { return unsent_.empty() && !probe_ && !pdc_.retiring_ && pdc_.out_.lost_count() == 0; }
    const Answers* next_responses() const {
        return unsent_.empty() || unsent_.front()->count == 0 ? nullptr : unsent_.front();
    }
    std::uint32_t finish_answer(std::byte* frame, std::byte* end);

private:
    friend class Pdc;
    friend class PdcTable;

    static constexpr std::uint32_t kWindow = 256;        // packets that we have outstanding
    static constexpr std::int32_t kWidestWindow = 1024;  // that a peer may have

    std::uint32_t in_flight() const { return unsettled_ - pdc_.out_.lost_count(); }
    bool owes_clear() const { return precedes(clear_told_, clear_wanted_); }
    // It never passes a kept response, or a lost error would read as a success.
    Psn cack() const { return (kept_.empty() ? expected_ : kept_.front()->psn) - 1; }

    void restart();
    void note_window_dropped() { unsettled_ = 0; }
    void piggyback(PacketDescriptor& descriptor);
    Settled settle(Psn cack, std::optional<Psn> beyond, const LocalArrival& arrival);
    void note_answer(Time sent_at, bool ambiguous, std::uint32_t packets, const LocalArrival& arrival);
    template <typename Predicate>
    bool send_again(Predicate is_lost);
    void go_back(Psn first);
    void take_nack(wire::NackView nack, Time now);
    void take_control(wire::ControlView control, Time now);
    void on_recovery_timer(Time now);
    void probe();
    void send_control(wire::ControlType type, std::uint32_t payload);
    void queue(const wire::Control& control, std::uint8_t dscp) const;

    wire::Nack nack_of(wire::NackCode code, Psn psn, std::uint32_t payload, bool retx = false) const;
    void refuse(wire::NackCode code, const wire::RodlRequest& header) const;
    void take_unexpected(const wire::RodlRequest& header);
    void acknowledge(const wire::RodlRequest& header);
    void owe(Answers& answers, bool retx);
    void owe_ack();
    void clear_through(Psn clear);
    void drop_answers();

    // rodl_handshake.cpp
    void open();
    void send_hello() const;
    void take_welcome(const wire::Ack& ack, Bytes responses, const LocalArrival& arrival);
    bool confirm(const wire::PackedRequest& first, Time now);
    void take_refusal(wire::NackView nack, Time now);
    bool is_heard_only_over_ip(Time now) const;

    Pdc& pdc_;
    Shared& shared_;
    const wire::LocalFramer framer_;

    std::uint32_t unsettled_ = 0;
    std::uint32_t eighths_ = 0;  // of the packets that may be in flight
    Psn taken_{};
    Psn clear_wanted_{};
    Psn clear_told_{};
    Psn cack_told_{};   // by our latest request, of the other direction
    Psn cack_heard_{};  // from the peer's latest request, of this one
    Time last_sample_{};

    Psn expected_{};
    bool owes_ack_ = false;
    List<Answers, &Answers::kept> kept_;  // by PSN, until the peer has cleared them
    List<Answers, &Answers::unsent> unsent_;
    std::optional<Psn> beyond_gap_;       // the latest arrival, while the expected packet is missing
    std::optional<std::uint32_t> probe_;  // to be answered, once all else has been

    std::uint64_t nonce_ = 0;
    std::uint64_t cookie_ = 0;
    std::uint8_t answers_over_ip_ = 0;  // to our hello, that say that the peer has this profile
    Time answered_over_ip_{};
};

}  // namespace spindrift::pds
