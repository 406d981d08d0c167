#pragma once

#include <string>

#include "apps/decode/decoder.hpp"

namespace spindrift::apps {

// One line about a frame that has no error.
std::string summarise(const Decoded& frame);

}  // namespace spindrift::apps
