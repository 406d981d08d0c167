#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace strict {

// How often each reason came up.
using Counts = std::map<std::string, uint64_t>;

// Everything that the peer dropped, refused or would have logged.
struct Log {
    // The other side broke a rule. No loss, copy or delay explains these.
    Counts violations;
    // Well-formed requests that were turned down: return codes and NACKs, by name.
    Counts refusals;
    // What loss, copies, delay and closing bring about between correct endpoints.
    Counts events;
};

}  // namespace strict
