#include "pds/replies.hpp"

#include "wire/csig.hpp"

namespace spindrift::pds {

void Replies::add_control(const Recipient& to, const wire::Framer& framer, const wire::Control& control,
                          wire::Stamp stamp) {
    add(to, stamp.entropy,
        [&](std::byte* frame) { return framer.finish(frame, write(framer.body(frame), control), stamp); });
}

void Replies::add_nack(const Recipient& to, const wire::Framer& framer, wire::Nack nack, std::uint16_t entropy,
                       std::uint64_t reflection) {
    entropy = settings_.source_ports.of(entropy);
    add(to, entropy, [&](std::byte* frame) {
        if (reflection != 0) nack.type = wire::PdsType::nack_ccx;
        std::byte* end = write(framer.body(frame), nack);
        if (reflection != 0) {
            end = write(end, wire::NackState{.type = wire::kCcxNsccCsig, .low = reflection});
            ++counters_.csig_reflected;
        }
        ++counters_.nacks_sent;
        return framer.finish(frame, end, {entropy, settings_.control_dscp});
    });
}

void Replies::drop_for(const wire::RingWriter* ring) {
    for (std::uint32_t left = queue_.size(); left != 0; --left) {
        const Reply reply = queue_.front();
        queue_.pop();
        if (reply.to.ring != ring) queue_.push() = reply;
    }
}

bool Replies::may_answer_stray(const IpAddress& source, Time now, bool trimmed) {
    if (settings_.allows(source) && (trimmed ? trimmed_strays_ : strays_).take(now)) return true;
    ++counters_.replies_suppressed;
    return false;
}

void Replies::refuse_stray(const wire::Envelope& envelope, wire::NackCode code, Time now, std::uint32_t payload,
                           std::uint8_t vendor_code) {
    if (!may_answer_stray(envelope.source(), now, envelope.trimmed())) return;
    const wire::SequencedView header{envelope.body.data()};
    const PeerAddress sender{envelope.source(), wire::sending_endpoint(envelope)};
    add_nack({sender}, framer_to(settings_, sender),
             {.marked = envelope.marked(),
              .retx = header.retx(),
              .code = code,
              .vendor_code = vendor_code,
              .psn = header.psn(),
              .dpdcid = header.spdcid(),
              .payload = payload},
             envelope.entropy(), envelope.trimmed() ? wire::reflection_of(envelope) : 0);
}

}  // namespace spindrift::pds
