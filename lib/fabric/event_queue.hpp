#pragma once

#include <algorithm>
#include <array>
#include <queue>

#include "base/fifo.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// Events in order of time. Nearly all of a network's events lie one of a few fixed delays ahead: a link's latency, or
// the time to send a full frame or an ACK. Those with the same delay are made in the order in which they fall due, so
// a FIFO per delay sorts them for free, however large the network. A heap takes the rest.
template <typename Event>
class EventQueue {
public:
    EventQueue() { due_.fill(kIdle); }

    Picoseconds now() const { return now_; }
    bool empty() const { return size_ == 0; }

    void after(Picoseconds delay, const Event& event) {
        auto lane = static_cast<std::size_t>(std::ranges::find(delays_, delay) - delays_.begin());
        if (lane == kLanes) {
            lane = static_cast<std::size_t>(std::find(due_.begin(), due_.begin() + kLanes, kIdle) - due_.begin());
            if (lane == kLanes) return at(now_ + delay, event);
            delays_[lane] = delay;
        }
        lanes_[lane].push_growing({now_ + delay, event});
        due_[lane] = std::min(due_[lane], now_ + delay);
        ++size_;
    }

    void at(Picoseconds time, const Event& event) {
        heap_.push({{std::max(time, now_), event}, sequence_++});
        due_[kLanes] = heap_.top().time;
        ++size_;
    }

    // Moves the clock to the earliest event and removes it. `foresee` is shown one that is soon due, to prefetch for
    // it.
    template <typename Foresee>
    Event pop(Foresee foresee) {
        const auto lane = static_cast<std::size_t>(std::ranges::min_element(due_) - due_.begin());
        now_ = due_[lane];
        --size_;
        if (lane == kLanes) {
            const Event event = heap_.top().event;
            heap_.pop();
            due_[lane] = heap_.empty() ? kIdle : heap_.top().time;
            return event;
        }
        Fifo<Timed>& events = lanes_[lane];
        if (events.size() > kForesight) foresee(events[kForesight].event);
        if (events.size() > 4 * kForesight) __builtin_prefetch(&events[4 * kForesight]);
        const Event event = events.front().event;
        events.pop();
        due_[lane] = events.empty() ? kIdle : events.front().time;
        return event;
    }

private:
    static constexpr std::size_t kLanes = 6;
    static constexpr std::uint32_t kForesight = 3;
    static constexpr Picoseconds kIdle = Picoseconds::max();

    struct Timed {
        Picoseconds time;
        Event event;
    };
    // The sequence number breaks ties, which heaps of different libraries would break differently.
    struct Ordered : Timed {
        std::uint64_t sequence;
        bool operator<(const Ordered& other) const {
            return this->time != other.time ? this->time > other.time : sequence > other.sequence;
        }
    };

    Picoseconds now_{0};
    std::size_t size_ = 0;
    std::uint64_t sequence_ = 0;
    std::array<Picoseconds, kLanes + 1> due_;  // the head of each lane, then of the heap
    std::array<Picoseconds, kLanes> delays_{};
    std::array<Fifo<Timed>, kLanes> lanes_;
    std::priority_queue<Ordered> heap_;
};

}  // namespace spindrift::fabric
