#pragma once

#include "drivers/link.hpp"

namespace spindrift::api {

// Opens the port. With `telemetry`, answers /spindrift/... on DPDK's telemetry socket from now on, for every endpoint
// of the process. The socket is EAL's, so this starts EAL if no port has. A failure of that is logged: traffic does not
// depend on it.
port::Link open_observed_link(settings::Settings settings);

}  // namespace spindrift::api
