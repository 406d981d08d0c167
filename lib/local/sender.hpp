#pragma once

#include "local/pod.hpp"

// Our requests: sending them, settling them, and going back for those that are lost.
namespace spindrift::local {

struct Frame {
    std::uint32_t length = 0;
    std::uint32_t user_bytes = 0;
};

inline bool has_request(const Pod& pod, const Connection& connection) {
    const Outgoing& out = connection.out;
    if (out.in_flight >= out.eighths / 8 || out.paused_until != Time{}) return false;
    if (!out.due.empty()) return true;
    if (connection.state != Connection::State::open) return false;
    if (connection.small.queue.empty() && connection.bulk.queue.empty()) return false;
    return out.window.empty() || (out.next.raw - out.clear().raw <= kWindow && pod.sent.size() < pod.shared_packets);
}

// Call it after anything that may have changed has_request().
inline void reschedule(Pod& pod, Connection& connection) {
    auto& ready = pod.ready[connection.traffic_class];
    if (has_request(pod, connection)) {
        ready.ensure(connection);
        pod.ready_classes |= 1U << connection.traffic_class;
    } else if (connection.ready.linked()) {
        ready.remove(connection);
        if (ready.empty()) pod.ready_classes &= ~(1U << connection.traffic_class);
    }
}

// For a connection that has_request(): a lost packet before a new one.
Frame send_request(Pod& pod, Connection& connection, std::byte* frame, Time now);

void take_reverse_cack(Pod& pod, Connection& connection, std::uint16_t low_bits, const Arrival& arrival);
void take_ack(Pod& pod, Connection& connection, const wire::Ack& ack, Bytes responses, const Arrival& arrival);
void take_nack(Pod& pod, Connection& connection, wire::NackView nack, Time now);

// Asks what has arrived. The answer shows what is lost, so a peer that is merely not polling costs no resend.
void send_probe(Pod& pod, Connection& connection, Time now);
void send_clear(Pod& pod, Connection& connection);
// Forgets the packets that are outstanding. Their operations are the caller's to fail.
void drop_window(Pod& pod, Connection& connection);

Time probe_time(const Pod& pod, const Connection& connection);
// Arms the recovery timer of a connection that waits for its peer.
void watch(Pod& pod, Connection& connection);

}  // namespace spindrift::local
