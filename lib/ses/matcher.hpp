#pragma once

#include "base/timers.hpp"
#include "memory/pieces.hpp"
#include "ses/completions.hpp"
#include "ses/context_index.hpp"
#include "ses/matching.hpp"
#include "ses/validate.hpp"

namespace spindrift::ses {

[[gnu::always_inline]] inline spindrift_completion describe(const MatchHeader& message, std::uint64_t context,
                                                            spindrift_status status) {
    return {.context = context,
            .value = message.value,
            .tag = message.tag,
            .length = status == SPINDRIFT_OK || status == SPINDRIFT_TOO_LONG ? message.length : 0,
            .peer = message.peer,
            .status = static_cast<std::uint16_t>(status),
            .verb = SPINDRIFT_MESSAGE_RECEIVE,
            .flags = message.flags,
            .queue = message.queue,
            .peer_queue = message.peer_queue};
}

struct Receive {
    bool is_multi() const { return (request.flags & SPINDRIFT_MULTI) != 0; }

    spindrift_op request;
    Time posted;
    std::uint32_t capacity;
    Timer timer;
    Link<Receive> link;
    std::uint64_t serial = 0;   // this and `wildcard` belong to PostedReceives
    std::uint32_t used = 0;     // of the buffer
    std::uint32_t filling = 0;  // ordered messages that are matched and have no completion yet
    std::uint8_t stopped = SPINDRIFT_OK;
    std::uint8_t wildcard = 0;
    bool open = true;  // it can take a message
    memory::PieceCursor cursor;
    Receive** holder = nullptr;  // where the unordered send that is filling it keeps its pointer
};

// Where one ordered message goes.
struct Place {
    Receive* receive = nullptr;
    MutableBytes bytes;
};

// The posted receives of both kinds of send, from the post to the last completion. A watch is a receive that
// nothing matches.
class Matcher {
public:
    Matcher(std::uint32_t capacity, Completions& completions, std::uint64_t salt)
        : pool_{capacity}, timers_{capacity}, completions_{completions}, by_context_{pool_}, ordered_{pool_, salt} {}

    [[gnu::always_inline]] Receive& post(const spindrift_op& request, std::uint32_t capacity, Time now) {
        Receive& receive = *pool_.acquire(request, now, capacity);
        if (request.verb == SPINDRIFT_MESSAGE_RECEIVE) {
            ordered_.add(receive);
        } else if (request.verb == SPINDRIFT_RECEIVE) {
            unordered_.push_back(receive);
            had_unordered_ = true;
        }
        by_context_.add(receive);
        if (request.timeout_ns != 0) timers_.arm_by(receive, deadline_of(request, now));
        return receive;
    }

    // An ordered message is matched by its tag, source and queue, and keeps the place that it takes.
    Receive* find(const MatchHeader& message) { return ordered_.find(message); }
    Place take(Receive& receive, std::uint32_t length);
    // Gives false, and does nothing, for a multi-receive whose earlier completions have taken all the room.
    bool complete(const Place& place, const MatchHeader& message, spindrift_status status);

    // Those two steps and the copy at once, for a message of one packet and a receive that takes one message.
    [[gnu::always_inline]] void deliver(Receive& receive, const MatchHeader& message, Bytes payload) {
        const bool fits = payload.size() <= receive.capacity;
        ordered_.remove(receive);
        timers_.disarm(receive);
        memory::copy_in(receive.request.buffer, 0, fits ? payload : payload.first(receive.capacity));
        completions_.end(receive.request,
                         describe(message, receive.request.context, fits ? SPINDRIFT_OK : SPINDRIFT_TOO_LONG));
        pool_.release(receive);
    }

    // An unordered send takes the oldest receive, and `holder` points at that until it ends. A cancel or a deadline
    // takes it back at once, even half filled, and the sender then tries again.
    void match(Receive*& holder);
    bool has_unordered() const { return !unordered_.empty(); }
    bool had_unordered() const { return had_unordered_; }
    static void fill(Receive& receive, std::uint32_t offset, Bytes data);
    void put_back(Receive& receive);  // the send came to nothing
    void complete(Receive& receive, spindrift_completion completion);

    bool cancel(std::uint64_t context);
    void stop(Receive& receive, spindrift_status status);
    template <typename Visitor>
    void for_each_open(Visitor visit) {
        pool_.for_each([&](Receive& receive) {
            if (receive.open) visit(receive);
        });
    }

    Time next_deadline() const { return timers_.next(); }
    void expire(Time now);
    std::size_t size() const { return pool_.size(); }

private:
    void close(Receive& receive);
    void end_stopped(Receive& receive);

    Pool<Receive> pool_;
    Timers<Receive, &Receive::timer> timers_;
    Completions& completions_;
    ContextIndex<Receive> by_context_;
    List<Receive, &Receive::link> unordered_;
    bool had_unordered_ = false;
    PostedReceives<Receive> ordered_;
};

}  // namespace spindrift::ses
