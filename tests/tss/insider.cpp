#include "tests/tss/insider.hpp"

#include <stdexcept>

#include "tss/sealer.hpp"
#include "wire/framer.hpp"

namespace spindrift::test {

tss::DomainPtr public_keys(std::uint8_t number, tss::Mode mode) {
    tss::Domain domain{.id = 7, .mode = mode};
    std::ranges::fill(domain.associations[0].emplace().key.bytes(), std::byte{number});
    return std::make_shared<const tss::Domain>(domain);
}

engine::Config secured(engine::Config config, tss::DomainPtr keys) {
    config.security.keys = std::move(keys);
    config.security.draw_secret = [shared = std::make_shared<Random>(config.seed + 99)] { return shared->next(); };
    return config;
}

Insider::Insider(const engine::Config& config) : format_{engine::format_of(config)} {
    if (config.security.keys) opener_.emplace(keyring_.emplace(*config.security.keys), 8, 0);
}

std::optional<Buffer> Insider::body_of(const Frame& frame) {
    wire::Envelope envelope{};
    if (parse_envelope(frame.bytes, format_, envelope) != wire::Reject::none || envelope.is_cnp()) return std::nullopt;
    if (opener_ && opener_->open(envelope) != wire::Reject::none) return std::nullopt;
    return Buffer(envelope.body.begin(), envelope.body.end());
}

void Insider::replace_body(Frame& frame, Bytes body) {
    wire::Envelope old{};
    if (!body_of(frame) || parse_envelope(frame.bytes, format_, old) != wire::Reject::none) return;
    const wire::Framer framer{{.source = old.source(), .destination = old.destination()}, format_};
    Buffer bytes(wire::Framer::kMaxOverhead + body.size());
    bytes.resize(framer.finish(bytes.data(), framer.body(bytes.data()), body, {old.entropy(), old.dscp(), old.ecn()}));
    if (opener_) {
        tss::Sealer{*keyring_, old.source(), {opener_->header().source_id, opener_->header().sequence}}.seal(bytes,
                                                                                                             body);
    }
    frame.bytes = std::move(bytes);
}

wire::Packet Insider::packet_of(const Frame& frame) {
    wire::Packet packet{};
    body_ = body_of(frame).value_or(Buffer{});
    if (!body_.empty() && parse_body(body_, false, packet) != wire::Reject::none)
        throw std::runtime_error{"bad packet"};
    return packet;
}

}  // namespace spindrift::test
