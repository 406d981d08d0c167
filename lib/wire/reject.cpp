#include "wire/reject.hpp"

namespace spindrift::wire {

std::string_view describe(Reject reason) {
    switch (reason) {
        case Reject::none: return "accepted";
        case Reject::foreign: return "not UET";
        case Reject::fragment_or_options: return "an IP fragment, or IP options";
        case Reject::truncated: return "shorter than its headers claim";
        case Reject::bad_ip_header: return "invalid IP header";
        case Reject::bad_ip_checksum: return "wrong IPv4 header checksum";
        case Reject::bad_udp_length: return "wrong UDP length";
        case Reject::bad_crc: return "wrong CRC";
        case Reject::unknown_pds_type: return "unknown pds.type";
        case Reject::unknown_control_type: return "unknown pds.ctl_type";
        case Reject::bad_next_header: return "pds.next_hdr is not valid for this pds.type";
        case Reject::encrypted: return "encrypted with TSS";
        case Reject::cleartext: return "not encrypted";
        case Reject::unknown_key: return "encrypted for another secure domain, or with a retired key";
        case Reject::bad_tag: return "wrong TSS tag: altered, or encrypted with another key";
        case Reject::too_long: return "longer than any UET packet";
    }
    return {};
}

std::uint64_t Counters::*counter_of(Reject reason) {
    switch (reason) {
        case Reject::foreign:
        case Reject::fragment_or_options: return &Counters::drop_foreign;
        case Reject::truncated: return &Counters::drop_truncated;
        case Reject::bad_crc: return &Counters::drop_crc;
        case Reject::encrypted: return &Counters::drop_encrypted;
        case Reject::cleartext: return &Counters::drop_cleartext;
        case Reject::unknown_key: return &Counters::drop_unknown_key;
        case Reject::bad_tag: return &Counters::drop_bad_tag;
        default: return &Counters::drop_malformed;
    }
}

}  // namespace spindrift::wire
