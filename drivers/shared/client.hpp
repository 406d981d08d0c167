#pragma once

#include "port/port.hpp"
#include "settings/settings.hpp"

namespace spindrift::shared {

// A slot of the port that `spindrift share` holds under this name, which may be empty. Throws InputError.
//
// While the owner is away, the port is like a link that is down, and it attaches again when the owner returns.
port::LinkEnd open_client(const settings::Settings& settings, std::string_view name);

}  // namespace spindrift::shared
