#include "base/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace spindrift {

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
    if (text.find('\0') != std::string_view::npos) return std::nullopt;
    const std::string terminated{text};
    std::array<std::byte, 16> wire{};
    if (inet_pton(AF_INET, terminated.c_str(), wire.data()) == 1) return v4_at(wire.data());
    if (inet_pton(AF_INET6, terminated.c_str(), wire.data()) == 1) return v6_at(wire.data());
    return std::nullopt;
}

std::string IpAddress::to_string() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(is_v4() ? AF_INET : AF_INET6, bytes().data(), text.data(), text.size());
    return text.data();
}

std::optional<IpPrefix> IpPrefix::parse(std::string_view text) {
    const std::size_t slash = text.find('/');
    const auto address = IpAddress::parse(text.substr(0, slash));
    if (!address) return std::nullopt;
    const auto bits = static_cast<unsigned>(address->bytes().size() * 8);
    const auto length = slash == std::string_view::npos ? bits : whole_number<unsigned>(text.substr(slash + 1));
    if (!length || *length > bits) return std::nullopt;
    return IpPrefix{*address, *length};
}

bool IpPrefix::contains(const IpAddress& other) const {
    if (length == 0) return true;
    if (address.is_v4() != other.is_v4()) return false;
    const Bytes ours = address.bytes();
    const Bytes theirs = other.bytes();
    const unsigned whole = length / 8;
    const unsigned spare = length % 8;
    if (!std::ranges::equal(ours.first(whole), theirs.first(whole))) return false;
    return spare == 0 || (ours[whole] ^ theirs[whole]) >> (8 - spare) == std::byte{0};
}

std::string IpPrefix::to_string() const { return address.to_string() + "/" + std::to_string(length); }

std::string to_string(const MacAddress& mac) {
    std::string text;
    for (const std::byte byte : mac) text += fmt::format(":{:02x}", std::to_integer<unsigned>(byte));
    return text.substr(1);
}

}  // namespace spindrift
