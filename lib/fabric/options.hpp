#pragma once

#include <span>
#include <string>
#include <string_view>

#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// A row gives both the flag --NAME and the key NAME of a fabric file.
struct Option {
    std::string_view name;
    std::string_view value;     // what it takes; empty for a switch
    std::string_view fallback;  // the default, as text for people
    std::string_view help;
    void (*apply)(Fabric&, std::string_view text);  // throws InputError
    bool repeats = false;
};

std::span<const Option> options();

// What the file leaves out stays as in `fabric`. Throws InputError.
Fabric read_fabric_file(const std::string& path, Fabric fabric = {});

}  // namespace spindrift::fabric
