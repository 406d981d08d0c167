// The part of Target that withholds the end of a synchronised group until all its members are complete.
//
// A standard sender's end is acknowledged when it comes, and takes effect later. The end of Spindrift's, as an
// extension, is held by its PDC until all packets before it are in. So it takes effect at once or never, and its
// response says which.
#include "ses/target.hpp"

namespace spindrift::ses {

// For each packet of a member. Takes and gives its result so far.
Target::Code Target::join_group(TargetState& state, Message& message, const Request& request,
                                const wire::Packet& packet, Code code, Time now) {
    if (code == Code::bad_job_id || code == Code::bad_pid) return code;
    const wire::SyncGroupView header = packet.sync_group();
    if (request.ends_group() && !state.standard) {
        SyncGroups::Group* const group = groups_.find(state.peer, header.number());
        const bool complete = group != nullptr && !group->failed && group->complete + 1 == header.count();
        if (group != nullptr) drop_group(*group);
        return code == Code::ok && !complete ? Code::cancelled : code;
    }
    if (message.group && !request.ends_group()) return code;

    SyncGroups::Group* const group = groups_.find_or_add(state.peer, header.number(), now);
    if (group == nullptr) return code;
    state.peer_reported = true;  // so that its id outlasts the PDC
    message.group = header.number();
    if (!request.ends_group()) return code;
    if (group->count != 0 || group->complete >= header.count()) return Code::op_violation;
    group->count = header.count();
    return code;
}

Target::Code Target::withhold(const TargetState& state, Message& message, const Request& request,
                              const wire::Packet& packet) {
    Operands joined;
    const Bytes operands = operands_of(packet, joined);
    if (!request.alone() || operands.size() > sizeof joined) return Code::atomic_unsupported_size;
    if (const Code code = update_any(request, packet.atomic(), operands, nullptr); code != Code::ok) return code;
    SyncGroups::Group* const group = groups_.find(state.peer, *message.group);
    if (group == nullptr) return Code::cancelled;
    SyncGroups::WithheldAtomic& atomic = group->atomic.emplace();
    atomic.request = request;
    std::memcpy(atomic.header.data(), packet.atomic().data(), atomic.header.size());
    copy_bytes(atomic.operands.data(), operands);
    atomic.size = operands.size();
    message.withheld = true;
    return Code::ok;
}

void Target::count_member(const TargetState& state, Message& message) {
    SyncGroups::Group* const group = groups_.find(state.peer, *message.group);
    if (std::exchange(message.notifies, false)) {
        if (group == nullptr || group->notification) {
            completions_.release_notification();
        } else {
            group->notification = message.completion;
        }
    }
    if (group == nullptr) return;
    group->failed |= message.error != Code::ok;
    if (++group->complete != group->count) return;

    // The region is looked up again, so a revoke stays final.
    if (const std::optional<SyncGroups::WithheldAtomic>& atomic = group->atomic; atomic && !group->failed) {
        std::array<std::byte, pds::kLargestElement> old{};
        const Bytes operands{atomic->operands.data(), atomic->size};
        if (update_any(atomic->request, wire::AtomicView{atomic->header.data()}, operands, old.data()) == Code::ok)
            count_access(atomic->request, is_load(wire::AtomicView{atomic->header.data()}));
    }
    if (group->notification && !group->failed) {
        group->notification->verb = SPINDRIFT_NOTIFICATION;
        completions_.push(*std::exchange(group->notification, std::nullopt));
    }
    drop_group(*group);
}

void Target::drop_group(SyncGroups::Group& group) {
    if (group.notification) completions_.release_notification();
    groups_.remove(group);
}

void Target::drop_groups(Time until) {
    while (groups_.oldest() != nullptr && groups_.oldest()->expires <= until) {
        ++counters_.sync_groups_dropped;
        drop_group(*groups_.oldest());
    }
}

}  // namespace spindrift::ses
