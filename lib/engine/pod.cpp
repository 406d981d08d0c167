#include "engine/pod.hpp"

#include "base/prefetch.hpp"
#include "engine/inbound.hpp"
#include "engine/lifecycle.hpp"
#include "engine/outbound.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"
#include "local/inbound.hpp"
#include "local/outbound.hpp"

namespace spindrift::engine {
namespace {

using local::Carrier;
using wire::Reject;

local::Config pod_config(Core& core) {
    const Config& config = core.config;
    local::Config chosen{.route = core.route_to(config.address),
                         .format = config.format,
                         .peers = config.pod,
                         .port_carries_ufh = config.port_carries_ufh,
                         .endpoints = config.endpoints,
                         .control_dscp = config.control_dscp,
                         .base_rtt = config.base_rtt,
                         .idle_timeout = config.idle_timeout,
                         .psns_per_connection = config.security.psns_per_connection,
                         .seed = core.random.next()};
    for (std::size_t index = 0; index < config.classes.size(); ++index) {
        chosen.classes.at(index) = {config.classes.at(index).dscp, config.classes.at(index).max_gbps == 0};
    }
    return chosen;
}

// The size of the frame's Ethernet header and tags, or zero if UFH is not what follows them.
std::size_t ufh_header_size(const Core& core, Bytes frame) {
    wire::EthernetView ethernet;
    const bool ufh = parse_ethernet(frame, ethernet) == Reject::none && ethernet.ether_type == wire::kEtherTypeUfh;
    return ufh && core.config.port_carries_ufh ? ethernet.size : 0;
}

void take_ufh32_frame(Core& core, const RxPacket& frame, Time now) {
    const wire::Format format = core.pod->format_of(Carrier::ufh32);
    wire::Envelope envelope{};
    Reject reject = parse_envelope(frame.frame, format, envelope);
    if (reject == Reject::none) reject = verify(envelope, format);
    if (reject != Reject::none) return refuse_frame(core, envelope, reject, now);
    if (envelope.destination() != core.config.address) {
        ++core.counters.drop_other_address;
    } else if (core.security && !decrypt(core, envelope, now)) {
        return;
    } else if (!take_local_packet(core, envelope, frame.arrived, now)) {
        ++core.counters.drop_unsupported;
    }
}

// Gives false for a frame in the envelope of the engine's ordinary UET, or in none that it knows.
bool take_ufh_frame(Core& core, const RxPacket& frame, Time now) {
    const std::size_t size = ufh_header_size(core, frame.frame);
    if (size == 0) return false;
    if (wire::is_ufh16(frame.frame, size)) [[likely]] {
        if (core.security) [[unlikely]] {
            ++core.counters.drop_cleartext;
        } else {
            take_short_frame(*core.pod, frame.frame, size, frame.arrived, now);
        }
        return true;
    }
    if (core.config.format.form == wire::Form::ufh32) return false;
    take_ufh32_frame(core, frame, now);
    return true;
}

unsigned least_class_for_pod(const Core& core) {
    return core.scheduler.has_ccc() ? core.scheduler.next().traffic_class : 0;
}

}  // namespace

PodHost::PodHost(Core& core)
    : pod{pod_config(core),
          {core.ses_settings, core.initiator, core.regions, core.completions, core.counters, core.timelines.get()},
          *this},
      core_{core} {}

bool PodHost::allows(const IpAddress& source) const { return core_.admission.allows(source); }
void PodHost::note_bad_key(const IpAddress& source, Time now) { core_.admission.note_bad_key(source, now); }
bool PodHost::may_try_key(const IpAddress& source, Time now) const { return core_.admission.may_try_key(source, now); }

std::optional<spindrift_peer> PodHost::introduce(const local::Address& peer) {
    Peer* known = find_or_add_peer(core_, {peer.ip, peer.endpoint});
    if (known == nullptr) return std::nullopt;
    known->know(Peer::Known::shown);
    return known->id;
}

void PodHost::encrypt(MutableBytes frame) { core_.security->sealer.seal(frame, {}); }

bool PodHost::keys_differ(const local::Address& peer, bool answered, Time last_heard) const {
    return (core_.security && !answered) ||
           core_.anomalies.seen_after(Anomaly::Kind::key_mismatch, peer.ip, last_heard + Duration{1});
}

void PodHost::on_silence(const local::Address& peer, spindrift_status status, Time now) {
    if (Peer* known = core_.peers.find(PeerAddress{peer.ip, peer.endpoint}))
        give_up_if_silent(core_, *known, status, now);
}

void take_shared_frames(Core& core, std::span<const RxPacket> burst, Time now) {
    for (const RxPacket& frame : burst) {
        if (take_ufh_frame(core, frame, now)) [[likely]] {
            ++core.counters.rx_packets;
            core.counters.rx_bytes += frame.frame.size();
        } else {
            take_frames(core, {&frame, 1}, now);
        }
    }
    reschedule_woken(core, now);
}

bool is_local_hello(Bytes body) {
    return body.size() >= wire::RodlRequest::kSize && wire::pds_field::kType.read(body.data()) == wire::kRodlRequest &&
           wire::SequencedView{body.data()}.syn();
}

bool take_local_packet(Core& core, const wire::Envelope& envelope, Time arrived, Time now) {
    if (!envelope.is_whole() || !local::is_local(envelope.body)) return false;
    if (core.pod == nullptr) {
        if (!is_local_hello(envelope.body)) return false;
        ++core.counters.drop_unsupported;
        queue_stray_nack(core, envelope, wire::SequencedView{envelope.body.data()}, wire::NackCode::pdc_mode_mismatch,
                         now);
        return true;
    }
    const Carrier carrier = envelope.ufh == wire::Ufh::none ? Carrier::ip : Carrier::ufh32;
    const auto origin = core.security ? std::optional{core.security->origin()} : std::nullopt;
    take_packet(*core.pod, envelope.body, {envelope.source(), carrier, envelope.dscp(), origin, arrived, now});
    return true;
}

std::optional<std::uint32_t> local_owner_of(Core& core, Bytes frame) {
    const std::size_t size = ufh_header_size(core, frame);
    if (size != 0 && wire::is_ufh16(frame, size)) {
        wire::Ufh16View view{};
        if (parse_ufh16(frame, size, view) != Reject::none) return std::nullopt;
        return local::owner_of(view, core.config.endpoints);
    }
    wire::Envelope envelope{};
    if (parse_envelope(frame, core.pod->format_of(size != 0 ? Carrier::ufh32 : Carrier::ip), envelope) !=
            Reject::none ||
        !envelope.is_whole() || (core.security && core.security->opener.peek(envelope) != Reject::none) ||
        !local::is_local(envelope.body)) {
        return std::nullopt;
    }
    return local::owner_of(envelope.body, core.config.endpoints);
}

// The two transports take turns by the frame, but a higher class goes first whichever has it.
std::size_t fill_shared_slots(Core& core, std::span<TxSlot> slots, Time now) {
    local::Pod& pod = *core.pod;
    bool& pod_sends_next = core.pod_host->pod_sends_next;
    std::size_t count = 0;
    while (count < slots.size() && pod.wants_transmit()) {
        const unsigned least_class = least_class_for_pod(core);
        if (!pod_sends_next && wants_ordinary_slot(core) &&
            (!core.replies.empty() || !core.ack_pending.empty() || !pod.has_request() ||
             pod.top_class() <= least_class)) {
            count += fill_slots(core, slots.subspan(count, 1), now);
            pod_sends_next = true;
            continue;
        }
        pod_sends_next = false;
        TxSlot& slot = slots[count];
        if (count != 0) claim_lines(slot.data, slots[count - 1].length);  // it is probably like the last
        const local::Frame frame = next_frame(pod, slot.data, least_class, now);
        if (frame.length == 0) continue;
        slot.length = frame.length;
        slot.payload = frame.user_bytes;
        ++core.counters.tx_packets;
        core.counters.tx_bytes += frame.length;
        ++count;
    }
    return count < slots.size() && wants_ordinary_slot(core) ? count + fill_slots(core, slots.subspan(count), now)
                                                             : count;
}

FlowReport report_on(const Core& core, const local::Pdc& pdc) {
    const std::uint64_t packet = core.config.payload_mtu;
    FlowReport report{
        .peer = {pdc.peer.ip, pdc.peer.endpoint},
        .traffic_class = pdc.traffic_class,
        .window = pdc.out.eighths / 8 * packet,
        .min_rtt = pdc.round_trip.least(),
        .smoothed_rtt = pdc.round_trip.smoothed(),
        .observed_rtt = pdc.round_trip.observed(),
        .counters = {.packets = pdc.packets, .bytes = pdc.bytes, .retransmits = pdc.retransmits, .losses = pdc.losses},
        .profile = Profile::local};
    for (const local::Sent* sent = pdc.out.window.front(); sent != nullptr; sent = sent->link.next) {
        report.in_flight += sent->due.linked() ? 0 : sent->size;
    }
    return report;
}

}  // namespace spindrift::engine
