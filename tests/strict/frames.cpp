#include "frames.hpp"

#include <map>

namespace strict {
namespace {

// Each layout is written once, as a row of widths in bits, and walked by one of these two.
struct Writer {
    Bytes bytes;
    size_t bit = 0;

    template <typename T>
    void operator()(const T& field, int width) {
        for (int i = width - 1; i >= 0; --i, ++bit) {
            if (bit % 8 == 0) bytes.push_back(0);
            bytes.back() |= static_cast<uint8_t>((static_cast<uint64_t>(field) >> i & 1) << (7 - bit % 8));
        }
    }
    void skip(int width) {
        for (int i = 0; i < width; ++i) (*this)(0, 1);
    }
};

struct Reader {
    View bytes;
    size_t bit = 0;

    template <typename T>
    void operator()(T& field, int width) {
        uint64_t value = 0;
        for (int i = 0; i < width; ++i, ++bit) {
            value = value << 1 | (bit / 8 < bytes.size() ? bytes[bit / 8] >> (7 - bit % 8) & 1 : 0);
        }
        field = static_cast<T>(value);
    }
    void skip(int width) { bit += width; }
};

void walk_ids(auto& io, auto& h) {
    io(h.psn, 32), io(h.spdcid, 16);
    if (h.syn) {
        io.skip(4), io(h.psn_offset, 12);
    } else {
        io(h.dpdcid, 16);
    }
}

bool walk_pds(auto& io, auto& h) {
    io(h.type, 5);
    h.type == Type::control ? io(h.control, 4) : io(h.next, 4);
    switch (h.type) {
        case Type::rud_request:
        case Type::rod_request:
        case Type::control:
            io.skip(2), io(h.retx, 1), io(h.ar, 1), io(h.syn, 1), io.skip(2), io(h.offset, 16), walk_ids(io, h);
            if (h.type == Type::control) io(h.payload, 32);
            return true;
        case Type::ack:
        case Type::ack_cc:
        case Type::ack_ccx:
            io(h.has_expected_psn, 1), io(h.marked, 1), io(h.retx, 1), io(h.probe, 1), io(h.req, 2), io.skip(1);
            io(h.offset, 16), walk_ids(io, h);
            if (h.type != Type::ack) {
                io.skip(16), io(h.sack_offset, 16), io(h.sack, 64), io.skip(h.type == Type::ack_cc ? 64 : 128);
            }
            if (h.has_expected_psn) io(h.payload, 32);
            return true;
        case Type::nack:
            io.skip(1), io(h.marked, 1), io(h.retx, 1), io(h.for_rudi, 1), io.skip(3), io(h.nack, 8), io.skip(8);
            walk_ids(io, h), io(h.payload, 32);
            return true;
        case Type::rudi_request:
        case Type::rudi_response: io.skip(1), io(h.marked, 1), io(h.retx, 1), io.skip(20), io(h.psn, 32); return true;
        case Type::uud_request: io.skip(23); return true;
        default: return false;
    }
}

void walk_request(auto& io, auto& h) {
    io.skip(2), io(h.opcode, 6), io(h.version, 2);
    io(h.dc, 1), io(h.ie, 1), io(h.rel, 1), io(h.hd, 1), io(h.eom, 1), io(h.som, 1);
    io(h.message_id, 16), io(h.generation, 8), io(h.job, 24);
    io.skip(4), io(h.pid_on_fep, 12), io.skip(4), io(h.index, 12);
    io(h.buffer_offset, 64), io(h.initiator, 32), io(h.match_bits, 64);
    if (h.som) {
        io(h.header_data, 64);
    } else {
        io.skip(18), io(h.payload_length, 14), io(h.message_offset, 32);
    }
    io(h.length, 32);
    if (h.opcode == Opcode::sync_write || h.opcode == Opcode::sync_atomic) io(h.group, 16), io(h.group_count, 16);
    if (h.opcode == Opcode::atomic || h.opcode == Opcode::fetching_atomic || h.opcode == Opcode::sync_atomic) {
        io(h.atomic_opcode, 8), io(h.atomic_type, 8), io(h.atomic_control, 8), io.skip(8);
    }
}

void walk_response(auto& io, auto& h, bool with_data) {
    io(h.list, 2), io(h.opcode, 6), io(h.version, 2), io(h.code, 6), io(h.message_id, 16);
    with_data ? io.skip(8) : io(h.generation, 8);
    io(h.job, 24);
    if (with_data) io(h.read_message_id, 16), io.skip(2), io(h.payload_length, 14);
    io(h.length, 32);
    if (with_data) io(h.message_offset, 32);
}

std::string walk(auto& io, auto& packet) {
    if (!walk_pds(io, packet.pds)) return "unknown PDS type " + std::to_string(static_cast<int>(packet.pds.type));
    switch (packet.pds.next) {
        case Next::none: return {};
        case Next::request: walk_request(io, packet.request); return {};
        case Next::response: walk_response(io, packet.response, false); return {};
        case Next::response_data: walk_response(io, packet.response, true); return {};
    }
    return "unknown next header " + std::to_string(static_cast<int>(packet.pds.next));
}

template <typename T>
std::string look_up(const std::map<T, const char*>& names, T code) {
    return names.contains(code) ? names.at(code) : "code " + std::to_string(static_cast<int>(code));
}

}  // namespace

std::string name(Nack code) {
    static const std::map<Nack, const char*> names = {{Nack::no_pdc_avail, "NO_PDC_AVAIL"},
                                                      {Nack::psn_oor_window, "PSN_OOR_WINDOW"},
                                                      {Nack::rod_ooo, "ROD_OOO"},
                                                      {Nack::pdc_hdr_mismatch, "PDC_HDR_MISMATCH"},
                                                      {Nack::inv_dpdcid, "INV_DPDCID"},
                                                      {Nack::closing_in_err, "CLOSING_IN_ERR"},
                                                      {Nack::pkt_not_rcvd, "PKT_NOT_RCVD"},
                                                      {Nack::pdc_mode_mismatch, "PDC_MODE_MISMATCH"},
                                                      {Nack::invalid_syn, "INVALID_SYN"},
                                                      {Nack::new_start_psn, "NEW_START_PSN"},
                                                      {Nack::rcvd_ses_procg, "RCVD_SES_PROCG"},
                                                      {Nack::unexp_event, "UNEXP_EVENT"}};
    return look_up(names, code);
}

std::string name(Code code) {
    static const std::map<Code, const char*> names = {{Code::ok, "OK"},
                                                      {Code::bad_generation, "BAD_GENERATION"},
                                                      {Code::disabled_gen, "DISABLED_GEN"},
                                                      {Code::no_match, "NO_MATCH"},
                                                      {Code::unsupported_op, "UNSUPPORTED_OP"},
                                                      {Code::unsupported_size, "UNSUPPORTED_SIZE"},
                                                      {Code::perm_violation, "PERM_VIOLATION"},
                                                      {Code::op_violation, "OP_VIOLATION"},
                                                      {Code::bad_job_id, "BAD_JOB_ID"},
                                                      {Code::bad_mkey, "BAD_MKEY"},
                                                      {Code::bad_addr, "BAD_ADDR"},
                                                      {Code::cancelled, "CANCELLED"},
                                                      {Code::undeliverable, "UNDELIVERABLE"},
                                                      {Code::initiator_error, "INITIATOR_ERROR"}};
    return look_up(names, code);
}

Bytes encode(const Packet& packet) {
    Writer writer;
    walk(writer, packet);
    writer.bytes.insert(writer.bytes.end(), packet.payload.begin(), packet.payload.end());
    return writer.bytes;
}

std::string decode(View bytes, Packet& packet) {
    Reader reader{bytes};
    if (std::string fault = walk(reader, packet); !fault.empty()) return fault;
    if (reader.bit > bytes.size() * 8) return "a header is cut short";
    const View payload = bytes.subspan(reader.bit / 8);
    packet.payload.assign(payload.begin(), payload.end());
    return {};
}

uint32_t crc32c(View bytes) {
    static const std::array<uint32_t, 256> table = [] {
        std::array<uint32_t, 256> remainders{};
        for (uint32_t byte = 0; byte < 256; ++byte) {
            uint32_t& remainder = remainders[byte] = byte;
            for (int i = 0; i < 8; ++i) remainder = remainder >> 1 ^ (remainder & 1 ? 0x82F63B78 : 0);
        }
        return remainders;
    }();
    uint32_t crc = ~0U;
    for (const uint8_t byte : bytes) crc = crc >> 8 ^ table[(crc ^ byte) & 0xFF];
    return ~crc;
}

uint64_t load(View bytes, size_t at, size_t size) {
    uint64_t value = 0;
    for (const uint8_t byte : bytes.subspan(at, size)) value = value << 8 | byte;
    return value;
}

void append(Bytes& bytes, uint64_t value, size_t size) {
    for (size_t i = size; i > 0; --i) bytes.push_back(static_cast<uint8_t>(value >> 8 * (i - 1)));
}

}  // namespace strict
