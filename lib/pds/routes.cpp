// How a CCC reaches its peer: through shared memory or the network, and with what size of packet.
#include <fmt/core.h>

#include "pds/pdc_table.hpp"

namespace spindrift::pds {
namespace {

using namespace std::chrono_literals;

constexpr Duration kNarrowFor = 10min;             // then a new CCC tries the full size again
constexpr std::uint32_t kRingWindow = 160 * 1024;  // which leaves a ring room for ACKs

// Random loss and congestion do not take one packet so often, for so long, while the peer answers every probe.
constexpr std::uint8_t kLossesToNarrow = 6;
constexpr Duration kLeastWaitToNarrow = 100ms;
constexpr std::array<std::uint32_t, 3> kCommonMtus{1500, 1280, 576};

std::uint32_t payload_within(const Ccc& ccc, std::uint32_t mtu) {
    const std::size_t headers = ccc.framer.ip_overhead() + kLargestHeaders;
    return std::max<std::uint32_t>(static_cast<std::uint32_t>(mtu - std::min<std::size_t>(mtu, headers)) / 64 * 64,
                                   kLeastPayload);
}

}  // namespace

void Ccc::set_payload_mtu(std::uint32_t size) {
    payload_mtu = static_cast<std::uint16_t>(size);
    for (Pdc* each = pdcs.front(); each != nullptr; each = each->sibling.next) {
        if (each->has_demands()) each->tell_payload_mtu();
    }
}

void Pdc::tell_payload_mtu() {
    for (Demand* demand : demands_) {
        demand->oversize |= ccc_.payload_mtu < demand->payload_mtu;
        demand->payload_mtu = ccc_.payload_mtu;
    }
}

void Pdc::narrow(std::uint32_t payload_mtu, Time now) {
    payload_mtu = std::max(payload_mtu, kLeastPayload) / 8 * 8;
    if (ccc_.ring != nullptr || ccc_.local || payload_mtu >= ccc_.payload_mtu) return;
    ++shared_.counters.payload_mtu_lowered;
    ccc_.set_payload_mtu(payload_mtu);
    ccc_.narrowed_at = now;
    shared_.narrow_path_of(ccc_.peer.address) = {ccc_.peer.address, payload_mtu, now + kNarrowFor};
}

// The oldest packet is lost. Anyone can forge a router's "too big", so that only says how far to go, and sooner.
void Pdc::suspect_size(const Sent& sent, Time now) {
    if (std::exchange(lost_psn_, out_.oldest()) != out_.oldest()) losses_in_a_row_ = 0;
    if (losses_in_a_row_ < UINT8_MAX) ++losses_in_a_row_;
    // Small packets may have opened the PDC, and then no ping has drawn the peer's size.
    if (losses_in_a_row_ > 1 && sent.size > kAlwaysFits && !ccc_.peer_told_size) ping(0);
    const Time since = std::max({last_progress_, last_refused_, ccc_.narrowed_at});
    if (sent.at < since) return;

    const Settings& settings = shared_.settings;
    const std::uint32_t headers = ccc_.framer.nominal_size(kLargestHeaders);
    const auto try_size = [&](std::uint32_t mtu) {
        const std::uint32_t payload = payload_within(ccc_, mtu);
        if (payload >= ccc_.payload_mtu || sent.size <= payload + headers) return false;
        narrow(payload, now);
        losses_in_a_row_ = 0;
        return true;
    };
    const NarrowHop& hop = shared_.narrow_hops[shared_.narrow_hop_of(peer_ip_)];
    if (hop.peer == peer_ip_ && hop.reported >= since && try_size(hop.mtu)) return;
    if (losses_in_a_row_ >= kLossesToNarrow && now - since >= std::min(kLeastWaitToNarrow, settings.peer_timeout / 8))
        std::ranges::find_if(kCommonMtus, try_size);
}

// A ring neither queues nor drops, so a fixed window is all the control that it needs. A peer's classes share it.
void PdcTable::choose_routes(Peer& peer, Time now) {
    const Settings& settings = shared_.settings;
    cc::Scheduler& scheduler = shared_.scheduler;
    wire::RingWriter* const ring = recipient_at(peer.address).ring;
    std::size_t count = 0;
    for (const Ccc* each = peer.cccs; each != nullptr; each = each->next_of_peer) count += each->local ? 0 : 1;

    for (Ccc* ccc = peer.cccs; ccc != nullptr; ccc = ccc->next_of_peer) {
        if (ccc->local || (ring == nullptr && ccc->ring == nullptr)) continue;
        ccc->ring = ring;
        ccc->framer = framer_to(settings, ccc->recipient());
        ccc->congestion.set_route(ring == nullptr);
        if (ring != nullptr) {
            cc::ProgramPtr& controller = ring_controllers_.at(count - 1);
            if (!controller) controller = cc::controller(fmt::format("fixed:window={}", kRingWindow / count));
            ccc->congestion.set_controller(controller, now);
            ccc->congestion.set_paths(one_path_, now);
        } else {
            ccc->set_controller(scheduler.controllers().find(peer.address.ip), now);
            ccc->congestion.set_paths(scheduler.path_policies().find(peer.address.ip), now);
        }
        ccc->set_payload_mtu(ring != nullptr ? kLargestPayload : shared_.payload_mtu_to(peer.address, now));
        ccc->reschedule(scheduler, now);
    }
}

void PdcTable::set_ring(const PeerAddress& address, wire::RingWriter* ring, Time now) {
    if (const auto old = rings_.extract(address.place())) shared_.replies.drop_for(old.mapped());
    if (ring != nullptr) rings_.emplace(address.place(), ring);
    cccs_.for_each([&](Ccc& ccc) {
        if (&ccc == ccc.peer.cccs && ccc.peer.address.place() == address.place()) choose_routes(ccc.peer, now);
    });
}

}  // namespace spindrift::pds
