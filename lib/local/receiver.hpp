#pragma once

#include "local/sender.hpp"

// The peer's requests: taking them in order and once each, and answering them.
namespace spindrift::local {

// Of a connection that the packet's ids name. Only the expected packet changes any state.
void take_request(Pod& pod, Connection& connection, const wire::RodlRequest& header, Bytes messages,
                  const Arrival& arrival);
void take_probe(Pod& pod, Connection& connection, wire::ControlView probe);
void take_clear(Pod& pod, Connection& connection, Psn clear);

inline void owe_ack(Pod& pod, Connection& connection) {
    connection.in.owes_ack = true;
    pod.owing.ensure(connection);
}

// For a connection that is owing: responses first, then the cumulative ACK, then the answer to a probe.
Frame send_answer(Pod& pod, Connection& connection, std::byte* frame);
void drop_answers(Pod& pod, Connection& connection);

}  // namespace spindrift::local
