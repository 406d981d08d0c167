#include "engine/mismatch.hpp"

#include "engine/lifecycle.hpp"
#include "engine/pod.hpp"
#include "engine/replies.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::engine {
namespace {

constexpr std::size_t kHelloSize =
    wire::RodlRequest::kSize + wire::UnifiedRequest::kSize + wire::extension_size(wire::Hello::kEhl);
constexpr Duration kLeastWait = std::chrono::milliseconds{100};
constexpr int kRoundTripsToWait = 256;

void refuse(Core& core, const wire::Envelope& envelope, wire::Protection theirs, Time now) {
    if (!core.admission.allows(envelope.source()) || !core.stray_replies.take(now)) return;
    wire::Format format = core.config.format;
    format.protection = theirs;
    const wire::SequencedView header{envelope.body.data()};
    queue_nack(core, wire::Framer{core.route_to(envelope.source()), format},
               {.code = wire::NackCode::invalid_syn,
                .vendor_code = wire::kCrcDiffers,
                .psn = header.psn(),
                .dpdcid = header.spdcid()},
               envelope.entropy());
}

}  // namespace

// Only opening packets are tried for a CRC. Without a PDC, no others are acted on.
bool refuse_opening_with_crc(Core& core, const wire::Envelope& envelope, Time now) {
    if (envelope.kind != wire::Envelope::Kind::whole || envelope.body.size() < wire::Request::kSize + wire::kCrcSize)
        return false;
    const wire::PdsType type = wire::pds_field::kType.read(envelope.body.data());
    if ((!is_request(type) && type != wire::kRodlRequest) || !wire::SequencedView{envelope.body.data()}.syn())
        return false;
    wire::Envelope shorter = envelope;
    shorter.body = envelope.body.first(envelope.body.size() - wire::kCrcSize);
    if (!wire::trailer_holds(shorter, {})) return false;
    ++core.counters.drop_crc;
    refuse(core, envelope, wire::Protection::crc, now);
    return true;
}

// A missing CRC looks like a wrong one, except in a ping or a hello, whose size is fixed.
void answer_if_without_crc(Core& core, const wire::Envelope& envelope, Time now) {
    if (envelope.kind != wire::Envelope::Kind::whole || envelope.destination() != core.config.address ||
        !envelope.checksum_holds()) {
        return;
    }
    const Bytes whole{envelope.body.data(), envelope.body.size() + wire::kCrcSize};
    const bool is_ping = whole.size() == wire::Control::kSize &&
                         wire::pds_field::kType.read(whole.data()) == wire::PdsType::control &&
                         wire::ControlView{whole.data()}.dpdcid() == 0;
    if (is_ping || (whole.size() == kHelloSize && is_local_hello(whole)))
        refuse(core, envelope, wire::Protection::none, now);
}

void note_too_big(Core& core, const IpAddress& peer, std::uint32_t mtu, Time now) {
    core.narrow_hops[peer.hash(core.salt) % core.narrow_hops.size()] = {peer, mtu, now};
}

bool is_behind_narrow_hop(const Core& core, const Pdc& pdc, Time now) {
    const Duration stuck = now - pdc.last_progress;
    if (stuck < kLeastWait || pdc.out.empty()) [[likely]]
        return false;
    const IpAddress& peer = pdc.ccc.peer.address.ip;
    const NarrowHop& hop = core.narrow_hops[peer.hash(core.salt) % core.narrow_hops.size()];
    const pds::Sent& oldest = pdc.out[pdc.out.oldest()];
    return hop.peer == peer && hop.reported >= pdc.last_progress && oldest.size > std::max(hop.mtu, kAlwaysFits) &&
           oldest.resent_twice && pdc.last_refused < pdc.last_progress &&
           pdc.last_heard - std::max(pdc.last_progress, pdc.last_silent) > stuck / 2 &&
           stuck >= kRoundTripsToWait * pdc.ccc.congestion.round_trip().smoothed();
}

}  // namespace spindrift::engine
