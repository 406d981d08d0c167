#pragma once

#include "engine/core.hpp"

// A late copy or a recording of a packet has a valid CRC or tag. Within its PDC its PSN shows it for a copy;
// these keep it from opening another PDC, and from passing for a packet of a later one.
namespace spindrift::engine {

// Gives whether an opening packet has the first PSN that we chose. If not, it is told which that is.
bool starts_fresh(Core& core, const wire::Envelope& envelope, wire::SequencedView header, Time now);
// The packet that starts_fresh() has made this PDC.
void confirm_start(Core& core, Pdc& pdc);
// Gives whether the offer in a NEW_START_PSN was taken.
bool take_new_start(Core& core, Pdc& pdc, wire::NackView nack, Time now);

// Of a packet whose tag holds: whether it was sealed by its PDC's peer, since that PDC began.
bool admit_as_current(Core& core, const wire::Envelope& envelope, const wire::Packet& packet);

}  // namespace spindrift::engine
