#pragma once

#include "engine/core.hpp"

// Reliable ordered delivery (ROD): one path, a target that takes only the next PSN, and a sender that goes back.
namespace spindrift::engine {

// Gives whether a new PSN is the next one, and tells the sender if it is not.
bool arrives_in_order(Core& core, Pdc& pdc, const pds::Trigger& trigger);
void take_gap_report(Core& core, Pdc& pdc, wire::NackView nack, Time now);
// The target will drop all that follows a lost packet, so all of it goes again.
void go_back(Pdc& pdc, Psn lost);

// A target that refuses the oldest packet drops the others too, so they wait until it has taken that one.
inline bool waits_for_oldest(const Pdc& pdc) {
    return pdc.ordered && pdc.pauses != 0 && pdc.out.in_flight(pdc.out.oldest());
}

}  // namespace spindrift::engine
