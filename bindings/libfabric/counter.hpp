#pragma once

#include "domain.hpp"
#include "waiting.hpp"

namespace spindrift::libfabric {

class Counter final : public fid_cntr, public Waitable {
public:
    using Handle = fid_cntr;
    static fi_ops fid_calls;

    Counter(Domain& domain, const fi_cntr_attr& attributes, void* context);
    ~Counter() override { leave_set(); }

    Domain& domain() const { return *domain_; }

    // These two need the shared endpoint's lock.
    std::uint64_t looks_at_failures() const { return looks_at_failures_; }
    void count(std::uint64_t successes, std::uint64_t failures) {
        counts_.successes += successes;
        counts_.failures += failures;
        changed_ = true;
        announce();
    }

    bool has_news() override;  // since it was last asked
    int control(int command, void* argument);
    int wait(std::uint64_t threshold, int timeout_ms);

    template <std::uint64_t spindrift_counts::*which>
    std::uint64_t read() {
        domain_->shared().poll();
        return current(which == &spindrift_counts::failures).*which;
    }

    template <std::uint64_t spindrift_counts::*which, bool adds>
    int change(std::uint64_t value) {
        const auto locked = domain_->shared().lock();
        domain_->collect_remote();
        counts_.*which = value + (adds ? counts_.*which : 0);
        domain_->shared().wake_waiters();
        announce();
        return 0;
    }

private:
    spindrift_counts current(bool shows_failures = false);

    Use<Domain> domain_;
    spindrift_counts counts_{};
    std::uint64_t looks_at_failures_ = 0;
    bool changed_ = false;
};

}  // namespace spindrift::libfabric
