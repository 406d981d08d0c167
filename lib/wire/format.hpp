#pragma once

#include <cstdint>

namespace spindrift::wire {

enum class Form : std::uint8_t { udp, ip_only, ufh32 };
enum class Protection : std::uint8_t { none, crc, tss, tss_without_source_id };

enum class CsigForm : std::uint8_t { off, compact, wide };
// At one hop: the bandwidth that is unused, the same as a share of the port's speed, the time that the packet spent
// there, and the time that its queue needs to drain. A received tag may name another.
enum class CsigSignal : std::uint8_t { bandwidth = 0, bandwidth_share = 1, delay = 2, queue = 3 };

// What every host and switch of a fabric must agree on, because no packet says it.
struct Format {
    Form form = Form::udp;
    Protection protection = Protection::crc;
    std::uint16_t udp_port = 4793;
    std::uint8_t ip_protocol = 253;  // Of the IP-only form, which has no assigned number.
    std::uint8_t trimmed_dscp = 9;
    std::uint8_t trimmed_last_hop_dscp = 13;
    // The tag on the data that we send. Any tag is accepted, so hosts may differ in these.
    CsigForm csig = CsigForm::off;
    CsigSignal csig_signal = CsigSignal::delay;

    bool secured() const { return protection >= Protection::tss; }

    friend bool operator==(const Format&, const Format&) = default;
};

inline constexpr std::uint16_t kDynamicPorts = 0xc000;

// The UDP source ports that an end can send from: all, unless each takes a socket of the kernel's.
struct SourcePorts {
    static constexpr std::uint16_t kEndpointsNamed = 64;

    // Ports for 256 entropies, in which bits 8 to 13 XOR bits 1 to 6 is the endpoint's number. A NIC can steer by that,
    // even under a key, and still spreads the packets of a sender that knows nothing of it. With bits 0 to 5, a switch
    // that XORs bytes would see one flow. An extension.
    static SourcePorts naming(std::uint16_t endpoint) {
        return {static_cast<std::uint16_t>(kDynamicPorts | endpoint % kEndpointsNamed << 8), 0xff, 0x7e};
    }

    std::uint16_t first = 0;
    std::uint16_t mask = 0xffff;
    std::uint16_t repeated = 0;  // the bits of an entropy that also flip the high byte

    std::uint16_t of(std::uint16_t entropy) const { return first | (entropy & mask); }
    std::uint16_t of_path(std::uint8_t entropy) const {
        return static_cast<std::uint16_t>(of(entropy) ^ (entropy & repeated) << 7);
    }
};

}  // namespace spindrift::wire
