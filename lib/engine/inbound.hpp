#pragma once

#include "engine/engine.hpp"
#include "engine/pdc_map.hpp"
#include "pds/fragments.hpp"

namespace spindrift::engine {

// Checks each frame that arrives, has its PDC admit it, and has SES execute it. Whatever a frame holds, the worst
// outcome is a drop with a counter. inbound_local.cpp has the frames of the Unified Local profile.
class Inbound {
public:
    Inbound(const Config& config, pds::PdcTable& pdcs, ses::Sublayer& ses, Peers& peers, PdcMap& map,
            Security* security, Counters& counters)
        : address_{config.address},
          format_{format_towards(config.format, config.endpoint)},
          ring_format_{shared_memory_format(config.format)},
          takes_ufh_{config.profile == Profile::local && !config.kernel_frames},
          fast_paths_{config.fast_paths},
          has_fixed_offsets_{fast_paths_ && format_.form == wire::Form::udp &&
                             format_.protection != wire::Protection::none},
          pdcs_{pdcs},
          ses_{ses},
          peers_{peers},
          map_{map},
          security_{security},
          counters_{counters} {}

    void take(std::span<const RxPacket> burst, Time now) {
        counters_.rx_packets += burst.size();
        takes_ufh_ ? take_local_burst(burst, now) : take_ordinary(burst, now);
    }
    std::size_t take_ring(const IpAddress& source, wire::RingReader& ring, Time arrived, Time now) {
        return v4_ ? take_ring<false>(source, ring, arrived, now) : take_ring<true>(source, ring, arrived, now);
    }
    // Which of the engines of this process a frame names. Nothing has verified it, and the number may be too large.
    std::optional<std::uint32_t> named_endpoint(Bytes frame);

private:
    void take_ordinary(std::span<const RxPacket> burst, Time now);
    template <bool V6>
    void take_burst(std::span<const RxPacket> burst, Time now);
    template <bool V6>
    std::size_t take_ring(const IpAddress& source, wire::RingReader& ring, Time arrived, Time now);
    bool try_common(const wire::Envelope& envelope, Time arrived, Time now);
    void take_copy(Bytes copy, const std::byte* original, Time arrived, Time now);
    void take_fragment(const wire::Envelope& envelope, Time arrived, Time now);
    void take_parsed(const wire::Envelope& envelope, const wire::Packet& packet, Time arrived, Time now);
    void take_one_by_one(std::span<const RxPacket> burst, Time now);
    void take_frame(const RxPacket& frame, Time now);
    bool open_frame(Bytes frame, const wire::Format& format, wire::Envelope& envelope, Time now);
    bool decrypt(wire::Envelope& envelope, Time now);
    void refuse(const wire::Envelope& envelope, wire::Reject reason, Time now);
    std::optional<Bytes> decrypt(const RxPacket& frame, Time now);
    void take_verified(const RxPacket& frame, Bytes body, Time now);
    void take_packet(const wire::Envelope& envelope, Time arrived, Time now);
    template <wire::PdsType Type, wire::NextHeader Next>
    bool try_common_request(const wire::Envelope& envelope, Time arrived, Time now);
    void take_any_request(const wire::Envelope& envelope, const wire::Packet& packet, Time arrived, Time now);
    template <bool Common>
    bool take_request(Pdc& pdc, const wire::Envelope& envelope, const wire::Packet& packet, Time arrived, Time now);
    bool execute(Pdc& pdc, const wire::Packet& packet, const pds::Trigger& trigger, std::uint32_t size, Time now);
    bool execute_now(Pdc& pdc, const wire::Packet& packet, const pds::Trigger& trigger, std::uint32_t size, Time now);
    void execute_held(Pdc& pdc, Time now);
    void note_deferral(const Pdc& pdc, std::uint64_t key);
    template <wire::NextHeader Next>
    bool try_common_ack(IpAddress source, Bytes body, Time arrived, Time now);
    template <bool Common>
    void take_ack(const IpAddress& source, const wire::Packet& packet, Time arrived, Time now);

    // inbound_connectionless.cpp
    void take_rudi_request(const wire::Envelope& envelope, const wire::Packet& packet, Time now);
    void take_rudi_response(const IpAddress& source, const wire::Packet& packet, Time arrived, Time now);
    void take_datagram(const IpAddress& source, const wire::Packet& packet, Time now);

    // The size of the frame's Ethernet header and tags, or zero if UFH of that profile is not what follows them.
    std::size_t ufh_header_size(Bytes frame) const {
        if (takes_ufh_ && frame.size() >= wire::kEthernetSize &&
            load_be<std::uint16_t>(&frame[12]) == wire::kEtherTypeUfh)
            return wire::kEthernetSize;
        wire::EthernetView ethernet;
        const bool is_ufh = takes_ufh_ && parse_ethernet(frame, ethernet) == wire::Reject::none &&
                            ethernet.ether_type == wire::kEtherTypeUfh;
        return is_ufh ? ethernet.size : 0;
    }
    void take_local_burst(std::span<const RxPacket> burst, Time now);
    void take_ufh32_frame(const RxPacket& frame, Time now);
    void take_short_frame(const RxPacket& frame, std::size_t ethernet_size, Time now);
    bool take_local_packet(const wire::Envelope& envelope, Time arrived, Time now);
    void take_local_request(Pdc& pdc, const wire::RodlRequest& header, Bytes messages,
                            const pds::LocalArrival& arrival);
    void take_local_ack(const wire::Ack& ack, Bytes responses, const pds::LocalArrival& arrival);
    void take_unpacked(Bytes body, const pds::LocalArrival& arrival);
    void settle_packs(const pds::Settled& settled, Time now);

    const IpAddress address_;
    const wire::Format format_;
    const wire::Format ring_format_;
    const std::uint16_t short_address_ = wire::short_address(address_);
    const bool v4_ = address_.is_v4();
    const bool takes_ufh_;
    const bool fast_paths_;
    const bool has_fixed_offsets_;
    pds::PdcTable& pdcs_;
    ses::Sublayer& ses_;
    Peers& peers_;
    PdcMap& map_;
    Security* security_;  // null without keys
    Counters& counters_;
    wire::Packed<wire::PackedResponse> responses_{};  // of the Unified Local ACK at hand
    pds::Reassembler fragments_;
    std::uint32_t fragmented_to_ = 0;  // while the frame at hand is one that came in fragments: their payload MTU
    alignas(kCacheLine) std::array<std::byte, wire::kMaxRingPacket> copy_;
};

}  // namespace spindrift::engine
