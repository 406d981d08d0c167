#pragma once

#include "wire/codes.hpp"
#include "wire/field.hpp"

// The headers of the packet delivery sublayer. Each has a struct, which write() stores and returns the position after,
// and a view. A header that continues another is written right after it.
namespace spindrift::wire {

namespace pds_field {
inline constexpr Field<PdsType, 0, 0, 5> kType{"pds.type"};
inline constexpr Field<NextHeader, 0, 5, 4> kNextHeader{"pds.next_hdr"};
inline constexpr Field<ControlType, 0, 5, 4> kControlType{"pds.ctl_type"};
inline constexpr Field<bool, 1, 2> kMarked{"pds.m"};
inline constexpr Field<bool, 1, 2> kIsRod{"pds.isrod"};
inline constexpr Field<bool, 1, 3> kRetx{"pds.retx"};
inline constexpr Field<bool, 1, 4> kAckRequested{"pds.ar"};
inline constexpr Field<bool, 1, 4> kProbe{"pds.p"};
inline constexpr Field<bool, 1, 4> kNackOfRudi{"pds.nt"};
inline constexpr Field<bool, 1, 5> kSyn{"pds.syn"};
inline constexpr Field<AckRequest, 1, 5, 2> kAckRequest{"pds.req"};
inline constexpr Field<std::int16_t, 2> kClearPsnOffset{"pds.clear_psn_offset"};
inline constexpr Field<std::int16_t, 2> kAckPsnOffset{"pds.ack_psn_offset"};
inline constexpr Field<std::uint16_t, 2> kProbeOpaque{"pds.probe_opaque"};
inline constexpr Field<NackCode, 2> kNackCode{"pds.nack_code"};
inline constexpr Field<std::uint8_t, 3> kVendorCode{"pds.vendor_code"};
inline constexpr Field<Psn, 4> kPsn{"pds.psn"};
inline constexpr Field<Psn, 4> kCackPsn{"pds.cack_psn"};
inline constexpr Field<Psn, 4> kNackPsn{"pds.nack_psn"};
inline constexpr Field<std::uint32_t, 4> kPacketId{"pds.pkt_id"};
inline constexpr Field<bool, 3, 7> kConnectionlessExtended{};  // in a RUDI or UUD request: see opening.hpp
inline constexpr Field<std::uint16_t, 8> kSpdcid{"pds.spdcid"};
inline constexpr Field<std::uint16_t, 10> kDpdcid{"pds.dpdcid"};
inline constexpr Field<std::uint8_t, 10, 0, 4> kPdcInfo{"pds.pdc_info"};
inline constexpr Field<std::uint16_t, 10, 4, 12> kPsnOffset{"pds.psn_offset"};
inline constexpr Field<std::uint32_t, 12> kPayload{"pds.payload"};

// Headers that continue another count from their own start.
inline constexpr Field<std::uint8_t, 0> kCccId{"pds.ccc_id"};
inline constexpr Field<std::uint32_t, 1, 0, 24> kCreditTarget{"pds.credit_target"};

inline constexpr Field<CcType, 0, 0, 4> kCcType{"pds.cc_type"};
inline constexpr Field<std::uint8_t, 0, 0, 4> kCcxType{"pds.ccx_type"};
inline constexpr Field<std::uint8_t, 0, 4, 4> kCcFlags{"pds.cc_flags"};
inline constexpr Field<std::uint8_t, 1> kMpr{"pds.mpr"};
inline constexpr Field<std::int16_t, 2> kSackPsnOffset{"pds.sack_psn_offset"};
inline constexpr Field<std::uint64_t, 4> kSackBitmap{"pds.sack_bitmap"};

inline constexpr Field<std::uint16_t, 0> kServiceTime{"pds.service_time"};
inline constexpr Field<bool, 2> kRestoreCwnd{"pds.restore_cwnd"};
inline constexpr Field<std::uint8_t, 2, 1, 7> kWindowPenalty{"pds.rcv_cwnd_pend"};
inline constexpr Field<std::uint32_t, 3, 0, 24> kReceivedBytes{"pds.rcvd_bytes"};
inline constexpr Field<std::uint16_t, 6> kOutOfOrderCount{"pds.ooo_count"};
inline constexpr Field<std::uint64_t, 0> kCcState{"pds.cc_state"};
inline constexpr Field<std::uint32_t, 0, 0, 24> kCredit{"pds.credit"};

inline constexpr Field<std::uint64_t, 0> kCcxStateHigh{"pds.ccx_state_hi"};
inline constexpr Field<std::uint64_t, 8> kCcxStateLow{"pds.ccx_state_lo"};

inline constexpr Field<std::uint8_t, 0, 0, 4> kNccxType{"pds.nccx_type"};
inline constexpr Field<std::uint64_t, 0, 4, 60> kNccxStateHigh{"pds.nccx_state_hi"};
inline constexpr Field<std::uint64_t, 8> kNccxStateLow{"pds.nccx_state_lo"};
}  // namespace pds_field

inline constexpr std::size_t kUudSize = 4;  // the shortest PDS header
inline constexpr std::uint16_t kOutOfOrderNotCounted = 0xffff;
inline constexpr std::uint32_t kPacketsPerMpr = 128;

// RUD and ROD requests. The two _cc types continue with RequestCredit.
struct Request {
    static constexpr std::size_t kSize = 12;
    PdsType type = PdsType::rud_request;
    NextHeader next_header = NextHeader::request_standard;
    bool retx = false;
    bool ack_requested = false;
    bool syn = false;
    std::int16_t clear_psn_offset = -1;
    Psn psn{};
    std::uint16_t spdcid = 0;
    std::uint16_t dpdcid = 0;      // without syn
    std::uint8_t pdc_info = 0;     // with syn
    std::uint16_t psn_offset = 0;  // with syn
};

struct RequestCredit {
    static constexpr std::size_t kSize = 4;
    std::uint8_t ccc_id = 0;
    std::uint32_t credit_target = 0;
};

struct Control {
    static constexpr std::size_t kSize = 16;
    ControlType control_type = ControlType::noop;
    bool is_rod = false;
    bool retx = false;
    bool ack_requested = false;
    bool syn = false;
    std::uint16_t probe_opaque = 0;
    Psn psn{};
    std::uint16_t spdcid = 0;
    std::uint16_t dpdcid = 0;      // without syn
    std::uint8_t pdc_info = 0;     // with syn
    std::uint16_t psn_offset = 0;  // with syn
    std::uint32_t payload = 0;
};

// ack_cc continues with Sack, then the state of NSCC or of credit; ack_ccx with Sack, then an extended state.
struct Ack {
    static constexpr std::size_t kSize = 12;
    PdsType type = PdsType::ack_cc;
    NextHeader next_header = NextHeader::none;
    bool marked = false;
    bool retx = false;
    bool probe = false;
    AckRequest request = AckRequest::none;
    std::int16_t ack_psn_offset = 0;  // without probe
    std::uint16_t probe_opaque = 0;   // with probe
    Psn cack_psn{};                   // the last PSN covered
    std::uint16_t spdcid = 0;
    std::uint16_t dpdcid = 0;
};

struct Sack {
    static constexpr std::size_t kSize = 12;
    CcType cc_type = CcType::nscc;  // in an ack_ccx, the ccx_type
    std::uint8_t cc_flags = 0;
    std::uint8_t mpr = 0;
    std::int16_t sack_psn_offset = 0;
    std::uint64_t bitmap = 0;  // bit i stands for SACK_PSN + i
};

struct NsccState {
    static constexpr std::size_t kSize = 8;
    std::uint16_t service_time = 0;  // in units of 128 ns
    bool restore_cwnd = false;
    std::uint8_t window_penalty = 0;
    std::uint32_t received_bytes = 0;  // in units of 256 bytes, modulo 2^24
    std::uint16_t out_of_order_count = kOutOfOrderNotCounted;
};

// nack_ccx continues with NackState.
struct Nack {
    static constexpr std::size_t kSize = 16;
    PdsType type = PdsType::nack;
    bool marked = false;
    bool retx = false;
    bool of_rudi = false;
    NackCode code = NackCode::trimmed;
    std::uint8_t vendor_code = 0;
    Psn psn{};  // with of_rudi, the packet id
    std::uint16_t spdcid = 0;
    std::uint16_t dpdcid = 0;
    std::uint32_t payload = 0;
};

struct NackState {
    static constexpr std::size_t kSize = 16;
    std::uint8_t type = 0;
    std::uint64_t high = 0;
    std::uint64_t low = 0;
};

// RUDI requests and responses. A UUD header is the first half.
struct Connectionless {
    PdsType type = PdsType::rudi_request;
    NextHeader next_header = NextHeader::request_standard;
    bool marked = false;
    bool retx = false;
    bool extended = false;
    std::uint32_t packet_id = 0;
};

inline std::byte* write(std::byte* at, const Connectionless& h) {
    using namespace pds_field;
    store_word(at, kType(h.type), kNextHeader(h.next_header), kMarked(h.marked), kRetx(h.retx),
               kConnectionlessExtended(h.extended));
    if (h.type == PdsType::uud_request) return at + kUudSize;
    store_word(at, kPacketId(h.packet_id));
    return at + kUudSize + sizeof h.packet_id;
}

// Until the peer's id is known, its place holds the distance from the connection's first PSN.
template <typename Header>
void write_pdc_ids(std::byte* at, const Header& h) {
    using namespace pds_field;
    if (h.syn) {
        store_word(at, kSpdcid(h.spdcid), kPdcInfo(h.pdc_info), kPsnOffset(h.psn_offset));
    } else {
        store_word(at, kSpdcid(h.spdcid), kDpdcid(h.dpdcid));
    }
}

[[gnu::always_inline]] inline std::byte* write(std::byte* at, const Request& h) {
    using namespace pds_field;
    store_word(at, kType(h.type), kNextHeader(h.next_header), kRetx(h.retx), kAckRequested(h.ack_requested),
               kSyn(h.syn), kClearPsnOffset(h.clear_psn_offset), kPsn(h.psn));
    write_pdc_ids(at, h);
    return at + Request::kSize;
}

inline std::byte* write(std::byte* at, const RequestCredit& h) {
    store_word(at, pds_field::kCccId(h.ccc_id), pds_field::kCreditTarget(h.credit_target));
    return at + RequestCredit::kSize;
}

inline std::byte* write(std::byte* at, const Control& h) {
    using namespace pds_field;
    store_word(at, kType(PdsType::control), kControlType(h.control_type), kIsRod(h.is_rod), kRetx(h.retx),
               kAckRequested(h.ack_requested), kSyn(h.syn), kProbeOpaque(h.probe_opaque), kPsn(h.psn));
    write_pdc_ids(at, h);
    store_word(at, kPayload(h.payload));
    return at + Control::kSize;
}

[[gnu::always_inline]] inline std::byte* write(std::byte* at, const Ack& h) {
    using namespace pds_field;
    store_word(at, kType(h.type), kNextHeader(h.next_header), kMarked(h.marked), kRetx(h.retx), kProbe(h.probe),
               kAckRequest(h.request), h.probe ? kProbeOpaque(h.probe_opaque) : kAckPsnOffset(h.ack_psn_offset),
               kCackPsn(h.cack_psn));
    store_word(at, kSpdcid(h.spdcid), kDpdcid(h.dpdcid));
    return at + Ack::kSize;
}

inline std::byte* write(std::byte* at, const Sack& h) {
    using namespace pds_field;
    store_word(at, kCcType(h.cc_type), kCcFlags(h.cc_flags), kMpr(h.mpr), kSackPsnOffset(h.sack_psn_offset));
    store_word(at, kSackBitmap(h.bitmap));
    return at + Sack::kSize;
}

inline std::byte* write(std::byte* at, const NsccState& h) {
    using namespace pds_field;
    store_word(at, kServiceTime(h.service_time), kRestoreCwnd(h.restore_cwnd), kWindowPenalty(h.window_penalty),
               kReceivedBytes(h.received_bytes), kOutOfOrderCount(h.out_of_order_count));
    return at + NsccState::kSize;
}

inline std::byte* write(std::byte* at, const Nack& h) {
    using namespace pds_field;
    store_word(at, kType(h.type), kMarked(h.marked), kRetx(h.retx), kNackOfRudi(h.of_rudi), kNackCode(h.code),
               kVendorCode(h.vendor_code), kNackPsn(h.psn));
    store_word(at, kSpdcid(h.spdcid), kDpdcid(h.dpdcid), kPayload(h.payload));
    return at + Nack::kSize;
}

inline std::byte* write(std::byte* at, const NackState& h) {
    store_word(at, pds_field::kNccxType(h.type), pds_field::kNccxStateHigh(h.high));
    store_word(at, pds_field::kNccxStateLow(h.low));
    return at + NackState::kSize;
}

// What requests, control packets, ACKs and NACKs share. With syn, dpdcid() means nothing.
struct ConnectedView : View {
    bool retx() const { return get(pds_field::kRetx); }
    std::uint16_t spdcid() const { return get(pds_field::kSpdcid); }
    std::uint16_t dpdcid() const { return get(pds_field::kDpdcid); }
};

// What requests and control packets share.
struct SequencedView : ConnectedView {
    bool ack_requested() const { return get(pds_field::kAckRequested); }
    bool syn() const { return get(pds_field::kSyn); }
    Psn psn() const { return get(pds_field::kPsn); }
    Psn start_psn() const { return psn() - get(pds_field::kPsnOffset); }  // with syn
};

struct RequestView : SequencedView {
    Psn clear_psn() const { return psn() + get(pds_field::kClearPsnOffset); }
};

struct RequestCreditView : View {
    std::uint8_t ccc_id() const { return get(pds_field::kCccId); }
    std::uint32_t credit_target() const { return get(pds_field::kCreditTarget); }
};

struct ControlView : SequencedView {
    ControlType control_type() const { return get(pds_field::kControlType); }
    bool is_rod() const { return get(pds_field::kIsRod); }
    std::uint16_t probe_opaque() const { return get(pds_field::kProbeOpaque); }
    std::uint32_t payload() const { return get(pds_field::kPayload); }
};

struct AckView : ConnectedView {
    bool marked() const { return get(pds_field::kMarked); }
    bool probe() const { return get(pds_field::kProbe); }
    AckRequest request() const { return get(pds_field::kAckRequest); }
    Psn cack_psn() const { return get(pds_field::kCackPsn); }
    Psn ack_psn() const { return cack_psn() + get(pds_field::kAckPsnOffset); }   // without probe
    std::uint16_t probe_opaque() const { return get(pds_field::kProbeOpaque); }  // with probe

