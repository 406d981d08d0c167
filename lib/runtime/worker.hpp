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

    Worker(Role role, std::span<Endpoint* const> endpoints, Idler::Policy idle, Clock clock);

    std::optional<Endpoint::Turn> turn();  // nothing if no endpoint needed one
    void run(const std::stop_token& stop);

private:
    struct Charge {
        Endpoint* endpoint;
        std::uint64_t polls_seen = 0;
        Time polled_at = kNever;
        bool abandoned = false;
    };

    bool is_abandoned(Charge& charge);
    void nap(Time until);

    Role role_;
    std::vector<Charge> charges_;
    std::vector<Endpoint*> served_;  // in the last turn
    Time next_look_ = kNever;        // at the others
    Idler idler_;
    Clock clock_;
};

}  // namespace spindrift::runtime
