#pragma once

#include "collective/verbs.hpp"
#include "runtime/endpoint.hpp"

namespace spindrift::collective {

// The verbs of an endpoint, as the C interface has them. Any thread may post, even where a worker wants only one.
class EndpointVerbs final : public Verbs {
public:
    explicit EndpointVerbs(runtime::Endpoint& endpoint) : endpoint_{endpoint} {}

    std::size_t post(std::span<const spindrift_op> operations, spindrift_status& why_not_all) override {
        const std::scoped_lock lock{posting_};
        const engine::Posted posted = endpoint_.post(operations, withheld_);
        why_not_all = posted.status;
        return posted.accepted;
    }
    void cancel(std::uint64_t context) override { endpoint_.cancel(context); }
    std::optional<std::uint64_t> expose(MutableBytes memory, unsigned rights) override {
        return endpoint_.control([&](engine::Engine& engine, Time) { return engine.add_region(memory, rights); });
    }
    void revoke(std::uint64_t key) override {
        endpoint_.control([&](engine::Engine& engine, Time) { return engine.revoke(key); });
    }
    // For one who polls unknown to the application, until set_withheld() has accounted for what came.
    std::unique_lock<SpinLock> hold_posts() { return std::unique_lock{posting_}; }
    // Those since the oldest that is being kept for the application. It cannot have seen a failure among them.
    void set_withheld(std::uint64_t completions) { withheld_ = completions; }

private:
    runtime::Endpoint& endpoint_;
    SpinLock posting_;
    std::atomic<std::uint64_t> withheld_{0};
};

}  // namespace spindrift::collective
