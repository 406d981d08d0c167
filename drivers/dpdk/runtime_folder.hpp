#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>

namespace spindrift::dpdk {

// Where EAL keeps a folder for each file prefix, with the telemetry sockets in it. The rule is EAL's.
inline std::string runtime_folder() {
    const char* base = secure_getenv("RUNTIME_DIRECTORY");
    if (base == nullptr) base = getuid() == 0 ? "/var/run" : secure_getenv("XDG_RUNTIME_DIR");
    return std::string{base != nullptr ? base : "/tmp"} + "/dpdk";
}

}  // namespace spindrift::dpdk
