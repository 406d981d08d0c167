#include "engine/pod.hpp"
#include "engine/security.hpp"
#include "wire/cnp.hpp"
#include "wire/packet.hpp"

namespace spindrift::engine {
namespace {

constexpr std::uint32_t kNoOwner = ~std::uint32_t{0};

std::uint32_t named_endpoint(Core& core, Bytes frame) {
    using enum wire::PdsType;
    const Config& config = core.config;
    const std::uint32_t reserved = core.pod != nullptr ? local::kLastId : 0;
    if (core.pod != nullptr) {
        if (const std::optional<std::uint32_t> owner = local_owner_of(core, frame)) return *owner;
    }
    wire::Envelope envelope;
    wire::Packet packet;
    if (parse_envelope(frame, config.format, envelope) != wire::Reject::none) return kNoOwner;
    if (envelope.is_cnp()) {
        return wire::PdcIds::endpoint_of(static_cast<std::uint16_t>(wire::CnpView{envelope}.destination_qp()),
                                         config.endpoints, reserved);
    }
    // The owner checks the tag. A forgery can choose no more than which engine drops it.
    if (core.security && core.security->opener.peek(envelope) != wire::Reject::none) return kNoOwner;
    if (parse_packet(envelope, packet) != wire::Reject::none) return kNoOwner;
    if (wire::is_one_of<rudi_request, rudi_response, uud_request>(packet.type)) return kNoOwner;
    const bool answers = wire::is_one_of<ack, ack_cc, ack_ccx, nack, nack_ccx>(packet.type);
    if (answers || !packet.sequenced().syn())
        return wire::PdcIds::endpoint_of(packet.connected().dpdcid(), config.endpoints, reserved);
    // All opening packets of a PDC must meet in one engine, even those for an endpoint that does not exist.
    if (envelope.trimmed()) return kNoOwner;
    const bool named = wire::is_ses_request(packet.next_header) && packet.ses_request().pid_on_fep() < config.endpoints;
    return named ? packet.ses_request().pid_on_fep() : 0;
}

}  // namespace

std::optional<std::uint16_t> Engine::owner_of(Bytes frame) {
    const std::uint32_t endpoint = named_endpoint(*core_, frame);
    return endpoint < config().endpoints ? std::optional{static_cast<std::uint16_t>(endpoint)} : std::nullopt;
}

}  // namespace spindrift::engine
