#include "shm/greeting.hpp"

#include <string>

namespace spindrift::shm {
namespace {

// Covers the layout of the rings too.
constexpr std::uint8_t kVersion = 1;
constexpr std::array kMagic{std::byte{'S'}, std::byte{'H'}, std::byte{'M'}, std::byte{kVersion}};
constexpr std::size_t kStepAt = 4, kEndpointAt = 6, kLifeAt = 8, kRingSizeAt = 12, kIpAt = 16, kNonceAt = 32,
                      kEchoAt = 48, kTagAt = 64;

}  // namespace

GreetingBytes encode(const Greeting& greeting, std::string_view scope, const TagFunction& tag) {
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
    if (tag) {
        const std::string covered = std::string{reinterpret_cast<const char*>(out.data()), kTagAt}.append(scope);
        put(kTagAt, tag(std::as_bytes(std::span{covered})));
    }
    return out;
}

std::optional<Greeting> decode(Bytes bytes, std::string_view scope, const TagFunction& tag) {
    if (bytes.size() != sizeof(GreetingBytes)) return std::nullopt;
    Greeting greeting{.step = static_cast<Greeting::Step>(bytes[kStepAt]),
                      .sender = {{IpAddress::v6_at(&bytes[kIpAt]), load_be<std::uint16_t>(&bytes[kEndpointAt])},
                                 load_be<std::uint32_t>(&bytes[kLifeAt])},
                      .ring_size = load_be<std::uint32_t>(&bytes[kRingSizeAt])};
    std::memcpy(greeting.nonce.data(), &bytes[kNonceAt], sizeof(Nonce));
    std::memcpy(greeting.echo.data(), &bytes[kEchoAt], sizeof(Nonce));

    // One comparison, in constant time, checks the version, the unused bits and the tag.
    const GreetingBytes expected = encode(greeting, scope, tag);
    std::byte difference{};
    for (std::size_t at = 0; at < expected.size(); ++at) difference |= expected[at] ^ bytes[at];
    if (difference != std::byte{} || greeting.step > Greeting::Step::offer) return std::nullopt;
    return greeting;
}

}  // namespace spindrift::shm
