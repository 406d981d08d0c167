#include "apps/decode/listing.hpp"

#include "wire/cnp.hpp"
#include "wire/csig.hpp"
#include "wire/fragment.hpp"

namespace spindrift::wire {
namespace {

class Listing {
public:
    template <typename... Fields>
    void add(const std::byte* header, const Fields&... fields) {
        (put(fields.name, value_of<Fields>(header), std::is_signed_v<decltype(Fields::read(header))>), ...);
    }
    template <typename F, typename T>
    Listing& set(const F& field, T value) {
        put(field.name, static_cast<std::uint64_t>(value), std::is_signed_v<T>);
        return *this;
    }
    // Inlined many times over, this makes GCC 14 warn of an overflow that cannot happen.
    [[gnu::noinline]] void put(std::string_view name, std::uint64_t value, bool is_signed = false) {
        fields_.push_back({name, value, is_signed});
    }
    std::vector<ListedField> take() { return std::move(fields_); }

private:
    template <typename F>
    static std::uint64_t value_of(const std::byte* header) {
        if constexpr (std::is_signed_v<decltype(F::read(header))>) {
            return static_cast<std::uint64_t>(F::read(header));
        } else {
            return F::bits(header);
        }
    }

    std::vector<ListedField> fields_;
};

void list_ufh(Listing& out, const Envelope& envelope) {
    using namespace ufh_field;
    const bool is_short = envelope.ufh == Ufh::ufh16;
    out.add(envelope.header, kShort, kMulticast);
    is_short ? out.add(envelope.header, kDestination16) : out.add(envelope.header, kDestination32, kHopLimit);
    out.put("ufh.dscp", envelope.dscp());
    out.put("ufh.ecn", static_cast<std::uint64_t>(envelope.ecn()));
    is_short ? out.add(envelope.header, kSource16) : out.add(envelope.header, kSource32);
}

using TagNames = std::array<std::string_view, 5>;
constexpr TagNames kTagNames{"csig.wide", "csig.t", "csig.s", "csig.lm", "csig.d"};
constexpr TagNames kReflectionNames{"reflection.wide", "reflection.t", "reflection.s", "reflection.lm", "reflection.d"};

void list_tag(Listing& out, const TagNames& names, const CsigTag& tag) {
    out.put(names[0], tag.form == CsigForm::wide ? 1 : 0);
    out.put(names[1], static_cast<std::uint64_t>(tag.signal));
    out.put(names[2], tag.bucket);
    out.put(names[3], tag.locator);
    out.put(names[4], tag.frozen ? 1 : 0);
}

// The type is a private one, so with reserved bits set this is someone else's state.
void list_reflection(Listing& out, std::uint8_t ccx_type, std::uint64_t reflection) {
    const std::optional<CsigTag> tag = reflected_tag(reflection);
    if (carries_reflection(ccx_type) && tag && reflection_of(*tag) == reflection) list_tag(out, kReflectionNames, *tag);
}

Listing list_envelope(const Envelope& envelope) {
    using namespace ip_field;
    Listing out;
    if (envelope.ufh != Ufh::none) list_ufh(out, envelope);
    if (envelope.csig_size != 0) list_tag(out, kTagNames, read_csig(csig_tag_at(envelope)));
    if (envelope.ufh == Ufh::none) {
        out.add(envelope.header, kVersion);
        out.put("ip.dscp", envelope.dscp());
        out.put("ip.ecn", static_cast<std::uint64_t>(envelope.ecn()));
    }
    if (envelope.over_udp()) {
        out.add(envelope.payload, kSourcePort, kDestinationPort, kUdpLength, kUdpChecksum);
    } else if (envelope.ufh != Ufh::ufh16) {
        out.add(envelope.payload, kEntropy);
    }
    return out;
}

void list_tss(Listing& out, const std::byte* header) {
    using namespace tss_field;
    out.add(header, kType, kHasSourceId, kAssociation, kDomain);
    if (kHasSourceId.read(header)) out.add(header, kSourceId);
    out.add(header + Tss::size(kHasSourceId.read(header)) - sizeof(Tss::sequence), kEpoch, kCounter);
}

void list_sequenced(Listing& out, SequencedView view) {
    using namespace pds_field;
    out.add(view.data(), kPsn, kSpdcid);
    view.syn() ? out.add(view.data(), kPdcInfo, kPsnOffset) : out.add(view.data(), kDpdcid);
}

void list_ack(Listing& out, const Packet& packet) {
    using namespace pds_field;
    out.add(packet.pds, kNextHeader, kMarked, kRetx, kProbe, kAckRequest);
    packet.ack().probe() ? out.add(packet.pds, kProbeOpaque) : out.add(packet.pds, kAckPsnOffset);
    out.add(packet.pds, kCackPsn, kSpdcid, kDpdcid);
    if (packet.type == PdsType::ack) return;

    const std::byte* const sack = packet.sack().data();
    const std::byte* const state = packet.cc_state().data();
    const bool extended = packet.type == PdsType::ack_ccx;
    extended ? out.add(sack, kCcxType) : out.add(sack, kCcType);
    out.add(sack, kCcFlags, kMpr, kSackPsnOffset, kSackBitmap);
    if (extended) {
        out.add(state, kCcxStateHigh, kCcxStateLow);
        list_reflection(out, packet.sack().ccx_type(), packet.extended_state().low());
    } else if (packet.sack().cc_type() == CcType::nscc) {
        out.add(state, kServiceTime, kRestoreCwnd, kWindowPenalty, kReceivedBytes, kOutOfOrderCount);
    } else if (packet.sack().cc_type() == CcType::credit) {
        out.add(state, kCredit, kOutOfOrderCount);
    } else {
        out.add(state, kCcState);
    }
}

void list_pds(Listing& out, const Packet& packet) {
    using namespace pds_field;
    using enum PdsType;
    const std::byte* const pds = packet.pds;
    out.add(pds, kType);
    switch (packet.type) {
        case ack:
        case ack_cc:
        case ack_ccx: list_ack(out, packet); break;
        case nack:
        case nack_ccx:
            out.add(pds, kNextHeader, kMarked, kRetx, kNackOfRudi, kNackCode, kVendorCode);
            packet.nack().of_rudi() ? out.add(pds, kPacketId) : out.add(pds, kNackPsn);
            out.add(pds, kSpdcid, kDpdcid, kPayload);
            if (packet.type == nack_ccx) {
                const std::byte* const state = pds + Nack::kSize;
                out.add(state, kNccxType, kNccxStateHigh, kNccxStateLow);
                list_reflection(out, kNccxType.read(state), kNccxStateLow.read(state));
            }
            break;
        case control:
            out.add(pds, kControlType, kIsRod, kRetx, kAckRequested, kSyn, kProbeOpaque);
            list_sequenced(out, packet.control());
            out.add(pds, kPayload);
            break;
        case rudi_request: out.add(pds, kNextHeader, kRetx, kPacketId); break;
        case rudi_response: out.add(pds, kNextHeader, kMarked, kRetx, kPacketId); break;
        case uud_request: out.add(pds, kNextHeader); break;
        default:
            out.add(pds, kNextHeader, kRetx, kAckRequested, kSyn, kClearPsnOffset);
            list_sequenced(out, packet.request());
            if (is_one_of<rud_cc_request, rod_cc_request>(packet.type)) {
                out.add(packet.request_credit().data(), kCccId, kCreditTarget);
            }
    }
}

void list_standard_request(Listing& out, StandardRequestView view) {
    using namespace ses_field;
    const std::byte* const ses = view.data();
    is_deferrable(view.opcode()) ? out.add(ses, kSendTokenHigh, kSendTokenLow) : out.add(ses, kBufferOffset);
    out.add(ses, kInitiator);
    view.opcode() == Opcode::ready_to_restart ? out.add(ses, kRestartTokenHigh, kRestartTokenLow)
                                              : out.add(ses, kMatchBits);
    view.start_of_message() ? out.add(ses, kHeaderData) : out.add(ses, kPayloadLength, kMessageOffset);
    out.add(ses, kRequestLength);
}

void list_ses_request(Listing& out, const Packet& packet) {
    using namespace ses_field;
    const std::byte* const ses = packet.ses;
    const bool small = packet.next_header == NextHeader::request_small;
    const bool standard = packet.next_header == NextHeader::request_standard;
    out.add(ses, kOpcode, kVersion, kDeliveryComplete, kInitiatorError, kRelative);
    if (!small) out.add(ses, kHasHeaderData);
    out.add(ses, kEndOfMessage, kStartOfMessage);
    standard ? out.add(ses, kMessageId) : out.add(ses, kShortRequestLength);
    out.add(ses, kGeneration, kJobId, kPidOnFep, kResourceIndex);
    if (standard) {
        list_standard_request(out, packet.standard_request());
    } else if (small) {
        out.add(ses, kBufferOffset);
    } else {
        packet.medium_request().has_header_data() ? out.add(ses, kMediumHeaderData) : out.add(ses, kBufferOffset);
        out.add(ses, kInitiator, kMatchBits);
    }

    if (is_synchronised(packet.ses_request().opcode()) && packet.ses_request().version() == 0) {
        out.add(packet.sync_group().data(), kSyncGroup, kSyncCount);
    }
    if (packet.extension == packet.payload.data()) return;
    if (is_rendezvous(packet.ses_request().opcode())) {
        out.add(packet.extension, kEagerLength, kReadGeneration, kReadPidOnFep, kReadResourceIndex, kReadOffset,
                kReadKey);
        return;
    }
    out.add(packet.extension, kAtomicOpcode, kAtomicDatatype, kAtomicControl);
    if (has_two_operands(packet.atomic().opcode())) {
        out.add(packet.compare_swap().data(), kCompareHigh, kCompareLow, kSwapHigh, kSwapLow);
    }
}

void list_ses_response(Listing& out, const Packet& packet) {
    using namespace ses_field;
    out.add(packet.ses, kList, kResponseOpcode, kVersion, kReturnCode);
    if (packet.next_header == NextHeader::response) {
        out.add(packet.ses, kMessageId, kGeneration, kJobId, kModifiedLength);
    } else if (packet.next_header == NextHeader::response_data) {
        out.add(packet.ses, kResponseMessageId, kJobId, kReadRequestMessageId, kDataPayloadLength, kDataModifiedLength,
                kDataMessageOffset);
    } else {
        out.add(packet.ses, kSmallPayloadLength, kJobId, kOriginalRequestPsn);
    }
}

// The body of a packet that was decrypted lies outside its frame.
template <typename ListBody>
std::vector<ListedField> list_around(const Envelope& envelope, ListBody list_body) {
    Listing out = list_envelope(envelope);
    const std::byte* const start = envelope.payload + entropy_header_size(envelope);
    const std::byte* const end = envelope.payload + envelope.payload_size;
    const bool decrypted = envelope.ufh != Ufh::ufh16 && start != envelope.body.data();
    if (decrypted) list_tss(out, start);
    list_body(out);
    if (!decrypted && envelope.body.data() + envelope.body.size() != end) {
        out.put("uet.crc", load_be<std::uint32_t>(end - kCrcSize));
    }
    return out.take();
}

void list_rodl(Listing& out, const RodlRequest& h, bool is_short) {
    using namespace pds_field;
    out.set(kType, kRodlRequest).set(kNextHeader, kUnifiedRequests);
    if (!is_short) out.set(unified_field::kCarriesCack, h.carries_cack);
    out.set(kRetx, h.retx).set(kAckRequested, h.ack_requested).set(kSyn, h.syn);
    if (is_short ? !h.syn : !h.carries_cack) out.set(kClearPsnOffset, h.clear_psn_offset);
    if (h.carries_cack) out.set(unified_field::kReverseCack, h.reverse_cack);
    out.set(kPsn, h.psn.raw).set(kSpdcid, h.spdcid);
    h.syn ? out.set(kPdcInfo, h.pdc_info).set(kPsnOffset, h.psn_offset) : out.set(kDpdcid, h.dpdcid);
}

void list_local_ack(Listing& out, const Ack& h) {
    using namespace pds_field;
    out.set(kType, h.type).set(kNextHeader, h.next_header).set(kMarked, h.marked).set(kRetx, h.retx);
    out.set(kAckRequest, h.request).set(kAckPsnOffset, h.ack_psn_offset).set(kCackPsn, h.cack_psn.raw);
    out.set(kSpdcid, h.spdcid).set(kDpdcid, h.dpdcid);
}

void list_extension(Listing& out, Bytes extension) {
    if (extension.size() > sizeof(std::uint64_t)) out.put("ses.extension_hi", load_be<std::uint64_t>(extension.data()));
    if (extension.size() >= sizeof(std::uint64_t)) {
        out.put("ses.extension", load_be<std::uint64_t>(extension.last<sizeof(std::uint64_t)>().data()));
    } else if (!extension.empty()) {
        out.put("ses.extension", load_be<std::uint32_t>(extension.data()));
    }
}

std::vector<ListedField> list_message(const PackedRequest& message) {
    using namespace unified_field;
    Listing out;
    out.add(message.header, kCompressed, kMore, ses_field::kOpcode, ses_field::kVersion, ses_field::kDeliveryComplete,
            ses_field::kInitiatorError, kJobId);
    out.put("ses.length", message.length);
    out.set(kExtension, message.ehl);
    if (message.compressed()) out.add(message.header, kAddressOffset);
    out.set(kAddress, message.address);
    list_extension(out, message.extension());
    if (is_atomic(message.opcode)) {
        out.add(message.atomic().data(), ses_field::kAtomicOpcode, ses_field::kAtomicDatatype,
                ses_field::kAtomicControl);
    }
    return out.take();
}

std::vector<ListedField> list_message(const PackedResponse& message) {
    using namespace unified_field;
    Listing out;
    out.add(message.header, kMore, ses_field::kResponseOpcode, ses_field::kVersion, ses_field::kReturnCode,
            kResponseExtension, kPayloadLength);
    list_extension(out, message.extension());
    return out.take();
}

}  // namespace

std::vector<ListedField> list_fields(const Envelope& envelope, const Packet& packet) {
    return list_around(envelope, [&](Listing& out) {
        list_pds(out, packet);
        if (is_ses_request(packet.next_header)) {
            list_ses_request(out, packet);
        } else if (packet.next_header != NextHeader::none) {
            list_ses_response(out, packet);
        }
    });
}

std::vector<ListedField> list_fields(const Envelope& envelope, const LocalPacket& packet) {
    return list_around(envelope, [&](Listing& out) {
        packet.request ? list_rodl(out, *packet.request, packet.is_short) : list_local_ack(out, packet.ack);
    });
}

std::vector<std::vector<ListedField>> list_messages(const LocalPacket& packet) {
    std::vector<std::vector<ListedField>> messages;
    for (const PackedRequest& message : packet.requests) messages.push_back(list_message(message));
    for (const PackedResponse& message : packet.responses) messages.push_back(list_message(message));
    return messages;
}

std::vector<ListedField> list_fragment_fields(const Envelope& envelope) {
    using namespace fragment_field;
    return list_around(envelope, [&](Listing& out) {
        out.add(envelope.body.data(), fragment_field::kType, kIndex, kEndpoint, kId, kTotal, kPayloadMtu);
    });
}

std::vector<ListedField> list_cnp_fields(const Envelope& envelope) {
    using namespace cnp_field;
    Listing out = list_envelope(envelope);
    out.add(envelope.body.data(), kOpcode, kPartitionKey, kBecn, kDestinationQp, kPsn);
    return out.take();
}

}  // namespace spindrift::wire
