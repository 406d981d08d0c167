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
    bool empty() const {
        return std::ranges::all_of(due_, [](Picoseconds due) { return due == kIdle; });
    }

    // `make` fills the event in its place: to copy what has just been written in pieces would stall the core.
    template <typename Make>
    [[gnu::always_inline]] void after(Picoseconds delay, Make make) {
        std::size_t lane = hints_[hint_of(delay)];
        if (delays_[lane] != delay || lanes_[lane].full()) [[unlikely]] {
            lane = make_room(delay);
            if (lane == kLanes) {
                Event event{};
                make(event);
                return at(now_ + delay, event);
            }
        }
        Timed& slot = lanes_[lane].push();
        slot.time = now_ + delay;
        due_[lane] = std::min(due_[lane], slot.time);
        make(slot.event);
    }

    void at(Picoseconds time, const Event& event) {
        heap_.push({{std::max(time, now_), event}, sequence_++});
        due_[kLanes] = heap_.top().time;
    }

    // Moves the clock to the earliest event and removes it. `foresee` is shown one that is soon due, to prefetch for
    // it.
    template <typename Foresee>
    [[gnu::always_inline]] Event pop(Foresee foresee) {
        std::size_t lane = 0;
        Picoseconds::rep earliest = due_[0].count();
#pragma GCC unroll 8
        for (std::size_t other = 1; other <= kLanes; ++other) {
            lane = due_[other].count() < earliest ? other : lane;
            earliest = std::min(earliest, due_[other].count());
        }
        now_ = Picoseconds{earliest};
        if (lane == kLanes) return pop_heap();
        Fifo<Timed>& events = lanes_[lane];
        if (events.size() > kForesight) foresee(events[kForesight].event);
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

    static std::size_t hint_of(Picoseconds delay) { return delay.count() * 0x9e37'79b9'7f4a'7c15U >> 58; }

    // Gives the delay's lane, or kLanes if all are taken.
    [[gnu::noinline]] std::size_t make_room(Picoseconds delay) {
        auto lane = static_cast<std::size_t>(std::ranges::find(delays_, delay) - delays_.begin());
        if (lane == kLanes)
            lane = static_cast<std::size_t>(std::find(due_.begin(), due_.begin() + kLanes, kIdle) - due_.begin());
        if (lane == kLanes) return lane;
        delays_[lane] = delay;
        hints_[hint_of(delay)] = static_cast<std::uint8_t>(lane);
        lanes_[lane].reserve(lanes_[lane].size() + 1);
        return lane;
    }

    [[gnu::noinline]] Event pop_heap() {
        const Event event = heap_.top().event;
        heap_.pop();
        due_[kLanes] = heap_.empty() ? kIdle : heap_.top().time;
        return event;
    }

    Picoseconds now_{0};
    std::array<std::uint8_t, 64> hints_{};  // the lane that a delay had last, by its hash
    std::uint64_t sequence_ = 0;
    std::array<Picoseconds, kLanes + 1> due_;  // the head of each lane, then of the heap
    std::array<Picoseconds, kLanes> delays_{};
    std::array<Fifo<Timed>, kLanes> lanes_;
    std::priority_queue<Ordered> heap_;
};

}  // namespace spindrift::fabric
