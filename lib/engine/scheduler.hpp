#pragma once

#include "engine/pdc.hpp"

namespace spindrift::engine {

// Which CCC sends next: the highest class that is within its rate limit, and in that class one packet each in turn.
class Scheduler {
public:
    explicit Scheduler(const Config& config) {
        for (std::size_t index = 0; index < classes_.size(); ++index) {
            classes_[index].limit.set_rate(static_cast<std::uint64_t>(config.classes[index].max_gbps * 1e9 / 8));
        }
    }

    bool has_ccc() const { return (waiting_ & ~throttled_) != 0; }
    Ccc& next() const { return *classes_[std::bit_width(waiting_ & ~throttled_) - 1].cccs.front(); }
    std::uint32_t size() const { return size_; }

    bool has_port_to_itself(const Ccc& ccc) const {
        return size_ == 1 && classes_[ccc.traffic_class].limit.rate() == 0;
    }

    void add(Ccc& ccc) {
        if (ccc.turn.linked()) return;
        classes_[ccc.traffic_class].cccs.push_back(ccc);
        waiting_ |= 1U << ccc.traffic_class;
        ++size_;
    }

    void remove(Ccc& ccc) {
        if (!ccc.turn.linked()) return;
        Class& its = classes_[ccc.traffic_class];
        its.cccs.remove(ccc);
        if (its.cccs.empty()) waiting_ &= ~(1U << ccc.traffic_class);
        --size_;
    }

    // The CCC that next() gave has sent a packet.
    void charge(const Ccc& ccc, std::uint32_t bytes, Time now) {
        Class& its = classes_[ccc.traffic_class];
        its.cccs.rotate();
        its.limit.charge(bytes, now);
        if (its.limit.ready(now)) return;
        throttled_ |= 1U << ccc.traffic_class;
        next_deadline_ = std::min(next_deadline_, its.limit.ready_at());
    }

    Time next_deadline() const { return next_deadline_; }
    void expire(Time now) {
        if (now < next_deadline_) return;
        next_deadline_ = kNever;
        for (std::size_t index = 0; index < classes_.size(); ++index) {
            if (classes_[index].limit.ready(now)) {
                throttled_ &= ~(1U << index);
            } else {
                next_deadline_ = std::min(next_deadline_, classes_[index].limit.ready_at());
            }
        }
    }

private:
    struct Class {
        List<Ccc, &Ccc::turn> cccs;
        pds::Pacer limit;
    };

    unsigned waiting_ = 0;  // a bit for each class
    unsigned throttled_ = 0;
    std::uint32_t size_ = 0;
    Time next_deadline_ = kNever;
    std::array<Class, SPINDRIFT_TRAFFIC_CLASSES> classes_;
};

}  // namespace spindrift::engine
