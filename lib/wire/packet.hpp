#pragma once

#include <array>

#include "wire/envelope.hpp"
#include "wire/pds.hpp"
#include "wire/ses.hpp"

// The second step of parsing: the PDS header, the SES header and the payload.
namespace spindrift::wire {

// Every header that `type`, `next_header` and the opcode announce is there in full; ask only for the views of those.
// The length fields of SES are the peer's claims: the user of one compares it with the payload.
struct Packet {
    PdsType type;            // a trimmed ACK or NACK has lost its continuation, and shows as the plain type
    NextHeader next_header;  // none if trimmed
    const std::byte* pds;
    const std::byte* ses;
    const std::byte* extension;  // only a request of version 0 has one; that of a synchronised group lies before it
    Bytes payload;               // empty if trimmed

    // For a call that is not inlined. Field by field, so that the original can stay in registers.
    [[gnu::always_inline]] Packet copy() const {
        return {type, next_header, pds, ses, extension, {payload.data(), payload.size()}};
    }

    ConnectedView connected() const { return ConnectedView{pds}; }
    SequencedView sequenced() const { return SequencedView{pds}; }
    RequestView request() const { return RequestView{pds}; }
    RequestCreditView request_credit() const { return RequestCreditView{pds + Request::kSize}; }
    ControlView control() const { return ControlView{pds}; }
    AckView ack() const { return AckView{pds}; }
    SackView sack() const { return SackView{pds + Ack::kSize}; }
    CcStateView cc_state() const { return CcStateView{pds + Ack::kSize + Sack::kSize}; }
    ExtendedStateView extended_state() const { return ExtendedStateView{pds + Ack::kSize + Sack::kSize}; }
    NackView nack() const { return NackView{pds}; }
    RudiView rudi() const { return RudiView{pds}; }

