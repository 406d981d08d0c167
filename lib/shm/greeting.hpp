#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "base/address.hpp"

// The messages that open a shared-memory link. An extension, not part of UET.
namespace spindrift::shm {

struct Address {
    IpAddress ip;
    std::uint16_t endpoint = 0;

    friend bool operator==(const Address&, const Address&) = default;
};

struct Identity {
    Address address;
    std::uint32_t life = 0;  // 24 bits

    friend bool operator==(const Identity&, const Identity&) = default;
};

using Nonce = std::array<std::byte, 16>;

// The end that connects says hello, the other answers, and the first then offers the memory. Each echoes the other's
// nonce, so a recorded greeting opens no link.
struct Greeting {
    enum class Step : std::uint8_t { hello, answer, offer };

    Step step = Step::hello;
    Identity sender;
    std::uint32_t ring_size = 0;
    Nonce nonce{};
    Nonce echo{};
};

using GreetingBytes = std::array<std::byte, 80>;  // the last 16 are zero

// Covers the layout of the rings too.
inline constexpr std::uint8_t kVersion = 1;
inline constexpr std::array kMagic{std::byte{'S'}, std::byte{'H'}, std::byte{'M'}, std::byte{kVersion}};
inline constexpr std::size_t kStepAt = 4, kEndpointAt = 6, kLifeAt = 8, kRingSizeAt = 12, kIpAt = 16, kNonceAt = 32,
                             kEchoAt = 48;

inline GreetingBytes encode(const Greeting& greeting) {
    GreetingBytes out{};
    const auto put = [&](std::size_t at, const auto& field) { std::memcpy(&out[at], &field, sizeof field); };
    put(0, kMagic);
    put(kStepAt, greeting.step);
    put(kEndpointAt, big_endian(greeting.sender.address.endpoint));
    put(kLifeAt, big_endian(greeting.sender.life & 0xff'ffffU));
    put(kRingSizeAt, big_endian(greeting.ring_size));
    put(kIpAt, greeting.sender.address.ip);
    put(kNonceAt, greeting.nonce);
    put(kEchoAt, greeting.echo);
    return out;
}

// Nothing if the bytes are malformed, or of another version.
inline std::optional<Greeting> decode(Bytes bytes) {
    if (bytes.size() != sizeof(GreetingBytes)) return std::nullopt;
    Greeting greeting{.step = static_cast<Greeting::Step>(bytes[kStepAt]),
                      .sender = {{IpAddress::v6_at(&bytes[kIpAt]), load_be<std::uint16_t>(&bytes[kEndpointAt])},
                                 load_be<std::uint32_t>(&bytes[kLifeAt])},
                      .ring_size = load_be<std::uint32_t>(&bytes[kRingSizeAt])};
    std::memcpy(greeting.nonce.data(), &bytes[kNonceAt], sizeof(Nonce));
    std::memcpy(greeting.echo.data(), &bytes[kEchoAt], sizeof(Nonce));

    // One comparison checks the version and the unused bits.
    if (!std::ranges::equal(encode(greeting), bytes) || greeting.step > Greeting::Step::offer) return std::nullopt;
    return greeting;
}

}  // namespace spindrift::shm
