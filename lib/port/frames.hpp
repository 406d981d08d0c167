#pragma once

#include "port/port.hpp"
#include "wire/ip.hpp"

namespace spindrift::port {

// ARP, neighbour discovery and ICMP errors: news about the network, which concerns every endpoint and every rail.
inline bool is_network_control(Bytes frame) {
    wire::IpView ip{};
    if (wire::parse_ip(frame, ip) != wire::Reject::none) {
        wire::EthernetView ethernet{};
        return wire::parse_ethernet(frame, ethernet) == wire::Reject::none &&
               ethernet.ether_type == wire::kEtherTypeArp;
    }
    if (ip.protocol != (ip.v6 ? wire::kProtocolIcmpV6 : wire::kProtocolIcmp) || ip.payload_size == 0) return false;
    const auto type = std::to_integer<unsigned>(ip.payload[0]);
    const bool echo = ip.v6 ? type == 128 || type == 129 : type == 8 || type == 0;
    return !echo;
}

// A burst of buffers, for a layer that lends its own and copies the frames on.
class ScratchSlots {
public:
    explicit ScratchSlots(std::uint32_t frame_bytes) : frames_(kBurst * frame_bytes) {
        for (std::size_t i = 0; i < kBurst; ++i) slots_[i].data = &frames_[i * frame_bytes];
    }

    std::span<TxSlot> first(std::size_t count) { return {slots_.data(), count}; }

private:
    std::vector<std::byte> frames_;
    std::array<TxSlot, kBurst> slots_{};
};

inline Bytes frame_in(const TxSlot& slot) { return {slot.data, slot.length}; }

inline void fill(TxSlot& slot, Bytes frame) {
    std::memcpy(slot.data, frame.data(), frame.size());
    slot.length = static_cast<std::uint32_t>(frame.size());
}

}  // namespace spindrift::port
