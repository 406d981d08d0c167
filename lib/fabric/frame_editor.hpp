#pragma once

#include <array>
#include <optional>

#include "engine/config.hpp"
#include "fabric/egress.hpp"
#include "wire/transit.hpp"

namespace spindrift::fabric {

// How a switch reads and changes frames, given the DSCP values and the format that its hosts use.
class FrameEditor {
public:
    // Without `ufh`, a frame with that header is to the switch as any other that is not IP.
    FrameEditor(const engine::Config& hosts, bool ufh);

    bool parse(Bytes frame, wire::IpView& out) const {
        return (ufh_ ? wire::parse_forwarding(frame, out) : wire::parse_ip(frame, out)) == wire::Reject::none;
    }
    std::uint8_t priority_of(const wire::IpView& view) const { return priorities_[view.dscp()]; }

    // These take a frame that parse() took.
    static bool mark(MutableBytes frame);
    static bool take_hop(MutableBytes frame);  // false if its hop limit has run out
    // Gives the new length, or nothing for a frame that is not a whole UET packet, or is of the Unified Local profile.
    std::optional<std::uint32_t> trim(MutableBytes frame, bool last_hop) const;

private:
    wire::Format format_;
    bool ufh_;
    std::array<std::uint8_t, 64> priorities_{};
};

}  // namespace spindrift::fabric
