#include "runtime/worker.hpp"

namespace spindrift::runtime {

Worker::Worker(Role role, std::span<Endpoint* const> endpoints, Idler::Policy idle, Clock clock)
    : role_{role}, idler_{idle}, clock_{std::move(clock)} {
    for (Endpoint* endpoint : endpoints) charges_.push_back({endpoint, endpoint->descriptor()});
    arrivals_.reserve(charges_.size());
}

bool Worker::is_abandoned(Charge& charge) const {
    const std::uint64_t polls = charge.endpoint->polls();
    if (std::exchange(charge.polls_seen, polls) != polls || charge.polled_at == kNever) {
        charge.polled_at = clock_.now();
        charge.abandoned = false;
    } else if (!charge.abandoned) {
        charge.abandoned = clock_.now() - charge.polled_at >= kHelpAfter;
    }
    return charge.abandoned;
}

std::optional<Endpoint::Turn> Worker::turn() {
    Endpoint::Turn all;
    arrivals_.clear();
    for (Charge& charge : charges_) {
        if (role_ == Role::helper && !is_abandoned(charge)) continue;
        if (const auto turn = charge.endpoint->serve()) {
            all.add(*turn);
            arrivals_.push_back({charge.descriptor, POLLIN, 0});
        }
    }
    return arrivals_.empty() ? std::nullopt : std::optional{all};
}

void Worker::run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
        const std::optional<Endpoint::Turn> last = turn();
        if (!last) {
            Idler::nap(Idler::kLongestNap);
        } else if (last->worked) {
            idler_.worked();
        } else {
            idler_.rest(last->now, last->next_deadline, arrivals_);
        }
    }
}

}  // namespace spindrift::runtime