    // All of an ACK that has no continuation and answers no probe.
    Ack plain() const {
        return {.type = PdsType::ack,
                .next_header = get(pds_field::kNextHeader),
                .marked = marked(),
                .retx = retx(),
                .request = request(),
                .ack_psn_offset = get(pds_field::kAckPsnOffset),
                .cack_psn = cack_psn(),
                .spdcid = spdcid(),
                .dpdcid = dpdcid()};
    }
};

struct SackView : View {
    CcType cc_type() const { return get(pds_field::kCcType); }          // ack_cc
    std::uint8_t ccx_type() const { return get(pds_field::kCcxType); }  // ack_ccx
    std::uint8_t cc_flags() const { return get(pds_field::kCcFlags); }
    std::uint8_t mpr() const { return get(pds_field::kMpr); }
    Psn sack_psn(Psn cack_psn) const { return cack_psn + get(pds_field::kSackPsnOffset); }
    std::uint64_t bitmap() const { return get(pds_field::kSackBitmap); }
};

// The state of an ack_cc. SackView::cc_type() says which fields hold.
struct CcStateView : View {
    std::uint16_t service_time() const { return get(pds_field::kServiceTime); }
    std::uint8_t window_penalty() const { return get(pds_field::kWindowPenalty); }
    std::uint32_t credit() const { return get(pds_field::kCredit); }
};

struct ExtendedStateView : View {
    static constexpr std::size_t kSize = 16;
    std::uint64_t low() const { return get(pds_field::kCcxStateLow); }
};

struct NackView : ConnectedView {
    bool marked() const { return get(pds_field::kMarked); }
    bool of_rudi() const { return get(pds_field::kNackOfRudi); }
    NackCode code() const { return get(pds_field::kNackCode); }
    std::uint8_t vendor_code() const { return get(pds_field::kVendorCode); }
    Psn psn() const { return get(pds_field::kNackPsn); }
    std::uint32_t payload() const { return get(pds_field::kPayload); }
};

struct RudiView : View {
    static constexpr std::size_t kSize = 8;
    bool marked() const { return get(pds_field::kMarked); }
    bool retx() const { return get(pds_field::kRetx); }
    std::uint32_t packet_id() const { return get(pds_field::kPacketId); }
};

}  // namespace spindrift::wire
