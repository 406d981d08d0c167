// The codec against frames that an independent encoder made.
#include "tests/wire/vectors.hpp"
#include "tests/wire/unsent_headers.hpp"

#include <gtest/gtest.h>

#include <map>

#include "apps/decode/listing.hpp"
#include "wire/framer.hpp"

namespace spindrift::wire {
namespace {

using namespace spindrift::testing;
using FieldMap = std::map<std::string, std::uint64_t>;

FieldMap field_map(const Json& fields) {
    FieldMap map;
    for (const std::string& key : fields.keys()) map[key] = std::stoull(fields[key].dump());
    return map;
}

FieldMap field_map(const std::vector<ListedField>& fields) {
    FieldMap map;
    for (const ListedField& field : fields) EXPECT_TRUE(map.emplace(field.name, field.value).second) << field.name;
    return map;
}

Reject parse(Bytes frame, Envelope& envelope, Packet& packet) {
    Format format;
    if (parse_envelope(frame, format, envelope) == Reject::foreign) format.form = Form::ip_only;
    if (const Reject reason = parse_envelope(frame, format, envelope); reason != Reject::none) return reason;
    if (const Reject reason = verify(envelope, format); reason != Reject::none) return reason;
    return parse_packet(envelope, packet);
}

// A vector's value, as whatever type the header's member has.
struct Value {
    std::uint64_t bits;
    template <typename T>
    operator T() const {
        return static_cast<T>(bits);
    }
    operator Psn() const { return {static_cast<std::uint32_t>(bits)}; }
};

// Writes a vector's headers from its fields alone.
class Encoder {
public:
    Encoder(const FieldMap& fields, std::byte* at) : fields_{fields}, at_{at} {}

    std::byte* encode() {
        encode_pds();
        encode_ses();
        encode_extensions();
        return at_;
    }

private:
    bool has(const std::string& name) const { return fields_.contains(name); }
    Value get(const std::string& name) const { return {has(name) ? fields_.at(name) : 0}; }
    Value pds(const char* name) const { return get(std::string{"pds."} + name); }
    Value ses(const char* name) const { return get(std::string{"ses."} + name); }
    Value pds(const char* name, const char* other) const { return {pds(name).bits | pds(other).bits}; }
    Value ses_or_tokens(const char* name) const {
        if (has(std::string{"ses."} + name)) return ses(name);
        return {ses("restart_token_hi").bits << 32 | ses("restart_token_lo").bits};
    }
    template <typename Header>
    void put(const Header& header) {
        at_ = write(at_, header);
    }

    void encode_pds() {
        const PdsType type = pds("type");
        const NextHeader next = pds("next_hdr");
        if (has("pds.clear_psn_offset")) {
            put(Request{type, next, pds("retx"), pds("ar"), pds("syn"), pds("clear_psn_offset"), pds("psn"),
                        pds("spdcid"), pds("dpdcid"), pds("pdc_info"), pds("psn_offset")});
        } else if (has("pds.cack_psn")) {
            put(Ack{type, next, pds("m"), pds("retx"), pds("p"), pds("req"), pds("ack_psn_offset"), pds("probe_opaque"),
                    pds("cack_psn"), pds("spdcid"), pds("dpdcid")});
        } else if (has("pds.nack_code")) {
            put(Nack{type, pds("m"), pds("retx"), pds("nt"), pds("nack_code"), pds("vendor_code"),
                     pds("nack_psn", "pkt_id"), pds("spdcid"), pds("dpdcid"), pds("payload")});
        } else if (type == PdsType::control) {
            put(Control{pds("ctl_type"), pds("isrod"), pds("retx"), pds("ar"), pds("syn"), pds("probe_opaque"),
                        pds("psn"), pds("spdcid"), pds("dpdcid"), pds("pdc_info"), pds("psn_offset"), pds("payload")});
        } else if (type == PdsType::uud_request) {
            put(Uud{next});
        } else {
            put(Rudi{type, next, pds("m"), pds("retx"), pds("pkt_id")});
        }

        if (has("pds.ccc_id")) put(RequestCredit{pds("ccc_id"), pds("credit_target")});
        if (has("pds.mpr")) {
            put(Sack{pds("cc_type", "ccx_type"), pds("cc_flags"), pds("mpr"), pds("sack_psn_offset"),
                     pds("sack_bitmap")});
        }
        if (has("pds.service_time")) {
            put(NsccState{pds("service_time"), pds("restore_cwnd"), pds("rcv_cwnd_pend"), pds("rcvd_bytes"),
                          pds("ooo_count")});
        }
        if (has("pds.credit")) put(CreditState{pds("credit"), pds("ooo_count")});
        if (has("pds.cc_state")) {  // State of an unknown kind has no writer.
            store_word(at_, pds_field::kCcState(pds("cc_state")));
            at_ += NsccState::kSize;
        }
        if (has("pds.ccx_state_hi")) put(ExtendedState{pds("ccx_state_hi"), pds("ccx_state_lo")});
        if (has("pds.nccx_type")) put(NackState{pds("nccx_type"), pds("nccx_state_hi"), pds("nccx_state_lo")});
    }

