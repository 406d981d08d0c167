#include "runtime/names.hpp"

#include <fmt/core.h>

#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"
#include "wire/crc.hpp"

namespace spindrift::runtime {
namespace {

constexpr std::uint16_t kLastEndpoint = 4095;
constexpr std::uint16_t kLastIndex = 4095;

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
// With this in the format, the top 16 bits of the key and the top 8 of the length hold the life.
constexpr std::byte kHasLife{0x20};

}  // namespace

std::string to_text(const engine::PeerAddress& address) {
    if (address.has_index()) return fmt::format("{}#{}.{}", address.ip.to_string(), address.endpoint, address.index);
    return address.ip.to_string() + (address.endpoint != 0 ? fmt::format("#{}", address.endpoint) : "") +
           (address.life != 0 ? fmt::format("@{:06x}", address.life) : "");
}

engine::PeerAddress parse_peer(std::string_view text) {
    const std::string_view place = trimmed(text.substr(0, text.find('@')));
    const std::size_t hash = place.find('#');
    const auto prefix = IpPrefix::parse(trimmed(place.substr(0, hash)));  // people paste the peer's `address` setting
    engine::PeerAddress address{prefix.value_or(IpPrefix{}).address};
    const std::string_view life = text.find('@') != text.npos ? trimmed(text.substr(text.find('@') + 1)) : "000000";
    if (!prefix || life.size() != 6 || std::from_chars(life.begin(), life.end(), address.life, 16).ptr != life.end())
        throw InputError{"'{}' is not a peer's address, such as 198.18.1.2, fd00::2#1 or 198.18.1.2#64@3fa9c1", text};
    if (hash == place.npos) return address;
    const std::string_view numbers = place.substr(hash + 1);
    const std::size_t dot = numbers.find('.');
    address.endpoint = static_cast<std::uint16_t>(parse_count(numbers.substr(0, dot), 0, kLastEndpoint));
    if (dot == numbers.npos) return address;
    address.index = static_cast<std::uint16_t>(parse_count(numbers.substr(dot + 1), 0, kLastIndex));
    if (address.life != 0) throw InputError{"'{}' has a resource index, and so cannot have a life", text};
    return address;
}

spindrift_region_handle to_handle(const RegionName& region) {
    spindrift_region_handle handle{};
    const MutableBytes bytes = std::as_writable_bytes(std::span{handle.bytes});
    const std::uint64_t life = region.owner.life;
    const Bytes address = region.owner.ip.bytes();
    bytes[kFormatAt] = (region.owner.ip.is_v4() ? kFormatIpv4 : kFormatIpv6) | (life != 0 ? kHasLife : std::byte{});
    store_be(&bytes[kRightsAt], region.rights);
    store_be(&bytes[kEndpointAt], region.owner.endpoint);
    std::memcpy(&bytes[kAddressAt], address.data(), address.size());
    store_be(&bytes[kKeyAt], life >> 8 << 48 | region.key);
    store_be(&bytes[kLengthAt], life << 56 | region.length);
    store_be(&bytes[kCrcAt], wire::crc32c(bytes.first(kCrcAt)));
    return handle;
}

RegionName parse_handle(const spindrift_region_handle& handle) {
    const Bytes bytes = std::as_bytes(std::span{handle.bytes});
    if (load_be<std::uint32_t>(&bytes[kCrcAt]) != wire::crc32c(bytes.first(kCrcAt))) {
        throw InputError{"these bytes are not a region handle: pass on all 40 unchanged"};
    }
    const std::byte format = bytes[kFormatAt] & ~kHasLife;
    if (format != kFormatIpv4 && format != kFormatIpv6) {
        throw InputError{"this region handle comes from a newer Spindrift: upgrade this one"};
    }
    const IpAddress ip =
        format == kFormatIpv4 ? IpAddress::v4_at(&bytes[kAddressAt]) : IpAddress::v6_at(&bytes[kAddressAt]);
    const auto key = load_be<std::uint64_t>(&bytes[kKeyAt]);
    const auto length = load_be<std::uint64_t>(&bytes[kLengthAt]);
    return {{.ip = ip,
             .endpoint = load_be<std::uint16_t>(&bytes[kEndpointAt]),
             .life = static_cast<std::uint32_t>(key >> 48 << 8 | length >> 56)},
            key << 16 >> 16,
            length << 8 >> 8,
            load_be<std::uint8_t>(&bytes[kRightsAt])};
}

}  // namespace spindrift::runtime
