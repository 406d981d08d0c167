#include "runtime/names.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "wire/crc.hpp"

namespace spindrift::runtime {
namespace {

constexpr std::uint16_t kLastEndpoint = 4095;

// A handle's fields, all in network order. The format byte is its version and the address's family.
constexpr std::size_t kFormatAt = 0;
constexpr std::size_t kRightsAt = 1;
constexpr std::size_t kEndpointAt = 2;
constexpr std::size_t kAddressAt = 4;
constexpr std::size_t kKeyAt = 20;
constexpr std::size_t kLengthAt = 28;
constexpr std::size_t kCrcAt = 36;
constexpr std::byte kFormatIpv4{0x14};
constexpr std::byte kFormatIpv6{0x16};

}  // namespace

std::string to_text(const engine::PeerAddress& address) {
    return address.endpoint == 0 ? address.ip.to_string()
                                 : fmt::format("{}#{}", address.ip.to_string(), address.endpoint);
}

engine::PeerAddress parse_peer(std::string_view text) {
    const std::size_t hash = text.find('#');
    const auto prefix = IpPrefix::parse(trimmed(text.substr(0, hash)));  // people paste the peer's `address` setting
    if (!prefix) throw InputError{fmt::format("'{}' is not a peer's address, such as 198.18.1.2 or fd00::2#1", text)};
    if (hash == std::string_view::npos) return {prefix->address};
    return {prefix->address, static_cast<std::uint16_t>(parse_count(text.substr(hash + 1), 0, kLastEndpoint))};
}

spindrift_region_handle to_handle(const RegionName& region) {
    spindrift_region_handle handle{};
    const MutableBytes bytes = std::as_writable_bytes(std::span{handle.bytes});
    const Bytes address = region.owner.ip.bytes();
    bytes[kFormatAt] = region.owner.ip.is_v4() ? kFormatIpv4 : kFormatIpv6;
    store_be(&bytes[kRightsAt], region.rights);
    store_be(&bytes[kEndpointAt], region.owner.endpoint);
    std::memcpy(&bytes[kAddressAt], address.data(), address.size());
    store_be(&bytes[kKeyAt], region.key);
    store_be(&bytes[kLengthAt], region.length);
    store_be(&bytes[kCrcAt], wire::crc32c(bytes.first(kCrcAt)));
    return handle;
}

RegionName parse_handle(const spindrift_region_handle& handle) {
    const Bytes bytes = std::as_bytes(std::span{handle.bytes});
    if (load_be<std::uint32_t>(&bytes[kCrcAt]) != wire::crc32c(bytes.first(kCrcAt))) {
        throw InputError{"these bytes are not a region handle: pass on all 40 unchanged"};
    }
    if (bytes[kFormatAt] != kFormatIpv4 && bytes[kFormatAt] != kFormatIpv6) {
        throw InputError{"this region handle comes from a newer Spindrift: upgrade this one"};
    }
    const IpAddress ip =
        bytes[kFormatAt] == kFormatIpv4 ? IpAddress::v4_at(&bytes[kAddressAt]) : IpAddress::v6_at(&bytes[kAddressAt]);
    return {{ip, load_be<std::uint16_t>(&bytes[kEndpointAt])},
            load_be<std::uint64_t>(&bytes[kKeyAt]),
            load_be<std::uint64_t>(&bytes[kLengthAt]),
            load_be<std::uint8_t>(&bytes[kRightsAt])};
}

}  // namespace spindrift::runtime
