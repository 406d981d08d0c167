#pragma once

#include <string>

namespace spindrift {

// A file of at most `most` bytes, in UTF-8 or UTF-16, as UTF-8 without a byte-order mark. Every line ends in LF or
// CRLF. Throws InputError.
std::string read_text_file(const std::string& path, std::size_t most);

}  // namespace spindrift
