#pragma once

#include "engine/core.hpp"

// Taking on operations: the application's, and the internal operations that messages need.
namespace spindrift::engine {

Posted post_operations(Core& core, std::span<const spindrift_op> operations, Poster poster, Time now);
void refuse_operation(Core& core, const spindrift_op& request, spindrift_status status, Time now);

void start_pending(Core& core, Time now);
// Call it last in whatever may have ended an operation or given rise to an internal operation.
inline void start_pending_if_any(Core& core, Time now) {
    if (core.messages.has_internal() || core.initiator.has_ended_internal() || core.initiator.has_woken_backlog())
        [[unlikely]]
        start_pending(core, now);
}

}  // namespace spindrift::engine
