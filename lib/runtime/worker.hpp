#pragma once

#include <stop_token>

#include "runtime/endpoint.hpp"

namespace spindrift::runtime {

// A thread's share of the endpoints. A worker turns them all the time; a helper, only those that the application has
// not polled for a millisecond.
class Worker {
public:
    enum class Role : std::uint8_t { worker, helper };
    static constexpr Duration kHelpAfter = std::chrono::milliseconds{1};

    Worker(Role role, std::span<Endpoint* const> endpoints, Idler::Policy idle, Clock clock)
        : role_{role}, idler_{idle, endpoints.front()->bell()}, clock_{std::move(clock)} {
        for (Endpoint* endpoint : endpoints) charges_.push_back({endpoint});
        served_.reserve(charges_.size());
    }

    // Gives nothing if no endpoint needed one.
    std::optional<Endpoint::Turn> turn() {
        Endpoint::Turn all;
        served_.clear();
        next_look_ = kNever;
        for (Charge& charge : charges_) {
            if (role_ == Role::helper && !is_abandoned(charge)) continue;
            if (const auto turn = charge.endpoint->serve(role_ == Role::worker)) {
                all.add(*turn);
                served_.push_back(charge.endpoint);
            } else if (role_ == Role::helper) {
                next_look_ = std::min(next_look_, clock_.now() + kHelpAfter);
            }
        }
        return served_.empty() ? std::nullopt : std::optional{all};
    }

    void run(const std::stop_token& stop) {
        const std::stop_callback wake{stop, [this] { charges_.front().endpoint->bell().ring(); }};
        while (!stop.stop_requested()) {
            const std::optional<Endpoint::Turn> last = turn();
            if (!last) {
                nap(kNever);
            } else if (last->worked) {
                idler_.worked();
            } else if (idler_.wants_nap(last->now)) {
                nap(last->next_deadline);
            }
        }
    }

private:
    struct Charge {
        Endpoint* endpoint;
        std::uint64_t polls_seen = 0;
        Time polled_at = kNever;
        bool abandoned = false;
    };

    bool is_abandoned(Charge& charge) {
        const std::uint64_t polls = charge.endpoint->polls();
        if (const Time asleep = charge.endpoint->asleep_until();
            asleep != Time{} && asleep > clock_.now() - kHelpAfter) {
            if (asleep != kNever) next_look_ = std::min(next_look_, asleep + kHelpAfter);
            return false;
        }
        if (std::exchange(charge.polls_seen, polls) != polls || charge.polled_at == kNever) {
            charge.polled_at = clock_.now();
            charge.abandoned = false;
        } else if (!charge.abandoned) {
            charge.abandoned = clock_.now() - charge.polled_at >= kHelpAfter;
        }
        if (!charge.abandoned) next_look_ = std::min(next_look_, clock_.now() + kHelpAfter);
        return charge.abandoned;
    }

    void nap(Time until) {
        const Time now = clock_.now();
        // An application that polls rings the bell all the time, and must not pay for waking us.
        if (served_.empty() && next_look_ <= now + kHelpAfter) return static_cast<void>(Idler::nap(kHelpAfter));
        SleepPlan plan{std::min(until, next_look_), next_look_ > now + kHelpAfter};
        for (Endpoint* endpoint : served_) endpoint->prepare_to_sleep(plan);
        idler_.nap(idler_.end_of_nap(now, plan) - now, plan);
    }

    Role role_;
    std::vector<Charge> charges_;
    std::vector<Endpoint*> served_;  // in the last turn
    Time next_look_ = kNever;        // at the others
    Idler idler_;
    Clock clock_;
};

}  // namespace spindrift::runtime
