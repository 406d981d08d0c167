#include "apps/decode/summary.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "wire/cnp.hpp"
#include "wire/csig.hpp"

namespace spindrift::apps {
namespace {

using namespace wire;

// The names of codes from zero up, with a dash for a gap.
constexpr std::string_view kPdsTypes =
    "- TSS RUD_REQ ROD_REQ RUDI_REQ RUDI_RESP UUD_REQ ACK ACK_CC ACK_CCX NACK CP NACK_CCX RUD_CC_REQ ROD_CC_REQ "
    "RODL_REQ";
constexpr std::string_view kControlTypes =
    "NOOP ACK_REQUEST CLEAR_COMMAND CLEAR_REQUEST CLOSE_COMMAND CLOSE_REQUEST PROBE CREDIT CREDIT_REQUEST NEGOTIATION";
constexpr std::string_view kNackCodes =
    "- TRIMMED TRIMMED_LASTHOP TRIMMED_ACK NO_PDC_AVAIL NO_CCC_AVAIL NO_BITMAP NO_PKT_BUFFER NO_GTD_DEL_AVAIL "
    "NO_SES_MSG_AVAIL NO_RESOURCE PSN_OOR_WINDOW - ROD_OOO INV_DPDCID PDC_HDR_MISMATCH CLOSING CLOSING_IN_ERR "
    "PKT_NOT_RCVD GTD_RESP_UNAVAIL ACK_WITH_DATA INVALID_SYN PDC_MODE_MISMATCH NEW_START_PSN RCVD_SES_PROCG "
    "UNEXP_EVENT RCVR_INFER_LOSS";
constexpr std::string_view kOpcodes =
    "NO_OP WRITE READ ATOMIC FETCHING_ATOMIC SEND RENDEZVOUS_SEND DATAGRAM_SEND DEFERRABLE_SEND TAGGED_SEND "
    "RENDEZVOUS_TSEND DEFERRABLE_TSEND DEFERRABLE_RTR TSEND_ATOMIC TSEND_FETCH_ATOMIC MSG_ERROR SYNC_WRITE SYNC_ATOMIC";
constexpr std::string_view kResponseOpcodes = "DEFAULT_RESPONSE RESPONSE RESPONSE_W_DATA NO_RESPONSE";
constexpr std::string_view kReturnCodes =
    "NULL OK BAD_GENERATION DISABLED DISABLED_GEN NO_MATCH UNSUPPORTED_OP UNSUPPORTED_SIZE AT_INVALID AT_PERM "
    "AT_ATS_ERROR AT_NO_TRANS AT_OUT_OF_RANGE HOST_POISONED HOST_UNSUCCESS_CMPL AMO_UNSUPPORTED_OP AMO_UNSUPPORTED_DT "
    "AMO_UNSUPPORTED_SIZE AMO_UNALIGNED AMO_FP_NAN AMO_FP_UNDERFLOW AMO_FP_OVERFLOW AMO_FP_INEXACT PERM_VIOLATION "
    "OP_VIOLATION BAD_INDEX BAD_PID BAD_JOB_ID BAD_MKEY BAD_ADDR CANCELLED UNDELIVERABLE UNCOR UNCOR_TRNSNT TOO_LONG "
    "INITIATOR_ERROR DROPPED";
constexpr std::string_view kAtomicOpcodes =
    "MIN MAX SUM DIFF PROD LOR LAND BOR BAND LXOR BXOR READ WRITE CSWAP CSWAP_NE CSWAP_LE CSWAP_LT CSWAP_GE CSWAP_GT "
    "MSWAP INVAL";
constexpr std::string_view kDatatypes =
    "INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 INT128 UINT128 FLOAT DOUBLE FLOAT_COMPLEX DOUBLE_COMPLEX "
    "LONG_DOUBLE LONG_DOUBLE_COMPLEX BF16 FP16";
constexpr std::string_view kCsigSignals = "abw abw-share delay queue";

template <const std::string_view& List, typename Code>
std::string name(Code code) {
    static const std::vector<std::string_view> names = split(List, " ");
    const auto index = static_cast<std::size_t>(code);
    return index < names.size() && names[index] != "-" ? std::string{names[index]} : fmt::format("{:#04x}", index);
}

std::string_view flag(bool set, std::string_view text) { return set ? text : ""; }

std::string sequenced(SequencedView view) {
    return fmt::format(" pdc {}>{} psn {}{}{}", view.spdcid(), view.syn() ? "syn" : std::to_string(view.dpdcid()),
                       view.psn().raw, flag(view.retx(), " retx"), flag(view.ack_requested(), " ar"));
}

std::string acknowledgement(const Packet& packet) {
    const AckView ack = packet.ack();
    std::string text = fmt::format(" pdc {}>{} cack {}", ack.spdcid(), ack.dpdcid(), ack.cack_psn().raw);
    text += ack.probe() ? fmt::format(" probe {}", ack.probe_opaque()) : fmt::format(" psn {}", ack.ack_psn().raw);
    if (packet.type != PdsType::ack && packet.sack().bitmap() != 0) {
        text += fmt::format(" sack {}:{:#x}", packet.sack().sack_psn(ack.cack_psn()).raw, packet.sack().bitmap());
    }
    return text + fmt::format("{}{}{}{}", flag(ack.retx(), " retx"), flag(ack.marked(), " marked"),
                              flag(ack.request() == AckRequest::clear, " clear"),
                              flag(ack.request() == AckRequest::close, " close"));
}

std::string delivery(const Packet& packet) {
    switch (packet.type) {
        case PdsType::ack:
        case PdsType::ack_cc:
        case PdsType::ack_ccx: return acknowledgement(packet);
        case PdsType::nack:
        case PdsType::nack_ccx:
            if (packet.nack().of_rudi()) {
                return fmt::format(" {} id {}", name<kNackCodes>(packet.nack().code()),
                                   pds_field::kPacketId.read(packet.pds));
            }
            return fmt::format(" {} pdc {}>{} psn {}", name<kNackCodes>(packet.nack().code()), packet.nack().spdcid(),
                               packet.nack().dpdcid(), packet.nack().psn().raw);
        case PdsType::control:
            return fmt::format(" {}{} payload {}", name<kControlTypes>(packet.control().control_type()),
                               sequenced(packet.control()), packet.control().payload());
        case PdsType::rudi_request:
        case PdsType::rudi_response:
            return fmt::format(" id {}{}{}", packet.rudi().packet_id(), flag(packet.rudi().retx(), " retx"),
                               flag(packet.type == PdsType::rudi_response && packet.rudi().marked(), " marked"));
        case PdsType::uud_request: return {};
        default: return sequenced(packet.request());
    }
}

// A send and its RTR show the same token, the data sender's, though they keep it in different halves.
std::string standard_request(StandardRequestView view) {
    using namespace ses_field;
    if (view.opcode() == Opcode::ready_to_restart) {
        return fmt::format(" msg {} token {:#x} wants {} from {}", view.message_id(),
                           kRestartTokenLow.read(view.data()), view.request_length(), kBufferOffset.read(view.data()));
    }
    const std::string text =
        fmt::format(" msg {} at {} of {}", view.message_id(), view.message_offset(), view.request_length());
    return is_deferrable(view.opcode()) ? text + fmt::format(" token {:#x}", kSendTokenHigh.read(view.data())) : text;
}

std::string request(const Packet& packet) {
    const SesRequestView ses = packet.ses_request();
    std::string text = name<kOpcodes>(ses.opcode());
    if (is_atomic(ses.opcode()) && ses.version() == 0) {
        text += fmt::format(" {} {}", name<kAtomicOpcodes>(packet.atomic().opcode()),
                            name<kDatatypes>(packet.atomic().datatype()));
    }
    if (packet.next_header == NextHeader::request_standard) text += standard_request(packet.standard_request());
    if (is_synchronised(ses.opcode()) && ses.version() == 0) {
        text += fmt::format(" group {} count {}", packet.sync_group().number(), packet.sync_group().count());
    }
    return text + std::string{flag(ses.initiator_error(), " initiator-error")};
}

std::string response(const Packet& packet) {
    std::string text = fmt::format("{} {}", name<kResponseOpcodes>(packet.ses_response().opcode()),
                                   name<kReturnCodes>(packet.ses_response().return_code()));
    text += flag(ses_field::kList.read(packet.ses) == wire::List::overflow, " overflow");
    if (packet.next_header == NextHeader::response)
        return text + fmt::format(" msg {}", packet.response().message_id());
    if (packet.next_header != NextHeader::response_data) return text;
    const DataResponseView data = packet.data_response();
    return text +
           fmt::format(" msg {} at {} of {}", data.request_message_id(), data.message_offset(), data.modified_length());
}

std::string signal(const CsigTag& tag) {
    return fmt::format("{} {}/{} by {}{}", name<kCsigSignals>(tag.signal), tag.bucket, last_bucket(tag.form),
                       tag.locator, flag(tag.frozen, " frozen"));
}

std::string reflection(const Packet& packet) {
    std::optional<CsigTag> tag;
    if (packet.type == PdsType::ack_ccx && carries_reflection(packet.sack().ccx_type())) {
        tag = reflected_tag(packet.extended_state().low());
    } else if (packet.type == PdsType::nack_ccx &&
               carries_reflection(pds_field::kNccxType.read(packet.pds + Nack::kSize))) {
        tag = reflected_tag(pds_field::kNccxStateLow.read(packet.pds + Nack::kSize));
    }
    return tag ? ", reflects " + signal(*tag) : "";
}

std::string local_delivery(const LocalPacket& packet) {
    if (const std::optional<RodlRequest>& h = packet.request) {
        return fmt::format("RODL_REQ pdc {}>{} psn {}{}{}{}{}", h->spdcid, h->syn ? "syn" : std::to_string(h->dpdcid),
                           h->psn.raw, flag(packet.psn_is_hidden, " (from the CRC)"),
                           h->carries_cack ? fmt::format(" cack ..{:03x}", h->reverse_cack) : "",
                           flag(h->retx, " retx"), flag(h->ack_requested, " ar"));
    }
    const Ack& h = packet.ack;
    return fmt::format("ACK pdc {}>{} cack {} psn {}{}{}{}", h.spdcid, h.dpdcid, h.cack_psn.raw,
                       (h.cack_psn + h.ack_psn_offset).raw, flag(h.retx, " retx"),
                       flag(h.request == AckRequest::clear, " clear"), flag(h.request == AckRequest::close, " close"));
}

std::string summarise_local(const Envelope& envelope, const LocalPacket& packet) {
    std::string text = local_delivery(packet) + std::string{flag(envelope.marked(), " CE")};
    for (const PackedRequest& message : packet.requests) {
        text += ", " + name<kOpcodes>(message.opcode);
        if (is_atomic(message.opcode)) {
            text += fmt::format(" {} {}", name<kAtomicOpcodes>(message.atomic().opcode()),
                                name<kDatatypes>(message.atomic().datatype()));
        }
        if (message.opcode != Opcode::no_op) text += fmt::format(" {} B at {:#x}", message.length, message.address);
    }
    for (const PackedResponse& message : packet.responses) {
        text +=
            fmt::format(", {} {}", name<kResponseOpcodes>(message.opcode()), name<kReturnCodes>(message.return_code()));
        if (!message.payload.empty()) text += fmt::format(" {} B", message.payload.size());
    }
    return text;
}

std::string summarise_packet(const Envelope& envelope, const Packet& packet) {
    std::string text = name<kPdsTypes>(pds_field::kType.read(packet.pds)) + delivery(packet);
    text += flag(envelope.marked(), " CE");
    if (envelope.trimmed()) text += envelope.trimmed_at_last_hop() ? ", trimmed at the last hop" : ", trimmed";
    if (packet.next_header != NextHeader::none) {
        text += ", ";
        text += is_ses_request(packet.next_header) ? request(packet) : response(packet);
    }
    if (!packet.payload.empty()) text += fmt::format(", {} B", packet.payload.size());
    return text + reflection(packet);
}

std::string summarise_cnp(const Envelope& envelope) {
    const CnpView cnp{envelope};
    return fmt::format("CNP qp {} psn {}", cnp.destination_qp(), cnp_field::kPsn.read(cnp.data()));
}

}  // namespace

std::string summarise(const Decoded& frame) {
    const Envelope& envelope = frame.envelope;
    std::string text = envelope.ufh == Ufh::none ? "" : envelope.ufh == Ufh::ufh16 ? "UFH_16 " : "UFH_32 ";
    if (envelope.is_cnp()) {
        text += summarise_cnp(envelope);
    } else if (const auto& part = frame.fragment) {
        text += fmt::format("FRAGMENT {} of {}, frame {} of {} B, for endpoint {}, {} B", part->index + 1,
                            part->count(), part->id, part->total, part->endpoint, part->length());
    } else {
        text += frame.local ? summarise_local(envelope, *frame.local) : summarise_packet(envelope, frame.packet);
    }
    return envelope.csig_size == 0 ? text : text + ", CSIG " + signal(read_csig(csig_tag_at(envelope)));
}

}  // namespace spindrift::apps
