#pragma once

#include "engine/core.hpp"

// Taking on operations: the application's, and the errands that messages need.
namespace spindrift::engine {

Posted post_operations(Core& core, std::span<const spindrift_op> operations, Time now);

void run_errands(Core& core, Time now);
// Call it last in whatever may have ended an errand or given rise to one.
inline void attend_errands(Core& core, Time now) {
    if (core.messages.has_errand() || core.initiator.has_ended_errand()) [[unlikely]]
        run_errands(core, now);
}

}  // namespace spindrift::engine
