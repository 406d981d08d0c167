#pragma once

#include "settings/settings.hpp"

namespace spindrift::api {

// Answers /spindrift/... on DPDK's telemetry socket from now on, for every endpoint of the process. The socket is
// EAL's, so this starts EAL if no port has. A failure is logged: traffic does not depend on it.
void serve_telemetry(const settings::Settings& settings);

// The same settings, with which an EAL that has yet to start opens no socket.
settings::Settings without_telemetry(settings::Settings settings);

}  // namespace spindrift::api