    SesRequestView ses_request() const { return SesRequestView{ses}; }
    StandardRequestView standard_request() const { return StandardRequestView{ses}; }
    MediumRequestView medium_request() const { return MediumRequestView{ses}; }
    SmallRequestView small_request() const { return SmallRequestView{ses}; }
    RendezvousView rendezvous() const { return RendezvousView{extension}; }
    SyncGroupView sync_group() const { return SyncGroupView{extension - SyncGroup::kSize}; }
    AtomicView atomic() const { return AtomicView{extension}; }
    CompareSwapView compare_swap() const { return CompareSwapView{extension + Atomic::kSize}; }
    SesResponseView ses_response() const { return SesResponseView{ses}; }
    ResponseView response() const { return ResponseView{ses}; }
    DataResponseView data_response() const { return DataResponseView{ses}; }
    SmallDataResponseView small_data_response() const { return SmallDataResponseView{ses}; }
};

namespace detail {

// What the first nine bits of a PDS header announce: its type, and its next header or control type.
struct Layout {
    Reject reject;
    NextHeader next_header;
    std::uint8_t ses_at;
    std::uint8_t size;  // of the PDS header and the SES base header
};
inline constexpr Field<std::uint16_t, 0, 0, 9> kLayoutIndex{};
extern const std::array<Layout, 512> kLayouts;

constexpr PdsType type_after_trimming(PdsType type) {
    if (type == PdsType::ack_cc || type == PdsType::ack_ccx) return PdsType::ack;
    return type == PdsType::nack_ccx ? PdsType::nack : type;
}

constexpr bool has_extension(Opcode opcode) {
    using enum Opcode;
    return is_one_of<atomic, fetching_atomic, tagged_atomic, tagged_fetching_atomic, rendezvous_send,
                     rendezvous_tagged_send, sync_write, sync_atomic>(opcode);
}

// All that follows the PDS header of a whole packet. Without `Groups`, it refuses a member of a synchronised group.
template <bool Groups = true>
[[gnu::always_inline]] inline Reject parse_ses(Bytes body, const Layout& layout, Packet& out) {
    std::size_t size = layout.size;
    if (body.size() < size) [[unlikely]]
        return Reject::truncated;
    out.next_header = layout.next_header;
    out.ses = body.data() + layout.ses_at;
    out.extension = body.data() + size;
    if (is_ses_request(out.next_header)) {
        const Opcode opcode = out.ses_request().opcode();
        if (opcode != Opcode::write && has_extension(opcode) && out.ses_request().version() == 0) {
            if (is_synchronised(opcode)) [[unlikely]] {
                if (!Groups) return Reject::bad_next_header;
                out.extension = body.data() + (size += SyncGroup::kSize);
            }
            size += is_atomic(opcode) ? Atomic::kSize : is_rendezvous(opcode) ? Rendezvous::kSize : 0;
            if (body.size() < size) [[unlikely]]
                return Reject::truncated;
            if (is_atomic(opcode) && has_two_operands(out.atomic().opcode())) size += CompareSwap::kSize;
            if (body.size() < size) [[unlikely]]
                return Reject::truncated;
        }
    }
    out.payload = body.subspan(size);
    return Reject::none;
}

}  // namespace detail

// Takes the body alone, so that it can be one that was decrypted elsewhere. An unknown SES opcode or version is no
// reason to reject: such a request gets an answer.
[[gnu::always_inline]] inline Reject parse_body(Bytes body, bool trimmed, Packet& out) {
    if (body.size() < kUudSize) [[unlikely]]
        return Reject::truncated;
    const std::byte* const pds = body.data();
    const detail::Layout& layout = detail::kLayouts[detail::kLayoutIndex.read(pds)];
    if (layout.reject != Reject::none) [[unlikely]]
        return layout.reject;
    out.type = pds_field::kType.read(pds);
    out.pds = pds;
    if (trimmed) [[unlikely]] {
        out.type = detail::type_after_trimming(out.type);
        const std::size_t needed = out.type == PdsType::ack    ? Ack::kSize
                                   : out.type == PdsType::nack ? Nack::kSize
                                                               : layout.ses_at;
        out.next_header = NextHeader::none;
        out.ses = out.extension = nullptr;
        out.payload = {};
        return body.size() < needed ? Reject::truncated : Reject::none;
    }

    return detail::parse_ses(body, layout, out);
}

// All of a request but its payload, which need not lie right behind.
inline Bytes headers_of(const Packet& request) {
    const Opcode opcode = request.ses_request().version() == 0 ? request.ses_request().opcode() : Opcode::no_op;
    std::size_t rest = is_rendezvous(opcode) ? Rendezvous::kSize : 0;
    if (is_atomic(opcode))
        rest = Atomic::kSize + (has_two_operands(request.atomic().opcode()) ? CompareSwap::kSize : 0);
    return {request.pds, request.extension + rest};
}

// The first sixteen bits of a PDS header say what it is. Common packets have no flag there but a request for an ACK, or
// for a clear.
constexpr unsigned lead_of(PdsType type, NextHeader next) {
    return static_cast<unsigned>(type) << 11 | static_cast<unsigned>(next) << 7;
}
inline unsigned lead_of(Bytes body) { return load_be<std::uint16_t>(body.data()); }
inline constexpr unsigned kAckRequestedBit = 1U << (16 - pds_field::kAckRequested.kEnd);
inline constexpr unsigned kClearRequestedBit = static_cast<unsigned>(AckRequest::clear)
                                               << (16 - pds_field::kAckRequest.kEnd);

// parse_body() for a packet whose lead is known, and that belongs to no group.
template <PdsType Type, NextHeader Next>
[[gnu::always_inline]] inline bool parse_as(Bytes body, Packet& out) {
    constexpr std::size_t kPds = Type == PdsType::ack_cc ? Ack::kSize + Sack::kSize + NsccState::kSize : Request::kSize;
    constexpr std::size_t kSes = Next == NextHeader::request_standard ? StandardRequest::kSize
                                 : Next == NextHeader::response       ? Response::kSize
                                                                      : DataResponse::kSize;
    out.type = Type;
    out.pds = body.data();
    return detail::parse_ses<false>(body, {Reject::none, Next, kPds, kPds + kSes}, out) == Reject::none;
}

// Not for a CNP.
[[gnu::always_inline]] inline Reject parse_packet(const Envelope& envelope, Packet& out) {
    return parse_body(envelope.body, envelope.trimmed(), out);
}

}  // namespace spindrift::wire
