#include "fabric/frame_editor.hpp"

#include "wire/unified.hpp"

namespace spindrift::fabric {

FrameEditor::FrameEditor(const engine::Config& hosts, bool ufh) : format_{hosts.format}, ufh_{ufh} {
    for (std::size_t index = hosts.classes.size(); index-- > 0;) {
        priorities_.at(hosts.classes[index].dscp) = static_cast<std::uint8_t>(index);
    }
    for (const auto dscp : {hosts.control_dscp, hosts.cnp_dscp, format_.trimmed_dscp, format_.trimmed_last_hop_dscp}) {
        priorities_.at(dscp) = kControlPriority;
    }
}

bool FrameEditor::mark(MutableBytes frame) {
    wire::IpView view{};
    return wire::parse_forwarding(frame, view) == wire::Reject::none && wire::mark_congested(frame.data(), view);
}

bool FrameEditor::take_hop(MutableBytes frame) {
    wire::IpView view{};
    return wire::parse_ufh(frame, view) != wire::Reject::none || wire::take_hop(frame.data(), view);
}

std::optional<std::uint32_t> FrameEditor::trim(MutableBytes frame, bool last_hop) const {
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

}  // namespace spindrift::fabric
