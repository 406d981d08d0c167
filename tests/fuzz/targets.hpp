#pragma once

#include <string_view>

#include "base/bytes.hpp"

// Each target takes any bytes. A sanitizer or a failed require() is what finds a fault.
namespace spindrift::fuzz {

void frame(Bytes input);
void whole_engine(Bytes input);
void settings(Bytes input);
void key_file(Bytes input);
void flow_list(Bytes input);
void capture(Bytes input);
void shared_memory(Bytes input);
}  // namespace spindrift::fuzz
