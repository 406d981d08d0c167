#pragma once

#include "fabric/dimensions.hpp"

namespace spindrift::fabric {

// The time that a flow needs with the healthy fabric to itself.
Picoseconds time_alone(const Fabric& fabric, const Dimensions& dimensions, const Flow& flow);

// No transport can end the flows sooner: the time that the busiest of the hosts, leaves and pods needs for the packets
// on its uplinks, and then the last packet's way. Each link counts at the best speed that it ever has, and each flow
// starts as early as its trigger could let it.
Picoseconds ideal_makespan(const Scenario& scenario, const Dimensions& dimensions);

}  // namespace spindrift::fabric
