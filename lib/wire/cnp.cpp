#include "wire/cnp.hpp"

#include <isa-l/crc.h>

namespace spindrift::wire {
namespace {

constexpr std::size_t kUdpDatagramSize = kUdpSize + Cnp::kSize + kCrcSize;

// The ICRC is zlib's CRC-32 over eight bytes of ones and the packet, with ones for whatever a switch may change.
// It travels least significant byte first; this gives it swapped, ready for a big-endian load or store.
std::uint32_t invariant_crc(const std::byte* header, bool v6) {
    constexpr std::size_t kLead = 8;
    const std::size_t ip_size = v6 ? kIpv6Size : kIpv4Size;
    const std::size_t size = ip_size + kUdpSize + Cnp::kSize;
    std::array<unsigned char, kLead + kIpv6Size + kUdpSize + Cnp::kSize> masked{};
    masked.fill(0xff);
    unsigned char* const ip = &masked[kLead];
    std::memcpy(ip, header, size);
    if (v6) {
        ip[0] |= 0x0f;                         // traffic class
        ip[1] = ip[2] = ip[3] = ip[7] = 0xff;  // flow label, hop limit
    } else {
        ip[1] = ip[8] = ip[10] = ip[11] = 0xff;  // TOS, TTL, checksum
    }
    unsigned char* const udp = ip + ip_size;
    udp[6] = udp[7] = udp[kUdpSize + 4] = 0xff;  // checksum; FECN and BECN
    return __builtin_bswap32(crc32_gzip_refl(0, masked.data(), kLead + size));
}

}  // namespace

Reject detail::check_cnp_shape(IpView ip) {
    if (!ip.whole || ip.payload_size < kUdpDatagramSize) return Reject::truncated;
    const bool exact = ip.payload_size == kUdpDatagramSize && ip_field::kUdpLength.read(ip.payload) == kUdpDatagramSize;
    return exact ? Reject::none : Reject::bad_udp_length;
}

bool detail::cnp_crc_holds(IpView ip) {
    return invariant_crc(ip.header, ip.v6) == load_be<std::uint32_t>(ip.payload + kUdpSize + Cnp::kSize);
}

std::uint32_t write_cnp(std::byte* frame, const Route& route, const Cnp& cnp, Stamp stamp, std::uint16_t port) {
    using namespace cnp_field;
    const Framer framer{route, {.protection = Protection::none, .udp_port = port}};
    std::byte* const bth = framer.body(frame);
    store_word(bth, kOpcode(kCnpOpcode), kPartitionKey(0xffff), kBecn(true), kDestinationQp(cnp.destination_qp));
    store_word(bth, kPsn(cnp.psn.raw));
    std::ranges::copy(cnp.reserved, bth + kReservedAt);
    const std::uint32_t length = framer.finish(frame, bth + Cnp::kSize + kCrcSize, stamp);
    const bool v6 = !route.source.is_v4();
    store_be(bth + Cnp::kSize, invariant_crc(bth - kUdpSize - (v6 ? kIpv6Size : kIpv4Size), v6));
    return length;
}

}  // namespace spindrift::wire
