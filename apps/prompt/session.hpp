#pragma once

#include <cstdio>

#include "apps/prompt/generator.hpp"

namespace spindrift::apps {

// Settings under which the prompt can change the faults, and still shows peers after `stop`.
settings::Settings prompt_settings(const Invocation& invocation);

// Obeys standard input until `quit` or its end, and then stops the traffic.
void run_prompt(Generator& traffic, const settings::Settings& settings, std::FILE* output);

}  // namespace spindrift::apps
