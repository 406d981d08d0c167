#pragma once

#include "base/pool.hpp"
#include "base/timers.hpp"
#include "cc/anomalies.hpp"
#include "cc/credit_pacer.hpp"
#include "cc/flow_statistics.hpp"
#include "cc/program_table.hpp"
#include "spindrift/verbs.h"

namespace spindrift::cc {

// A congestion control context (CCC): all traffic with one peer in one class.
struct Context : CreditAccount {
    Context(std::uint8_t in_class, CongestionHost& host, const ProgramPtr& controller, const ProgramPtr& paths,
            Time now)
        : traffic_class{in_class}, congestion{host, controller, paths, now} {}

    // A running total of the time for which it had a packet and its controller allowed none. Kept only to explain.
    Duration time_held(Time now) const { return held_before + (held_since == kNever ? Duration{0} : now - held_since); }

    // Counts news of one packet, for the context and for its path.
    void count(std::uint64_t FlowCounters::*total, std::uint32_t PathCounters::*of_path, std::uint32_t entropy) {
        ++(counters.*total);
        if (by_path != nullptr && entropy < by_path->size()) ++((*by_path)[entropy].*of_path);
    }

    Duration held_before{0};
    Time held_since = kNever;
    FlowWatch watch;
    FlowCounters counters;
    PathTable* by_path = nullptr;
    Link<Context> turn;
    Timer timer;
    const std::uint8_t traffic_class;
    Congestion congestion;
};

// Which context sends next: the highest class that is within its rate limit, and in that class each context in turn.
// It also keeps what the contexts share: their programs, their timers, and the credit that we grant.
class Scheduler {
public:
    struct Settings {
        spindrift_cc_link link;
        std::array<double, SPINDRIFT_TRAFFIC_CLASSES> max_gbps;  // zero for no limit
        LinkEstimate::Open learnt;
        bool port_segments;
        ProgramPtr controller;
        ProgramPtr paths;
        std::uint32_t contexts;
        std::uint32_t path_tables;
        bool explain;
    };

    Scheduler(const Settings& settings, Counters& counters, Random& random)
        : explain_{settings.explain},
          timers_{settings.contexts},
          host_{settings.link, counters, random, settings.learnt, settings.port_segments},
          credit_{host_, settings.controller},
          controllers_{settings.controller},
          path_policies_{settings.paths},
          path_tables_{std::min(settings.path_tables, settings.contexts)} {
        for (std::size_t index = 0; index < classes_.size(); ++index)
            classes_.at(index).limit.set_rate(static_cast<std::uint64_t>(settings.max_gbps.at(index) * 1e9 / 8));
    }

    CongestionHost& host() { return host_; }
    const CongestionHost& host() const { return host_; }
    CreditPacer& credit() { return credit_; }
    ProgramTable& controllers() { return controllers_; }
    ProgramTable& path_policies() { return path_policies_; }

    void keep_path_statistics(Context& context) { context.by_path = path_tables_.acquire(); }
    void forget(Context& context) {
        remove(context);
        timers_.disarm(context);
        credit_.remove(context);
        if (context.by_path != nullptr) path_tables_.release(*context.by_path);
    }

    // Gives the context a turn if it has a packet and its controller allows one, and takes the turn away if not.
    [[gnu::always_inline]] void place(Context& context, std::optional<std::uint32_t> next_size, Time now) {
        Congestion& congestion = context.congestion;
        if (!next_size) {
            remove(context);
        } else if (!congestion.window_allows(*next_size)) {
            remove(context);
            congestion.note_blocked(now);
        } else if (!congestion.pacer().ready(now)) {
            remove(context);
            wake(context, congestion.pacer().ready_at());
        } else {
            add(context);
        }
        if (explain_) [[unlikely]] {
            context.held_before = context.time_held(now);
            context.held_since = next_size && !context.turn.linked() ? now : kNever;
        }
        if (congestion.next_timer() != kNever) [[unlikely]]
            wake(context, congestion.next_timer());
    }

    bool has_context() const { return (waiting_ & ~throttled_) != 0; }
    Context& next() const { return *classes_[std::bit_width(waiting_ & ~throttled_) - 1].contexts.front(); }
    std::uint32_t sharing_with(const Context& context) const { return size_ + (context.turn.linked() ? 0 : 1); }
    // How many packets it may send in one turn.
    std::size_t turn_length(const Context& context, bool has_one_pdc) const {
        if (classes_[context.traffic_class].limit.rate() != 0) return 1;
        return size_ == 1 && has_one_pdc ? SIZE_MAX : context.congestion.run_packets();
    }

    // The context that next() gave has sent this much.
    [[gnu::always_inline]] void charge(const Context& context, std::uint32_t bytes, Time now) {
        Class& its = classes_[context.traffic_class];
        its.contexts.rotate();
        its.limit.charge(bytes, now);
        if (its.limit.ready(now)) return;
        throttled_ |= 1U << context.traffic_class;
        next_class_due_ = std::min(next_class_due_, its.limit.ready_at());
    }

    Time next_deadline() const { return earliest(timers_.next(), credit_.next_turn(), next_class_due_); }

    template <typename Woken, typename Granted>
    void expire(Time now, Woken woken, Granted granted) {
        timers_.expire(now, [&](Context& context, Time) { woken(context); });
        while (credit_.next_turn() <= now) {
            if (CreditAccount* account = credit_.take_turn(now)) granted(static_cast<Context&>(*account));
        }
        if (now < next_class_due_) return;
        next_class_due_ = kNever;
        for (std::size_t index = 0; index < classes_.size(); ++index) {
            if (classes_[index].limit.ready(now)) {
                throttled_ &= ~(1U << index);
            } else {
                next_class_due_ = std::min(next_class_due_, classes_[index].limit.ready_at());
            }
        }
    }

private:
    struct Class {
        List<Context, &Context::turn> contexts;
        Pacer limit;
    };

    [[gnu::always_inline]] void add(Context& context) {
        if (context.turn.linked()) return;
        classes_[context.traffic_class].contexts.push_back(context);
        waiting_ |= 1U << context.traffic_class;
        ++size_;
    }
    [[gnu::always_inline]] void remove(Context& context) {
        if (!context.turn.linked()) return;
        Class& its = classes_[context.traffic_class];
        its.contexts.remove(context);
        if (its.contexts.empty()) waiting_ &= ~(1U << context.traffic_class);
        --size_;
    }
    [[gnu::noinline]] void wake(Context& context, Time at) { timers_.arm_by(context, at); }

    unsigned waiting_ = 0;  // a bit for each class
    unsigned throttled_ = 0;
    std::uint32_t size_ = 0;
    const bool explain_;
    Time next_class_due_ = kNever;
    std::array<Class, SPINDRIFT_TRAFFIC_CLASSES> classes_;
    Timers<Context, &Context::timer> timers_;
    CongestionHost host_;
    CreditPacer credit_;
    ProgramTable controllers_;
    ProgramTable path_policies_;
    Pool<PathTable> path_tables_;
};

}  // namespace spindrift::cc
