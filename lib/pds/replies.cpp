#include "pds/replies.hpp"

#include "wire/csig.hpp"

namespace spindrift::pds {

void Replies::add_control(const PeerAddress& to, const wire::Framer& framer, const wire::Control& control,
                          wire::Stamp stamp) {
    add(to, stamp.entropy,
        [&](std::byte* frame) { return framer.finish(frame, write(framer.body(frame), control), stamp); });
}

void Replies::add_nack(const PeerAddress& to, const wire::Framer& framer, wire::Nack nack, std::uint16_t entropy,
                       std::uint64_t reflection) {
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

bool Replies::may_answer_stray(const IpAddress& source, Time now, bool trimmed) {
    if (settings_.allows(source) && (trimmed ? trimmed_strays_ : strays_).take(now)) return true;
    ++counters_.replies_suppressed;
    return false;
}

void Replies::refuse_stray(const wire::Envelope& envelope, wire::NackCode code, Time now, std::uint32_t payload) {
    if (!may_answer_stray(envelope.source(), now, envelope.trimmed())) return;
    const wire::SequencedView header{envelope.body.data()};
    add_nack({envelope.source()}, {route_to(settings_, envelope.source()), settings_.format},
             {.marked = envelope.marked(),
              .retx = header.retx(),
              .code = code,
              .psn = header.psn(),
              .dpdcid = header.spdcid(),
              .payload = payload},
             envelope.entropy(), envelope.trimmed() ? wire::reflection_of(envelope) : 0);
}

}  // namespace spindrift::pds
