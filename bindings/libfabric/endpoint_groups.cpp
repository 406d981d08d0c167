// An endpoint's groups, and the collectives that it posts to them.
#include "group.hpp"
#include "limits.hpp"

namespace spindrift::libfabric {

int Endpoint::join(const void* address, std::uint64_t flags, fid_mc** handle, void* context) {
    fid_mc*& joined = required(handle);
    if ((flags & caps_ & FI_COLLECTIVE) == 0)
        throw Failure{FI_ENOSYS, "only an endpoint with FI_COLLECTIVE joins, and only by fi_join_collective"};
    require_flags_within(flags, FI_COLLECTIVE | FI_SEND | FI_RECV, "fi_join_collective");
    const auto locked = shared_.lock();
    if (!enabled_) throw Failure{FI_EOPBADSTATE, "enable an endpoint before it joins a group"};
    if (!events_) throw Failure{FI_ENOEQ, "bind an event queue to an endpoint that joins a group"};
    shared_.start_courier();
    auto group = std::make_unique<Group>(*this, required(static_cast<const fi_collective_addr*>(address)).set, context);
    groups_.push_back(group.get());
    joined = group.release();

    spindrift_collective barrier{.kind = SPINDRIFT_BARRIER};
    Request request{.kind = kCollective};
    return -error_of(post(*groups_.back(), barrier, request));
}

ssize_t Endpoint::collect(spindrift_collective& wanted, std::optional<fi_addr_t> root, Request& request) {
    if ((request.flags & ~((kTransmitFlags & ~FI_INJECT) | FI_MORE | FI_SEND | FI_RECV)) != 0) return -FI_EBADFLAGS;
    auto locked = shared_.lock();
    if (const ssize_t error = admit(transmit_, request)) return error;
    const auto group = std::ranges::find(groups_, request.address, &Group::fi_addr);
    if (group == groups_.end())
        throw Failure{FI_EINVAL, "a collective takes the fi_mc_addr of one of its endpoint's groups"};
    if (root) wanted.root = (*group)->rank_of(*root);
    const spindrift_status status = post(**group, wanted, request);
    return status == SPINDRIFT_OK ? 0 : refuse(status, locked);
}

spindrift_status Endpoint::post(Group& group, spindrift_collective& wanted, Request& request) {
    Operation& operation = record({}, request, transmit_);
    operation.group = &group;
    wanted.context = reinterpret_cast<std::uint64_t>(&operation);
    const spindrift_status status = group.post(wanted);
    if (status == SPINDRIFT_OK) {
        ++posted_;
    } else {
        operations_.give_back(operation);
    }
    return status;
}

}  // namespace spindrift::libfabric
