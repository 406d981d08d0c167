#pragma once

#include "engine/engine.hpp"
#include "wire/framer.hpp"

namespace spindrift::testing {

// Makes a frame for one of many addresses look as if it came from that address, so that each of two engines has as
// many peers as there are addresses.
inline void translate(engine::TxSlot& slot, const engine::Config& receiver) {
    wire::Envelope envelope{};
    if (parse_envelope({slot.data, slot.length}, receiver.format, envelope) != wire::Reject::none) return;
    const wire::Framer framer{{.source = envelope.destination(), .destination = receiver.address}, receiver.format};
    framer.finish(slot.data, framer.body(slot.data) + envelope.body.size(),
                  {envelope.entropy(), envelope.dscp(), envelope.ecn()});
}

}  // namespace spindrift::testing