    void encode_ses() {
        switch (static_cast<NextHeader>(pds("next_hdr").bits)) {
            case NextHeader::none: break;
            case NextHeader::request_standard:
                put(StandardRequest{ses("opcode"), ses("dc"), ses("ie"), ses("rel"), ses("hd"), ses("eom"), ses("som"),
                                    ses("message_id"), ses("ri_generation"), ses("job_id"), ses("pid_on_fep"),
                                    ses("resource_index"), ses_or_tokens("buffer_offset"), ses("initiator"),
                                    ses_or_tokens("match_bits"), ses("header_data"), ses("payload_length"),
                                    ses("message_offset"), ses("request_length")});
                break;
            case NextHeader::request_medium:
                put(MediumRequest{ses("opcode"), ses("dc"), ses("ie"), ses("rel"), ses("hd"), ses("request_length"),
                                  ses("ri_generation"), ses("job_id"), ses("pid_on_fep"), ses("resource_index"),
                                  ses("buffer_offset"), ses("header_data"), ses("initiator"), ses("match_bits")});
                break;
            case NextHeader::request_small:
                put(SmallRequest{ses("opcode"), ses("dc"), ses("ie"), ses("rel"), ses("request_length"),
                                 ses("ri_generation"), ses("job_id"), ses("pid_on_fep"), ses("resource_index"),
                                 ses("buffer_offset")});
                break;
            case NextHeader::response:
                put(Response{ses("list"), ses("opcode"), ses("return_code"), ses("message_id"), ses("ri_generation"),
                             ses("job_id"), ses("modified_length")});
                break;
            case NextHeader::response_data:
                put(DataResponse{ses("list"), ses("return_code"), ses("response_message_id"), ses("job_id"),
                                 ses("read_request_message_id"), ses("payload_length"), ses("modified_length"),
                                 ses("message_offset")});
                break;
            case NextHeader::response_data_small:
                put(SmallDataResponse{ses("list"), ses("return_code"), ses("payload_length"), ses("job_id"),
                                      ses("original_request_psn")});
        }
    }

    void encode_extensions() {
        if (has("ses.eager_length")) {
            put(Rendezvous{ses("eager_length"), ses("read_ri_generation"), ses("read_pid_on_fep"),
                           ses("read_resource_index"), ses("read_offset"), ses("read_memory_key")});
        }
        if (has("ses.atomic_opcode")) put(Atomic{ses("atomic_opcode"), ses("atomic_datatype"), ses("atomic_control")});
        if (has("ses.swap_lo")) put(CompareSwap{ses("compare_hi"), ses("compare_lo"), ses("swap_hi"), ses("swap_lo")});
    }

