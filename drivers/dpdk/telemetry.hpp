#pragma once

#include "runtime/settings.hpp"

namespace spindrift::dpdk {

// Answers /spindrift/... on DPDK's telemetry socket from now on, for every endpoint of the process. The socket is
// EAL's, so this starts EAL if no port has. A failure is logged: traffic does not depend on it.
void serve_telemetry(const runtime::Settings& settings);

// The same settings, with which an EAL that has yet to start opens no socket.
runtime::Settings without_telemetry(runtime::Settings settings);

}  // namespace spindrift::dpdk
