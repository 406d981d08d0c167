#pragma once

#include <array>
#include <optional>

#include "engine/config.hpp"
#include "fabric/egress.hpp"
#include "wire/envelope.hpp"
#include "wire/transit.hpp"

namespace spindrift::fabric {

// How a switch reads and changes frames, given the DSCP values and the format that its hosts use.
class FrameEditor {
public:
    explicit FrameEditor(const engine::Config& hosts) : format_{hosts.format} {
        for (std::size_t index = hosts.classes.size(); index-- > 0;) {
            priorities_.at(hosts.classes[index].dscp) = static_cast<std::uint8_t>(index);
        }
        for (const auto dscp :
             {hosts.control_dscp, hosts.cnp_dscp, format_.trimmed_dscp, format_.trimmed_last_hop_dscp}) {
            priorities_.at(dscp) = kControlPriority;
        }
    }

    std::uint8_t priority_of(const wire::IpView& ip) const { return priorities_[ip.dscp()]; }

    static bool mark(MutableBytes frame) {
        wire::IpView ip{};
        return wire::parse_ip(frame, ip) == wire::Reject::none && wire::mark_congested(frame.data(), ip);
    }

    // Gives the new length, or nothing for a frame that is not a whole UET packet.
    std::optional<std::uint32_t> trim(MutableBytes frame, bool last_hop) const {
        wire::Envelope envelope{};
        if (wire::parse_envelope(frame, format_, envelope) != wire::Reject::none) return std::nullopt;
        if (!envelope.is_whole()) return std::nullopt;
        return wire::trim(frame.data(), envelope, last_hop ? format_.trimmed_last_hop_dscp : format_.trimmed_dscp);
    }

private:
    wire::Format format_;
    std::array<std::uint8_t, 64> priorities_{};
};

}  // namespace spindrift::fabric
