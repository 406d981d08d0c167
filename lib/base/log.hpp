#pragma once

#include <string>

#include "spindrift/spindrift.h"

namespace spindrift {

void set_log_sink(spindrift_log_sink sink, void* user);
void set_verbose(bool verbose);  // whether the default sink also prints information

void log_warning(const std::string& line);
void log_info(const std::string& line);

}  // namespace spindrift
