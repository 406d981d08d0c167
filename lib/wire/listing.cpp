#include "wire/listing.hpp"

#include "wire/cnp.hpp"

namespace spindrift::wire {
namespace {

class Listing {
public:
    explicit Listing(const Envelope& envelope) {
        using namespace ip_field;
        add(envelope.header, kVersion);
        put("ip.dscp", envelope.dscp());
        put("ip.ecn", static_cast<std::uint64_t>(envelope.ecn()));
        if (envelope.over_udp()) {
            add(envelope.payload, kSourcePort, kDestinationPort, kUdpLength, kUdpChecksum);
        } else {
            add(envelope.payload, kEntropy);
        }
    }

    template <typename... Fields>
    void add(const std::byte* header, const Fields&... fields) {
        (put(fields.name, value_of<Fields>(header), std::is_signed_v<decltype(Fields::read(header))>), ...);
    }
    void put(std::string_view name, std::uint64_t value, bool is_signed = false) {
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
            if (packet.type == nack_ccx) out.add(pds + Nack::kSize, kNccxType, kNccxStateHigh, kNccxStateLow);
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

}  // namespace

std::vector<ListedField> list_fields(const Envelope& envelope, const Packet& packet) {
    Listing out{envelope};
    const std::byte* const body = envelope.payload + (envelope.over_udp() ? kUdpSize : kEntropyHeaderSize);
    const bool decrypted = body != packet.pds;
    if (decrypted) list_tss(out, body);
    list_pds(out, packet);
    if (is_ses_request(packet.next_header)) {
        list_ses_request(out, packet);
    } else if (packet.next_header != NextHeader::none) {
        list_ses_response(out, packet);
    }
    const std::byte* const trailer = envelope.body.data() + envelope.body.size();
    if (!decrypted && trailer != envelope.payload + envelope.payload_size)
        out.put("uet.crc", load_be<std::uint32_t>(trailer));
    return out.take();
}

std::vector<ListedField> list_cnp_fields(const Envelope& envelope) {
    using namespace cnp_field;
    Listing out{envelope};
    out.add(envelope.body.data(), kOpcode, kPartitionKey, kBecn, kDestinationQp, kPsn);
    return out.take();
}

}  // namespace spindrift::wire
