#pragma once

#include <cstdint>
#include <vector>

#include "base/time.hpp"

namespace spindrift {

// By value, which compiles to two instructions for each.
template <typename... Times>
constexpr Time earliest(Time first, Times... others) {
    ((first = others < first ? others : first), ...);
    return first;
}

struct Timer {
    static constexpr std::uint32_t kUnarmed = ~std::uint32_t{0};
    std::uint32_t position = kUnarmed;

    bool armed() const { return position != kUnarmed; }
};

// One timer for each object, in a binary heap. Owners arm lazily: they only ever bring a timer forward, and look
// again when it fires. So the heap is rarely touched under load, and its deadlines are exact, which a wheel's are not.
template <typename T, Timer T::*Member>
class Timers {
public:
    explicit Timers(std::uint32_t capacity) { heap_.reserve(capacity); }

    Time next() const { return next_; }

    // Makes the timer fire at `deadline` or before.
    void arm_by(T& owner, Time deadline) {
        const Timer& timer = owner.*Member;
        if (timer.armed()) {
            if (deadline < heap_[timer.position].deadline) place(timer.position, {deadline, &owner});
        } else if (deadline != kNever) {
            heap_.emplace_back();
            place(heap_.size() - 1, {deadline, &owner});
        }
    }

    void disarm(T& owner) {
        Timer& timer = owner.*Member;
        if (!timer.armed()) return;
        const std::size_t hole = timer.position;
        timer = {};
        const Entry last = heap_.back();
        heap_.pop_back();
        if (hole < heap_.size()) place(hole, last);
        if (heap_.empty()) next_ = kNever;
    }

    // Calls `fire(owner, deadline)` for each timer that is due. It may arm any timer again, for later than `now`.
    template <typename Handler>
    void expire(Time now, Handler fire) {
        while (next_ <= now) {
            const Entry due = heap_.front();
            disarm(*due.owner);
            fire(*due.owner, due.deadline);
        }
    }

private:
    struct Entry {
        Time deadline;
        T* owner;
    };

    void put(std::size_t position, Entry entry) {
        heap_[position] = entry;
        (entry.owner->*Member).position = static_cast<std::uint32_t>(position);
    }

    void place(std::size_t hole, Entry entry) {
        for (; hole > 0 && entry.deadline < heap_[(hole - 1) / 2].deadline; hole = (hole - 1) / 2) {
            put(hole, heap_[(hole - 1) / 2]);
        }
        for (std::size_t child = 2 * hole + 1; child < heap_.size(); hole = child, child = 2 * hole + 1) {
            if (child + 1 < heap_.size() && heap_[child + 1].deadline < heap_[child].deadline) ++child;
            if (entry.deadline <= heap_[child].deadline) break;
            put(hole, heap_[child]);
        }
        put(hole, entry);
        next_ = heap_.front().deadline;
    }

    std::vector<Entry> heap_;
    Time next_ = kNever;
};

}  // namespace spindrift
