#pragma once

#include "engine/core.hpp"

// What a receiver says about the packets that we sent.
namespace spindrift::engine {

void take_ack(Core& core, IpAddress source, const wire::Packet& packet, Time arrived, Time now);
void take_nack(Core& core, const wire::Envelope& envelope, wire::NackView nack, Time arrived, Time now);
void take_credit(Core& core, Ccc& ccc, std::uint32_t units, Time now);

}  // namespace spindrift::engine
