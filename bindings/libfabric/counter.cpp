#include "counter.hpp"

namespace spindrift::libfabric {
namespace {

constexpr auto kSuccesses = &spindrift_counts::successes;
constexpr auto kFailures = &spindrift_counts::failures;

fi_ops_cntr calls{.size = sizeof calls,
                  .read = entry<&Counter::read<kSuccesses>>,
                  .readerr = entry<&Counter::read<kFailures>>,
                  .add = entry<&Counter::change<kSuccesses, true>>,
                  .set = entry<&Counter::change<kSuccesses, false>>,
                  .wait = entry<&Counter::wait>,
                  .adderr = entry<&Counter::change<kFailures, true>>,
                  .seterr = entry<&Counter::change<kFailures, false>>};

}  // namespace

fi_ops Counter::fid_calls = fid_calls_of<Counter>();

Counter::Counter(Domain& domain, const fi_cntr_attr& attributes, void* context)
    : fid_cntr{{FI_CLASS_CNTR, context, &fid_calls}, &calls},
      Waitable{attributes.wait_obj, attributes.wait_set},
      domain_{domain} {
    require_flags_within(attributes.flags, 0, "fi_cntr_open");
    if (attributes.events != FI_CNTR_EVENTS_COMP) throw Failure{FI_EINVAL, "a counter counts FI_CNTR_EVENTS_COMP"};
    if (sleeps_outside()) domain.start_pump();
    join_set();
}

spindrift_counts Counter::current(bool shows_failures) {
    const auto locked = domain_->shared().lock();
    if (shows_failures) ++looks_at_failures_;
    domain_->collect_remote();
    return counts_;
}

bool Counter::has_news() {
    domain_->shared().poll();
    const auto locked = domain_->shared().lock();
    domain_->collect_remote();
    return std::exchange(changed_, false);
}

int Counter::control(int command, void* argument) {
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return describe_wait(command, argument);
    std::uint64_t& flags = required(static_cast<std::uint64_t*>(argument));
    if (command == FI_GETOPSFLAG) flags = 0;
    require_flags_within(flags, 0, "a counter");
    return 0;
}

// Programs wait on counters that have no wait object, and nothing here needs one.
int Counter::wait(std::uint64_t threshold, int timeout_ms) {
    const std::uint64_t failures = current().failures;
    spindrift_counts counts{};
    const bool ended = domain_->shared().await(
        timeout_ms,
        [&] {
            counts = current();
            return counts.successes >= threshold || counts.failures != failures;
        },
        [this] { return domain_->may_sleep(); });
    if (!ended) return -FI_ETIMEDOUT;
    if (counts.successes >= threshold) return 0;
    current(true);
    return -FI_EAVAIL;
}

}  // namespace spindrift::libfabric
