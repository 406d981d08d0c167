#pragma once

#include "port/port.hpp"

namespace spindrift::port {

// Makes one link of several. A frame's entropy picks its rail, so that to the path policy a rail is a set of paths,
// which it leaves when they lose packets. A rail whose link is down is skipped. Throws InputError.
Link join_rails(std::vector<Link> rails);

}  // namespace spindrift::port
