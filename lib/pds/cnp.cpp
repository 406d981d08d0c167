// Congestion notification packets, an extension: UET itself returns ECN marks in ACKs only.
#include "wire/cnp.hpp"
#include "pds/rud.hpp"

namespace spindrift::pds {
namespace {

// What a sender can get through while one CNP waits out its interval and crosses the fabric.
constexpr std::uint32_t kRecentPsns = 2 * kWindowPsns;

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

}  // namespace

// A marked packet was accepted. At most one CNP leaves per interval; a mark within it is reported at its end.
void Pdc::note_mark(const wire::Envelope& envelope, Psn psn, Time now) {
    ++shared_.counters.marks_received;
    const CnpMode mode = shared_.settings.cnp;
    if (mode == CnpMode::off || (mode == CnpMode::as_controller_asks && !ccc_.congestion.controller()->wants_cnps))
        return;
    // A socket of the kernel's hears only its own UDP port, and its packets are known by their checksum.
    cnps_to_uet_port_ = shared_.settings.kernel_frames || envelope.has_udp_checksum();
    if (!cnp_timer.armed() || psn - marked_psn_ > 0) marked_psn_ = psn;
    if (now < next_cnp_) return shared_.cnp_timers.arm_by(*this, next_cnp_);
    shared_.cnp_timers.disarm(*this);
    send_cnp(now);
}

void Pdc::send_cnp(Time now) {
    const Settings& settings = shared_.settings;
    wire::Cnp cnp{.destination_qp = peer_id_, .psn = marked_psn_};
    if (settings.format.secured())
        cnp.reserved = settings.signer.cnp_tag(claim_of(settings.address, peer_ip_, peer_id_, start_, cnp.psn));
    const wire::Stamp stamp{random_port(), settings.cnp_dscp, wire::Ecn::capable};
    const std::uint16_t port =
        cnps_to_uet_port_ ? format_towards(settings.format, ccc_.peer.address.endpoint).udp_port : wire::kRocePort;
    const auto make = [&](std::byte* frame) {
        return wire::write_cnp(frame, route_to(settings, peer_ip_), cnp, stamp, port);
    };
    if (!shared_.replies.add({ccc_.peer.address}, stamp.entropy, make, true)) return;
    next_cnp_ = now + shared_.settings.cnp_interval;
    ++shared_.counters.cnps_sent;
}

void Pdc::take_cnp(wire::CnpView cnp, Time now) {
    const Settings& settings = shared_.settings;
    const auto drop = [&](std::uint64_t& counter, std::string_view cause) {
        ++counter;
        shared_.anomalies.note(cc::Anomaly::Kind::refused_cnps, peer_ip_, {cause}, now);
    };
    // Ages, because a PSN that was obeyed long ago may be more than half the number space behind.
    const Psn newest = out_.next() - 1;
    const Psn psn = cnp.psn_up_to(newest);
    if (newest.raw - psn.raw >= std::min(kRecentPsns, newest.raw - obeyed_psn_.raw)) {
        return drop(shared_.counters.drop_cnp_psn, "named a packet that was not sent recently, or was reported before");
    }
    if (settings.format.secured() &&
        !settings.signer.cnp_tag_holds(claim_of(peer_ip_, settings.address, id_, start_, psn), cnp.reserved().data()))
        return drop(shared_.counters.drop_cnp_tag, "had a wrong tag");
    if (now < next_cnp_obeyed_) return drop(shared_.counters.drop_cnp_interval, "came too soon after another");
    obeyed_psn_ = psn;
    // An honest receiver sends one per interval, and jitter brings some of those a little closer.
    next_cnp_obeyed_ = now + shared_.settings.cnp_interval - shared_.settings.cnp_interval / 8;
    ++shared_.counters.cnps_received;
    ++ccc_.counters.cnps;
    ccc_.update_demand(shared_.scheduler);
    ccc_.congestion.on_cnp(now);
    ccc_.reschedule(shared_.scheduler, now);
}

}  // namespace spindrift::pds
