// What a PDC does for a standard peer: one that keeps to UET and lacks Spindrift's extensions. It is known for one by a
// resource index in its address, or by its first packet. The rest is where `standard_` is tested.
#include "pds/pdc_table.hpp"

namespace spindrift::pds {
namespace {

constexpr std::uint8_t kMostRefusedStarts = 8;

}  // namespace

void Pdc::learn_extensions(const wire::Packet& ack, Time now) {
    if (!standard_ && ccc_.ring == nullptr && !wire::is_extended_ack(ack)) keep_to_standard(now);
}

void Pdc::keep_to_standard(Time now) {
    standard_ = ccc_.peer.standard = true;
    choose_paths();
    for (Demand* demand : demands_) demand->standard = true;
    out_.set_default_range(shared_.settings.peer_window);
    ccc_.do_without_credit(now);
}

// Its ACK has the length of the whole read.
void Pdc::accept_read_data(const Trigger& trigger, std::uint32_t size, wire::DataResponseView data, Time now) {
    in_.accept(trigger.psn);
    received_bytes_ += size;
    unreported_.add(trigger, size, true, in_);
    const Response response{.header = wire::NextHeader::response,
                            .code = wire::ReturnCode::ok,
                            .message_id = data.response_message_id(),
                            .length = data.modified_length(),
                            .is_default = true};
    queue_ack(now, &response);
}

// It takes a PSN of the return direction, and so waits until no read data is under way. Its repeats keep that PSN.
void Pdc::send_close_request() {
    const bool repeats = close_request_.has_value();
    if (!repeats) {
        if (!out_.empty()) return;
        close_request_ = out_.next();
        out_.restart(out_.next() + 1);
    }
    queue_control({.control_type = wire::ControlType::close_request,
                   .retx = repeats,
                   .ack_requested = true,
                   .psn = *close_request_});
}

bool Pdc::opens_with_no_op() const {
    return standard_ && mode_ < Mode::rodl && initiates() && shared_.settings.format.secured() &&
           (out_.next() == start_ || (out_.oldest() == start_ && out_[start_].descriptor.kind == kOpeningNoOp));
}

// Anyone can forge this, so it is only a hint of where the next start should lie.
void Pdc::take_cleartext_start(wire::NackView nack) {
    if (!is_opening() || !opens_with_no_op() || nack.psn() != start_ || refused_starts_ == kMostRefusedStarts) return;
    ++refused_starts_;
    shared_.rising_start = {nack.payload()};
    meet(Fate::reopen, SPINDRIFT_PEER_RESET);
}

bool PdcTable::take_cleartext(const wire::Envelope& envelope) {
    wire::Packet packet;
    if (!envelope.is_whole() || parse_packet(envelope, packet) != wire::Reject::none || !is_nack(packet.type))
        return false;
    Pdc* const pdc = find(packet.nack().dpdcid(), envelope.source());
    if (pdc == nullptr || !pdc->standard_) return false;
    if (packet.nack().code() == wire::NackCode::new_start_psn) pdc->take_cleartext_start(packet.nack());
    return true;
}

}  // namespace spindrift::pds
