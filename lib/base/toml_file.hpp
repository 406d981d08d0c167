#pragma once

#include <string>
#include <vector>

namespace spindrift {

struct TomlEntry {
    std::string key;    // as normal_name() spells it; "table.key" inside a table
    std::string value;  // as it would be typed after a flag; an array's items are joined by commas
    std::string where;  // "FILE:LINE", for messages
};

// Every value of a TOML file of at most 1 MiB, in the file's order.
// Throws InputError, also for far more keys, or far longer ones, than any file of ours needs.
std::vector<TomlEntry> read_toml(const std::string& path);

// The file that a value in the TOML file at `path` names. A relative name may start from the working folder or from
// that of the TOML file. Throws InputError if those give two different files.
std::string file_named_in(const std::string& path, const std::string& name);

}  // namespace spindrift
