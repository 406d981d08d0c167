#pragma once

#include <cstdint>

namespace spindrift::wire {

enum class Form : std::uint8_t { udp, ip_only };
enum class Protection : std::uint8_t { none, crc, tss, tss_without_source_id };

// What every host and switch of a fabric must agree on, because no packet says it.
struct Format {
    Form form = Form::udp;
    Protection protection = Protection::crc;
    std::uint16_t udp_port = 4793;
    std::uint8_t ip_protocol = 253;  // Of the IP-only form, which has no assigned number.
    std::uint8_t trimmed_dscp = 9;
    std::uint8_t trimmed_last_hop_dscp = 13;

    bool secured() const { return protection >= Protection::tss; }

    friend bool operator==(const Format&, const Format&) = default;
};

}  // namespace spindrift::wire
