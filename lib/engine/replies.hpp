#pragma once

#include "engine/core.hpp"

// The frames that carry no user data: ACKs, NACKs and control packets. None is kept or resent.
namespace spindrift::engine {

// Reports all that is unreported on the PDC, with a default response unless one is given.
std::uint32_t write_ack(Core& core, Pdc& pdc, std::byte* frame, Time now, const pds::Response* response = nullptr);

// The rest wait in the reply queue. A full queue drops them, and the protocol recovers as from any loss.
Reply* next_reply(Core& core);
void queue_ack(Core& core, Pdc& pdc, Time now, const pds::Response* response = nullptr);
// An ACK that answers no packet, to tell the peer where our CACK stands or to ask it to close.
void queue_status(Core& core, Pdc& pdc, wire::AckRequest request);
void queue_probe_answer(Core& core, Pdc& pdc, wire::ControlView probe, std::uint16_t entropy, Time now);
// A reflection that is not zero takes the CSIG tag of the packet back.
void queue_nack(Core& core, const Pdc& pdc, wire::NackCode code, const pds::Trigger& trigger,
                std::uint64_t reflection = 0);
void queue_nack(Core& core, const wire::Framer& framer, wire::Nack nack, std::uint16_t entropy,
                std::uint64_t reflection = 0);
// For a packet that matches no PDC. Its source is unproven, so these are limited in rate.
void queue_stray_nack(Core& core, const wire::Envelope& envelope, wire::SequencedView packet, wire::NackCode code,
                      Time now, std::uint32_t payload = 0);
// Fills in the ids and picks a path.
void queue_control(Core& core, const Pdc& pdc, wire::Control control);
void queue_credit(Core& core, const Ccc& ccc);

}  // namespace spindrift::engine
