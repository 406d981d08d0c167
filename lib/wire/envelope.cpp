#include "wire/envelope.hpp"

#include <array>

namespace spindrift::wire {

std::uint32_t sum_words(Bytes bytes) {
    std::uint32_t sum = 0;
    for (; bytes.size() >= 2; bytes = bytes.subspan(2)) sum += load_be<std::uint16_t>(bytes.data());
    return bytes.empty() ? sum : sum + (std::to_integer<std::uint32_t>(bytes[0]) << 8);
}

// The UDP checksum counts as zero, but a NIC or a middlebox may have filled it in.
bool detail::crc_holds_without_udp_checksum(IpView ip) {
    if (ip.protocol != kProtocolUdp || ip_field::kUdpChecksum.read(ip.payload) == 0) return false;
    constexpr std::array<std::byte, 2> kZero{};
    const std::byte* const body = ip.payload + kUdpSize;
    const std::byte* const trailer = ip.payload + ip.payload_size - kCrcSize;
    Crc32c crc;
    crc.add({ip.addresses(), body - kZero.size()}).add(kZero).add({body, trailer});
    return crc.value() == load_be<std::uint32_t>(trailer);
}

}  // namespace spindrift::wire
