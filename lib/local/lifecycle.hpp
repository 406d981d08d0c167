#pragma once

#include "local/pod.hpp"

// Opening, closing and failing PDCs.
namespace spindrift::local {

// It has operations, or has had traffic so lately that the peer cannot have given it up.
inline bool is_current(const Pod& pod, const Pdc& pdc, Time now) {
    return pdc.operations() != 0 || now - pdc.last_request < pod.config.idle_timeout;
}

Pdc* find_or_open(Pod& pod, spindrift_peer name, const Address& peer, std::uint8_t traffic_class, Time now);

// The PDC for a new operation. Null for a peer outside the pod, and while every PDC is taken.
inline Pdc* pdc_for(Pod& pod, spindrift_peer name, const IpAddress& ip, std::uint16_t endpoint,
                    std::uint8_t traffic_class, Time now) {
    const Pod::Recent& recent = pod.recent_for(name, traffic_class);
    if (recent.tag == Pod::tag_of(name, traffic_class) && (recent.pdc == nullptr || is_current(pod, *recent.pdc, now)))
        [[likely]] {
        return recent.pdc;
    }
    return find_or_open(pod, name, {ip, endpoint}, traffic_class, now);
}

// The three steps of an opening. The last is the first request, which must repeat the welcome's cookie.
void take_hello(Pod& pod, const wire::RodlRequest& header, Bytes messages, const Arrival& arrival);
void take_welcome(Pod& pod, Pdc& pdc, const wire::Ack& ack, Bytes responses, const Arrival& arrival);
bool confirm(Pod& pod, Pdc& pdc, const wire::PackedRequest& first, Time now);

// Answers a packet for which there is no PDC.
void refuse(Pod& pod, const Arrival& arrival, wire::NackCode code, Psn psn, std::uint16_t sender_id);

// Each of the rest may free the PDC.
void take_refusal(Pod& pod, Pdc& pdc, wire::NackView nack, Time now);
void take_close(Pod& pod, Pdc& pdc, Psn psn, const Arrival& arrival);
void retire(Pod& pod, Pdc& pdc, Time now);
// Takes the next step towards the close, if a retired PDC has come to rest.
void close_if_done(Pod& pod, Pdc& pdc, Time now);
void release_closed(Pod& pod, Pdc& pdc);

void expire(Pod& pod, Time now);

// Fails our operations. The PDCs close in order, and serve their peers until then.
void abort_operations(Pod& pod, spindrift_status status, Time now);
bool heard_since(const Pod& pod, const Address& peer, Time since);
// These end PDCs without a word: those that have operations to a peer, or all.
void give_up_on(Pod& pod, const Address& peer, spindrift_status status);
void give_up_all(Pod& pod, spindrift_status status);
// Whether a close that we sent is still unanswered.
bool is_closing(const Pod& pod);

}  // namespace spindrift::local
