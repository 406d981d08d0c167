#pragma once

#include <string>

#include "wire/packet.hpp"

namespace spindrift::apps {

// What a packet says, on one line, in the protocol's own words.
std::string summarise(const wire::Envelope& envelope, const wire::Packet& packet);
std::string summarise_cnp(const wire::Envelope& envelope);

}  // namespace spindrift::apps
