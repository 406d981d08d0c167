#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/fifo.hpp"
#include "pds/packet_descriptor.hpp"

namespace spindrift::ses {

// Where a successful operation spent the time from its post to `completed`. The parts add up to exactly that time.
struct Explanation {
    std::uint64_t context;
    Time completed;
    Duration queued;      // behind other operations, a fence or the port
    Duration held;        // by the congestion window, pacing or credit
    Duration wire;        // both ways, with the queues of switches
    Duration target;      // waiting for it to poll, to execute and to answer
    Duration recovering;  // from a lost or trimmed packet, its own or an earlier one
    Duration unpolled;    // the answer was here, and we were not polling
};

// Follows operations through time, for an endpoint that was asked to explain them.
class Timelines {
public:
    explicit Timelines(std::uint32_t operations) : marks_(operations), finished_{operations} {}

    // `held` is a running total of the time for which the operation's CCC has been held back.
    void posted(std::uint32_t operation, Duration held, Time now) { marks_[operation] = {now, now, held, held}; }
    void sent(std::uint32_t operation, Duration held, Time now) {
        marks_[operation].last_sent = now;
        marks_[operation].held_when_sent = held;
    }
    void set_answer(const pds::AnswerTiming& answer) { answer_ = answer; }

    void completed(std::uint32_t operation, std::uint64_t context) {
        if (finished_.full()) return;
        const Marks& marks = marks_[operation];
        Explanation& parts = finished_.push();
        parts = {.context = context, .completed = answer_.now, .held = marks.held_when_sent - marks.held_when_posted};
        parts.queued = marks.last_sent - marks.posted - parts.held;

        // The two hosts' delays are upper bounds, so the wire keeps at least its least.
        Duration rest = answer_.now - marks.last_sent;
        const auto take = [&rest](Duration wanted) {
            const Duration taken = std::min(wanted, rest);
            rest -= taken;
            return taken;
        };
        (answer_.resent ? parts.recovering : parts.target) = take(rest - std::min(rest, answer_.round_trip));
        parts.wire = take(answer_.least);
        parts.unpolled = take(answer_.unpolled);
        parts.target += take(answer_.service);
        parts.wire += rest;
    }

    std::size_t poll(std::span<Explanation> out) { return finished_.take(out); }

private:
    struct Marks {
        Time posted;
        Time last_sent;  // its last packet, for the first time
        Duration held_when_posted;
        Duration held_when_sent;
    };

    std::vector<Marks> marks_;
    Fifo<Explanation> finished_;
    pds::AnswerTiming answer_;
};

}  // namespace spindrift::ses
