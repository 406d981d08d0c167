#pragma once

#include "engine/core.hpp"

// Congestion notification packets, an extension: UET itself returns ECN marks in ACKs only.
namespace spindrift::engine {

// A marked packet was accepted. At most one CNP leaves per interval; a mark within it is reported at its end.
void note_mark(Core& core, Pdc& pdc, Psn psn, Time now);
void send_cnp(Core& core, Pdc& pdc, Time now);
void take_cnp(Core& core, const wire::Envelope& envelope, Time now);

}  // namespace spindrift::engine
