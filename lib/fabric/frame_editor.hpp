#pragma once

#include <array>
#include <optional>

#include "engine/config.hpp"
#include "fabric/egress.hpp"
#include "wire/transit.hpp"
#include "wire/unified.hpp"

namespace spindrift::fabric {

// How a switch reads and changes frames, given the DSCP values and the format that its hosts use.
class FrameEditor {
public:
    // Without `ufh`, a frame with that header is to the switch as any other that is not IP.
    FrameEditor(const engine::Config& hosts, bool ufh) : format_{hosts.format}, ufh_{ufh} {
        for (std::size_t index = hosts.classes.size(); index-- > 0;) {
            priorities_.at(hosts.classes[index].dscp) = static_cast<std::uint8_t>(index);
        }
        for (const auto dscp :
             {hosts.control_dscp, hosts.cnp_dscp, format_.trimmed_dscp, format_.trimmed_last_hop_dscp}) {
            priorities_.at(dscp) = kControlPriority;
        }
    }

    bool parse(Bytes frame, wire::IpView& out) const {
        return (ufh_ ? wire::parse_forwarding(frame, out) : wire::parse_ip(frame, out)) == wire::Reject::none;
    }
    std::uint8_t priority_of(const wire::IpView& view) const { return priorities_[view.dscp()]; }

    // These take a frame that parse() took.
    static bool mark(MutableBytes frame) {
        wire::IpView view{};
        return wire::parse_forwarding(frame, view) == wire::Reject::none && wire::mark_congested(frame.data(), view);
    }

    // False if its hop limit has run out.
    static bool take_hop(MutableBytes frame) {
        wire::IpView view{};
        return wire::parse_ufh(frame, view) != wire::Reject::none || wire::take_hop(frame.data(), view);
    }

    // Gives the new length, or nothing for a frame that is not a whole UET packet, or is of the Unified Local profile.
    std::optional<std::uint32_t> trim(MutableBytes frame, bool last_hop) const {
        wire::Envelope envelope{};
        if (!parse(frame, envelope)) return std::nullopt;
        wire::Format format = format_;
        if (envelope.ufh != wire::Ufh::none) {
            format.form = wire::Form::ufh32;
        } else if (format.form == wire::Form::ufh32) {  // hosts outside the UFH domain
            format.form = wire::Form::udp;
        }
        if (wire::parse_envelope(frame, format, envelope) != wire::Reject::none || !envelope.is_whole())
            return std::nullopt;
        if (!envelope.body.empty() && wire::pds_field::kType.read(envelope.body.data()) == wire::kRodlRequest) {
            return std::nullopt;
        }
        return wire::trim(frame.data(), envelope, last_hop ? format.trimmed_last_hop_dscp : format.trimmed_dscp);
    }

private:
    wire::Format format_;
    bool ufh_;
    std::array<std::uint8_t, 64> priorities_{};
};

}  // namespace spindrift::fabric
