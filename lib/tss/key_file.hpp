#pragma once

#include <string>
#include <string_view>

#include "tss/domain.hpp"

// Each function throws InputError, with a text that never quotes the file.
namespace spindrift::tss {

// Refuses a file that anyone but its owner may read or write.
DomainPtr read_key_file(const std::string& path);
Domain parse_key_file(Bytes contents, std::string_view path);

enum class Existing : std::uint8_t { refuse, replace };
// The file appears whole or not at all, with mode 0600.
void write_key_file(const std::string& path, const Domain& domain, Existing existing);

}  // namespace spindrift::tss