    const FieldMap& fields_;
    std::byte* at_;
};

// The same names, read through the accessors that the engine uses, or by their fields where it has none.
std::uint64_t through_view(const std::string& name, const Packet& p, std::uint64_t otherwise) {
    const auto distance = [](Psn a, Psn b) { return static_cast<std::uint64_t>(a - b); };
    const bool request = is_ses_request(p.next_header);
    const bool standard = p.next_header == NextHeader::request_standard;
    const bool data = p.next_header == NextHeader::response_data;
    const bool rudi = p.type == PdsType::rudi_request || p.type == PdsType::rudi_response;
    const bool nack = p.type == PdsType::nack || p.type == PdsType::nack_ccx;
    // clang-format off
#define READS(field, expression) if (name == field) return static_cast<std::uint64_t>(expression)
    READS("pds.retx", rudi ? p.rudi().retx() : p.connected().retx());
    READS("pds.m", rudi ? p.rudi().marked() : nack ? p.nack().marked() : p.ack().marked());
    READS("pds.spdcid", p.connected().spdcid());
    READS("pds.dpdcid", p.connected().dpdcid());
    READS("pds.ar", p.sequenced().ack_requested());
    READS("pds.syn", p.sequenced().syn());
    READS("pds.psn", p.sequenced().psn().raw);
    READS("pds.psn_offset", distance(p.sequenced().psn(), p.sequenced().start_psn()));
    READS("pds.clear_psn_offset", distance(p.request().clear_psn(), p.request().psn()));
    READS("pds.ccc_id", p.request_credit().ccc_id());
    READS("pds.credit_target", p.request_credit().credit_target());
    READS("pds.ctl_type", p.control().control_type());
    READS("pds.isrod", p.control().is_rod());
    READS("pds.probe_opaque", p.type == PdsType::control ? p.control().probe_opaque() : p.ack().probe_opaque());
    READS("pds.payload", nack ? p.nack().payload() : p.control().payload());
    READS("pds.ack_psn_offset", distance(p.ack().ack_psn(), p.ack().cack_psn()));
    READS("pds.req", p.ack().request());
    READS("pds.mpr", p.sack().mpr());
    READS("pds.ccx_type", p.sack().ccx_type());
    READS("pds.sack_psn_offset", distance(p.sack().sack_psn(p.ack().cack_psn()), p.ack().cack_psn()));
    READS("pds.sack_bitmap", p.sack().bitmap());
    READS("pds.service_time", p.cc_state().service_time());
    READS("pds.restore_cwnd", pds_field::kRestoreCwnd.read(p.cc_state().data()));
    READS("pds.rcv_cwnd_pend", p.cc_state().window_penalty());
    READS("pds.rcvd_bytes", pds_field::kReceivedBytes.read(p.cc_state().data()));
    READS("pds.credit", p.cc_state().credit());
    READS("pds.ooo_count", pds_field::kOutOfOrderCount.read(p.cc_state().data()));
    READS("pds.ccx_state_hi", pds_field::kCcxStateHigh.read(p.extended_state().data()));
    READS("pds.ccx_state_lo", p.extended_state().low());
    READS("pds.nack_code", p.nack().code());
    READS("pds.nack_psn", p.nack().psn().raw);
    READS("pds.pkt_id", nack ? p.nack().psn().raw : p.rudi().packet_id());
    READS("ses.dc", p.ses_request().delivery_complete());
    READS("ses.ie", p.ses_request().initiator_error());
    READS("ses.rel", ses_field::kRelative.read(p.ses));
    READS("ses.eom", p.ses_request().end_of_message());
    READS("ses.job_id", request ? p.ses_request().job_id() : p.ses_response().job_id());
    READS("ses.ri_generation", ses_field::kGeneration.read(p.ses));
    READS("ses.pid_on_fep", p.ses_request().pid_on_fep());
    READS("ses.resource_index", p.ses_request().resource_index());
    READS("ses.buffer_offset", p.ses_request().buffer_offset());
    READS("ses.initiator", p.standard_request().initiator());
    READS("ses.match_bits", p.standard_request().match_bits());
    READS("ses.message_id", request ? p.standard_request().message_id() : p.response().message_id());
    READS("ses.header_data", standard ? p.standard_request().header_data() : p.medium_request().header_data());
    READS("ses.request_length", standard ? p.standard_request().request_length()
        : p.next_header == NextHeader::request_small ? p.small_request().request_length()
        : p.medium_request().request_length());
    READS("ses.message_offset", standard ? p.standard_request().message_offset() : p.data_response().message_offset());
    READS("ses.payload_length", standard ? p.standard_request().payload_length()
        : data ? p.data_response().payload_length() : p.small_data_response().payload_length());
    READS("ses.eager_length", ses_field::kEagerLength.read(p.extension));
    READS("ses.read_ri_generation", ses_field::kReadGeneration.read(p.extension));
    READS("ses.read_pid_on_fep", ses_field::kReadPidOnFep.read(p.extension));
    READS("ses.read_resource_index", ses_field::kReadResourceIndex.read(p.extension));
    READS("ses.read_offset", p.rendezvous().offset());
    READS("ses.read_memory_key", p.rendezvous().key());
    READS("ses.atomic_datatype", p.atomic().datatype());
    READS("ses.compare_hi", ses_field::kCompareHigh.read(p.compare_swap().data()));
    READS("ses.compare_lo", p.compare_swap().compare());
    READS("ses.swap_hi", ses_field::kSwapHigh.read(p.compare_swap().data()));
    READS("ses.swap_lo", p.compare_swap().swap());
    READS("ses.list", p.ses_response().list());
    READS("ses.return_code", p.ses_response().return_code());
    READS("ses.modified_length", data ? p.data_response().modified_length() : p.response().modified_length());
    READS("ses.response_message_id", ses_field::kResponseMessageId.read(p.ses));
    READS("ses.read_request_message_id", p.data_response().request_message_id());
    READS("ses.original_request_psn", ses_field::kOriginalRequestPsn.read(p.ses).raw);
#undef READS
    // clang-format on
    return otherwise;
}

TEST(Vectors, EveryFrameDecodesToExactlyItsFields) {
    ASSERT_EQ(frame_vectors().size(), 150U);
    for (const Json& vector : frame_vectors()) {
        SCOPED_TRACE(vector["name"].text());
        const Frame frame = from_hex(vector["hex"].text());
        const FieldMap expected = field_map(vector["fields"]);
        Envelope envelope;
        Packet packet;
        ASSERT_EQ(parse(frame, envelope, packet), Reject::none);
        EXPECT_EQ(field_map(list_fields(envelope, packet)), expected);
        EXPECT_EQ(packet.payload.data(), frame.data() + vector["payload_at"].count());
        EXPECT_EQ(packet.payload.size(), vector["payload_len"].count());
        for (const auto& [name, value] : expected) EXPECT_EQ(through_view(name, packet, value), value) << name;
    }
}

TEST(Vectors, EveryFrameEncodesBackToItsBytes) {
    for (const Json& vector : frame_vectors()) {
        SCOPED_TRACE(vector["name"].text());
        const Frame expected = from_hex(vector["hex"].text());
        const FieldMap fields = field_map(vector["fields"]);
        IpView ip;
        ASSERT_EQ(parse_ip(expected, ip), Reject::none);
        Route route{.source = ip.source(), .destination = ip.destination()};
        std::copy_n(&expected[0], 6, route.destination_mac.begin());
        std::copy_n(&expected[6], 6, route.source_mac.begin());
        if (vlan_of(expected)) route.vlan = load_be<std::uint16_t>(&expected[kEthernetSize]);
        const bool udp = fields.contains("udp.src_port");
        const Framer framer{route, {.form = udp ? Form::udp : Form::ip_only}};

        Frame frame(expected.size(), std::byte{0xa5});
        std::byte* const end = Encoder{fields, framer.body(frame.data())}.encode();
        const Bytes payload = Bytes{expected}.subspan(vector["payload_at"].count(), vector["payload_len"].count());
        const Stamp stamp{Value{fields.at(udp ? "udp.src_port" : "pds.entropy")}, Value{fields.at("ip.dscp")},
                          Value{fields.at("ip.ecn")}};
        EXPECT_EQ(framer.finish(frame.data(), end, payload, stamp), expected.size());
        EXPECT_EQ(frame, expected);
    }
}

TEST(Vectors, CrcLinesHold) {
    const std::vector<Json> lines = read_vectors("crc.jsonl");
    ASSERT_EQ(lines.size(), 16U);
    for (const Json& line : lines) {
        SCOPED_TRACE(line["name"].text());
        if (line["kind"].text() == "crc32c") {
            EXPECT_EQ(crc32c(from_hex(line["input"].text())),
                      load_be<std::uint32_t>(from_hex(line["trailer"].text()).data()));
            continue;
        }
        const Frame frame = from_hex(line["hex"].text());
        const std::string expect = line["expect"].text();
        Envelope envelope;
        Packet packet;
        ASSERT_EQ(parse(frame, envelope, packet), expect == "reject" ? Reject::bad_crc : Reject::none);
        ASSERT_EQ(envelope.trimmed(), expect == "trimmed");
        if (!envelope.trimmed()) continue;
        FieldMap listed = field_map(list_fields(envelope, packet));
        std::erase_if(listed, [](const auto& field) {
            return field.first.starts_with("ip.") || field.first.starts_with("udp.");
        });
        EXPECT_EQ(listed, field_map(line["fields"]));
    }
}

}  // namespace
}  // namespace spindrift::wire
