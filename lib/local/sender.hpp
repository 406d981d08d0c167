#pragma once

#include "local/pod.hpp"

// Our requests: sending them, settling them, and going back for those that are lost.
namespace spindrift::local {

struct Frame {
    std::uint32_t length = 0;
    std::uint32_t user_bytes = 0;
};

inline bool has_request(const Pod& pod, const Pdc& pdc) {
    const Outgoing& out = pdc.out;
    if (out.in_flight >= out.eighths / 8 || out.paused_until != Time{}) return false;
    if (!out.due.empty()) return true;
    if (pdc.state != Pdc::State::open) return false;
    if (pdc.small.unsent.empty() && pdc.bulk.unsent.empty()) return false;
    return out.window.empty() || (out.next.raw - out.clear().raw <= kWindow && pod.sent.size() < pod.shared_packets);
}

// Call it after anything that may have changed has_request().
inline void reschedule(Pod& pod, Pdc& pdc) {
    auto& ready = pod.ready[pdc.traffic_class];
    if (has_request(pod, pdc)) {
        ready.ensure(pdc);
        pod.ready_classes |= 1U << pdc.traffic_class;
    } else if (pdc.ready.linked()) {
        ready.remove(pdc);
        if (ready.empty()) pod.ready_classes &= ~(1U << pdc.traffic_class);
    }
}

// For a PDC that has_request(): a lost packet before a new one.
Frame send_request(Pod& pod, Pdc& pdc, std::byte* frame, Time now);

void take_reverse_cack(Pod& pod, Pdc& pdc, std::uint16_t low_bits, const Arrival& arrival);
void take_ack(Pod& pod, Pdc& pdc, const wire::Ack& ack, Bytes responses, const Arrival& arrival);
void take_nack(Pod& pod, Pdc& pdc, wire::NackView nack, Time now);

// Asks what has arrived. The answer shows what is lost, so a peer that is merely not polling costs no resend.
void send_probe(Pod& pod, Pdc& pdc, Time now);
void send_clear(Pod& pod, Pdc& pdc);
// Forgets the packets that are outstanding. Their operations are the caller's to fail.
void drop_window(Pod& pod, Pdc& pdc);

Time probe_time(const Pod& pod, const Pdc& pdc);
// Arms the recovery timer of a PDC that waits for its peer.
void watch(Pod& pod, Pdc& pdc);

}  // namespace spindrift::local
