#pragma once

#include "engine/core.hpp"

// Taking on operations: the application's, and the errands that messages need.
namespace spindrift::engine {

Posted post_operations(Core& core, std::span<const spindrift_op> operations, Poster poster, Time now);
void refuse_operation(Core& core, const spindrift_op& request, spindrift_status status, Time now);

void run_errands(Core& core, Time now);
// Call it last in whatever may have ended an operation or given rise to an errand.
inline void attend_errands(Core& core, Time now) {
    if (core.messages.has_errand() || core.initiator.has_ended_errand() || core.initiator.has_woken_backlog())
        [[unlikely]]
        run_errands(core, now);
}

}  // namespace spindrift::engine
