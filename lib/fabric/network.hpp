#pragma once

#include "fabric/hosts.hpp"

namespace spindrift::fabric {

// Runs the links and switches until the hosts are done, or else gives the reason why they are not. Fills in what the
// network saw. For a trace it needs the result's ideal.
std::string_view run_network(const Scenario& scenario, const Dimensions& dimensions, Hosts& hosts,
                             const ProgressHandler& report, Result& result);

}  // namespace spindrift::fabric
