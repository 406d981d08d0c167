#pragma once

#include "wire/envelope.hpp"
#include "wire/tss.hpp"

namespace spindrift::tss {

using AadCopy = std::array<std::byte, 32 + wire::kUdpSize + wire::Tss::size(true)>;

// What the tag vouches for in clear: from the addresses up to `end`, where the TSS header ends. That is one run of the
// frame unless something in it counts as zero: what switches change in a UFH, or a UDP checksum that a NIC filled in.
[[gnu::always_inline]] inline Bytes aad_of(const wire::IpView& view, const std::byte* end, AadCopy& copy) {
    if (view.ufh != wire::Ufh::none) [[unlikely]] {
        std::byte* const rest = std::ranges::copy(wire::invariant_part(view.header), copy.data()).out;
        return {copy.data(), std::copy(view.payload, end, rest)};
    }
    const Bytes aad{view.addresses(), end};
    if (view.protocol != wire::kProtocolUdp || wire::ip_field::kUdpChecksum.read(view.payload) == 0) [[likely]]
        return aad;
    std::ranges::copy(aad, copy.begin());
    store_be(copy.data() + (view.payload - aad.data()) + wire::ip_field::kUdpChecksum.kFirst / 8, std::uint16_t{0});
    return {copy.data(), aad.size()};
}

}  // namespace spindrift::tss
