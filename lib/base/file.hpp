#pragma once

#include <string>

namespace spindrift {

// The bytes of a file or a pipe. Throws InputError, also if there are more than `most`.
std::string read_file(const std::string& path, std::size_t most);

}  // namespace spindrift
