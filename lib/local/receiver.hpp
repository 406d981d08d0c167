#pragma once

#include "local/sender.hpp"

// The peer's requests: taking them in order and once each, and answering them.
namespace spindrift::local {

// Of a PDC that the packet's ids name. Only the expected packet changes any state.
void take_request(Pod& pod, Pdc& pdc, const wire::RodlRequest& header, Bytes messages, const Arrival& arrival);
void take_probe(Pod& pod, Pdc& pdc, wire::ControlView probe);
void take_clear(Pod& pod, Pdc& pdc, Psn clear);

inline void owe_ack(Pod& pod, Pdc& pdc) {
    pdc.in.owes_ack = true;
    pod.ack_pending.ensure(pdc);
}

// For a PDC with an ACK pending: responses first, then the cumulative ACK, then the answer to a probe.
Frame send_answer(Pod& pod, Pdc& pdc, std::byte* frame);
void drop_answers(Pod& pod, Pdc& pdc);

}  // namespace spindrift::local
