#pragma once

#include "engine/core.hpp"

// Finding out that the ends differ in `crc`, or that a hop is too narrow, so that the status can say so.
namespace spindrift::engine {

// Each answers such a frame in its sender's own format. The first is for an end without a CRC, and gives whether it
// did.
bool refuse_opening_with_crc(Core& core, const wire::Envelope& envelope, Time now);
void answer_if_without_crc(Core& core, const wire::Envelope& envelope, Time now);

// Anyone can forge a router's "too big", so it fails nothing by itself. It only shortens the wait for a packet of
// that size which keeps getting lost while small ones pass.
void note_too_big(Core& core, const IpAddress& peer, std::uint32_t mtu, Time now);
bool is_behind_narrow_hop(const Core& core, const Pdc& pdc, Time now);

}  // namespace spindrift::engine
