#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>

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
using Tag = std::array<std::byte, 16>;
// A keyed function that needs no nonce, such as CMAC. An end without a key leaves it empty.
using TagFunction = std::function<Tag(Bytes)>;

// The end that connects says hello, the other answers, and the first then offers the memory. Each echoes the other's
// nonce under the tag, so a recorded greeting opens no link.
struct Greeting {
    enum class Step : std::uint8_t { hello, answer, offer };

    Step step = Step::hello;
    Identity sender;
    std::uint32_t ring_size = 0;
    Nonce nonce{};
    Nonce echo{};
};

using GreetingBytes = std::array<std::byte, 80>;

// The tag also covers `scope`, which is not sent.
GreetingBytes encode(const Greeting& greeting, std::string_view scope, const TagFunction& tag);
// Nothing if the bytes are malformed, or of another version, scope or key.
std::optional<Greeting> decode(Bytes bytes, std::string_view scope, const TagFunction& tag);

}  // namespace spindrift::shm
