#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "base/random.hpp"

namespace spindrift {

using MacAddress = std::array<std::byte, 6>;
std::string to_string(const MacAddress& mac);

// IPv4 or IPv6. An IPv4 address is held in its mapped form, ::ffff:a.b.c.d, so that both compare as two words.
class IpAddress {
public:
    constexpr IpAddress() = default;
    static constexpr IpAddress v4(std::uint32_t host_order) {
        IpAddress address;
        address.words_[1] = big_endian(kMapped | host_order);
        return address;
    }
    static IpAddress v4_at(const std::byte* wire) {
        std::uint32_t word;
        std::memcpy(&word, wire, sizeof word);
        IpAddress address;
        address.words_[1] = big_endian(kMapped) | std::uint64_t{word}
                                                      << (std::endian::native == std::endian::little ? 32 : 0);
        return address;
    }
    static IpAddress v6_at(const std::byte* wire) {
        IpAddress address;
        std::memcpy(address.words_.data(), wire, sizeof address.words_);
        return address;
    }
    static std::optional<IpAddress> parse(std::string_view text);

    constexpr bool is_v4() const { return words_[0] == 0 && big_endian(words_[1]) >> 32 == kMapped >> 32; }
    // Four or sixteen bytes, in network order.
    Bytes bytes() const { return std::as_bytes(std::span{words_}).last(is_v4() ? 4 : 16); }
    constexpr std::uint64_t hash(std::uint64_t salt) const { return mix_bits(mix_bits(words_[0] ^ salt) ^ words_[1]); }
    std::string to_string() const;

    friend constexpr bool operator==(const IpAddress& a, const IpAddress& b) {
        return a.words_[1] == b.words_[1] && a.words_[0] == b.words_[0];
    }

private:
    static constexpr std::uint64_t kMapped = 0xffff'0000'0000;
    std::array<std::uint64_t, 2> words_{};
};

// An address and a prefix length, as in 198.18.1.1/24.
struct IpPrefix {
    IpAddress address;
    unsigned length = 0;

    // Without a slash the prefix is the whole address.
    static std::optional<IpPrefix> parse(std::string_view text);
    // A length of zero matches both families.
    bool contains(const IpAddress& other) const;
    std::string to_string() const;

    friend bool operator==(const IpPrefix&, const IpPrefix&) = default;
};

}  // namespace spindrift
