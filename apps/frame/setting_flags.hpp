#pragma once

#include "apps/frame/command.hpp"

namespace spindrift::apps {

// Adds a flag for each setting of the runtime; those given end up in `invocation.settings`.
void add_setting_flags(Flags& flags, Invocation& invocation);

}  // namespace spindrift::apps
