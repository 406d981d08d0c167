#include "settings/settings.hpp"

#include "fabric/options.hpp"
#include "tests/fuzz/support.hpp"

namespace spindrift::fuzz {

// Both kinds of configuration file.
void settings(Bytes input) {
    const MemoryFile file{input};
    read_or_refuse([&] { settings::load_settings({{"config", file.path()}}); });
    read_or_refuse([&] { fabric::read_fabric_file(file.path()); });
}

}  // namespace spindrift::fuzz
