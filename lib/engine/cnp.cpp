#include "engine/cnp.hpp"

#include "engine/outbound.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"
#include "wire/cnp.hpp"

namespace spindrift::engine {
namespace {

// What a sender can get through while one CNP waits out its interval and crosses the fabric.
constexpr std::uint32_t kRecentPsns = 2 * pds::kWindowPsns;

// What a CNP's tag vouches for. The first PSN is what sets the PDC apart from others with that id.
std::array<std::byte, 48> claim_of(const IpAddress& notifier, const IpAddress& sender, std::uint16_t sender_id,
                                   Psn start, Psn marked) {
    std::array<std::byte, 48> claim{};
    std::ranges::copy(notifier.bytes(), claim.begin());
    std::ranges::copy(sender.bytes(), &claim[16]);
    store_be(&claim[32], std::uint64_t{sender_id} << 32 | start.raw);
    store_be(&claim[40], marked.raw);
    return claim;
}

bool is_authentic(const Core& core, const Pdc& pdc, wire::CnpView cnp, Psn marked) {
    return core.security->keyring->cnp_tag_holds(
        claim_of(pdc.ccc.peer.address.ip, core.config.address, pdc.id, pdc.start, marked), cnp.reserved().data());
}

}  // namespace

void note_mark(Core& core, Pdc& pdc, Psn psn, Time now) {
    ++core.counters.marks_received;
    const CnpMode mode = core.config.cnp;
    if (mode == CnpMode::off || (mode == CnpMode::as_controller_asks && !pdc.ccc.congestion.controller()->wants_cnps))
        return;
    if (!pdc.cnp_timer.armed() || psn - pdc.marked_psn > 0) pdc.marked_psn = psn;
    if (now < pdc.next_cnp) return core.cnp_timers.arm_by(pdc, pdc.next_cnp);
    core.cnp_timers.disarm(pdc);
    send_cnp(core, pdc, now);
}

void send_cnp(Core& core, Pdc& pdc, Time now) {
    Reply* reply = next_reply(core);
    if (reply == nullptr) return;
    const Ccc& ccc = pdc.ccc;
    wire::Cnp cnp{.destination_qp = pdc.peer_id, .psn = pdc.marked_psn};
    if (core.security) {
        cnp.reserved = core.security->keyring->cnp_tag(
            claim_of(core.config.address, ccc.peer.address.ip, pdc.peer_id, pdc.start, cnp.psn));
    }
    reply->length = wire::write_cnp(
        reply->frame.data(), core.route_to(ccc.peer.address.ip), cnp,
        {ccc.port_of(static_cast<std::uint8_t>(core.random.next())), core.config.cnp_dscp, wire::Ecn::capable});
    pdc.next_cnp = now + core.config.cnp_interval;
    ++core.counters.cnps_sent;
}

void take_cnp(Core& core, const wire::Envelope& envelope, Time now) {
    const auto refuse = [&](std::uint64_t& counter, std::string_view cause) {
        ++counter;
        core.anomalies.note(Anomaly::Kind::refused_cnps, envelope.source(), {cause}, now);
    };
    const wire::CnpView cnp{envelope};
    Pdc* pdc = core.pdc_for(cnp.destination_qp(), envelope);
    if (pdc == nullptr) return refuse(core.counters.drop_cnp_no_connection, "matched no connection");
    // Ages, because a PSN that was obeyed long ago may be more than half the number space behind.
    const Psn newest = pdc->out.next() - 1;
    const Psn psn = cnp.psn_up_to(newest);
    if (newest.raw - psn.raw >= std::min(kRecentPsns, newest.raw - pdc->obeyed_psn.raw)) {
        return refuse(core.counters.drop_cnp_psn, "named a packet that was not sent recently, or was reported before");
    }
    if (core.security && !is_authentic(core, *pdc, cnp, psn))
        return refuse(core.counters.drop_cnp_tag, "had a wrong tag");
    if (now < pdc->next_cnp_obeyed) return refuse(core.counters.drop_cnp_interval, "came too soon after another");
    pdc->obeyed_psn = psn;
    // An honest receiver sends one per interval, and jitter brings some of those a little closer.
    pdc->next_cnp_obeyed = now + core.config.cnp_interval - core.config.cnp_interval / 8;
    ++core.counters.cnps_received;
    ++pdc->ccc.counters.cnps;
    update_demand(core, pdc->ccc);
    pdc->ccc.congestion.on_cnp(now);
    reschedule(core, pdc->ccc, now);
}

}  // namespace spindrift::engine
