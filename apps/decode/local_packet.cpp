#include "apps/decode/local_packet.hpp"

namespace spindrift::wire {
namespace {

Reject parse_messages(Bytes messages, LocalPacket& out) {
    if (out.request) return parse_requests(messages, out.requests);
    return out.ack.next_header == NextHeader::none ? Reject::none : parse_responses(messages, out.responses);
}

}  // namespace

std::size_t LocalPacket::payload_size() const {
    std::size_t size = 0;
    for (const PackedRequest& each : requests)
        size += is_one_of<Opcode::no_op, Opcode::read>(each.opcode) ? 0 : each.length;
    for (const PackedResponse& each : responses) size += each.payload.size();
    return size;
}

bool is_local_body(Bytes body) {
    if (body.size() < 2) return false;
    const PdsType type = pds_field::kType.read(body.data());
    return type == kRodlRequest ||
           (type == PdsType::ack && pds_field::kNextHeader.read(body.data()) == kUnifiedResponses);
}

Reject parse_local(Bytes body, LocalPacket& out) {
    using namespace pds_field;
    static_assert(RodlRequest::kSize == Ack::kSize);
    if (body.size() < Ack::kSize) return Reject::truncated;
    const std::byte* const at = body.data();
    if (kType.read(at) == kRodlRequest) {
        if (kNextHeader.read(at) != kUnifiedRequests) return Reject::bad_next_header;
        out.request = RodlRequestView{at}.header();
        out.request->pdc_info = kPdcInfo.read(at);
        out.request->psn_offset = kPsnOffset.read(at);
    } else {
        out.ack = AckView{at}.plain();
    }
    return parse_messages(body.subspan(Ack::kSize), out);
}

Reject parse_local(const Ufh16View& frame, LocalPacket& out) {
    out.is_short = true;
    if (frame.type() == kRodlRequest) {
        RodlRequest& request = out.request.emplace(frame.request());
        const Psn psn = frame.hidden_psn(request.psn);
        if (request.syn && psn != request.psn) return Reject::bad_crc;
        out.psn_is_hidden = !request.syn;
        request.psn = psn;
        request.pdc_info = ufh16_field::kPdcInfo.read(frame.head);
        request.psn_offset = ufh16_field::kPsnOffset.read(frame.head);
    } else {
        if (!frame.crc_holds()) return Reject::bad_crc;
        out.ack = frame.ack();
    }
    return parse_messages(frame.body, out);
}

}  // namespace spindrift::wire
