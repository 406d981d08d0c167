#pragma once

#include "tests/engine/network.hpp"
#include "tss/opener.hpp"

namespace spindrift::test {

// Keys that anyone can know. Different numbers give different keys of one domain.
tss::DomainPtr public_keys(std::uint8_t number = 0x11, tss::Mode mode = tss::Mode::cluster);
// The same configuration with those keys, and with secrets that follow from its seed.
engine::Config secured(engine::Config config = Network::small_config(), tss::DomainPtr keys = public_keys());

// Reads and rewrites frames as one who knows all that the endpoints know: their CRC or their tag still holds.
class Insider {
public:
    explicit Insider(const engine::Config& config);

    std::optional<Buffer> body_of(const Frame& frame);  // from the PDS header on; nothing for a CNP or a damaged frame
    void replace_body(Frame& frame, Bytes body);
    wire::Packet packet_of(const Frame& frame);  // valid until the next call

private:
    wire::Format format_;
    std::optional<tss::Keyring> keyring_;
    std::optional<tss::Opener> opener_;
    Buffer body_;
};

}  // namespace spindrift::test
