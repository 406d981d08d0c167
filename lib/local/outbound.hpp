#pragma once

#include "local/sender.hpp"

namespace spindrift::local {

// Operations have been queued on a send queue of one of the PDCs.
void wake(Pod& pod, ses::SendQueue& send_queue);

// Writes the frame that is next. Its length is zero if there is none. Requests of a class under `least_class` wait.
Frame next_frame(Pod& pod, std::byte* frame, unsigned least_class, Time now);

}  // namespace spindrift::local
