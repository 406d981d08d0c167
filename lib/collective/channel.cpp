#include "collective/channel.hpp"

namespace spindrift::collective {

void Channel::post(Role role, spindrift_op operation, std::uint32_t lane) {
    operation.context = Context{group_, number_, role, static_cast<std::uint8_t>(lane)}.pack();
    operation.traffic_class = members.traffic_class;
    outbox_.add(operation);
    ++pending_[static_cast<std::size_t>(role)][lane];
    ++total_;
}

bool Channel::end(const Context& context) {
    std::uint32_t& count = pending_[static_cast<std::size_t>(context.role)][context.lane];
    if (count == 0) return false;
    --count;
    --total_;
    return true;
}

void Channel::cancel(Role role) {
    for (std::uint8_t lane = 0; lane < kLanes; ++lane) {
        std::uint32_t& count = pending_[static_cast<std::size_t>(role)][lane];
        if (count == 0) continue;
        const auto unposted =
            static_cast<std::uint32_t>(outbox_.cancel(verbs, Context{group_, number_, role, lane}.pack()));
        count -= unposted;
        total_ -= unposted;
    }
}

// Small messages are left to arrive: cancelling one would hold up the abort behind it.
void Channel::cancel_all() {
    for (std::size_t role = 0; role < kRoles; ++role) {
        if (static_cast<Role>(role) != Role::send && static_cast<Role>(role) != Role::join)
            cancel(static_cast<Role>(role));
    }
}

bool Channel::holds_buffers() const {
    for (const Role role : {Role::read, Role::write, Role::chunk, Role::result}) {
        for (std::uint32_t lane = 0; lane < kLanes; ++lane) {
            if (pending(role, lane) != 0) return true;
        }
    }
    return false;
}

}  // namespace spindrift::collective
