#pragma once

#include "base/bytes.hpp"
#include "base/timers.hpp"
#include "ses/completions.hpp"
#include "ses/context_index.hpp"
#include "ses/matching.hpp"

namespace spindrift::ses {

spindrift_completion describe(const MatchHeader& message, std::uint64_t context, spindrift_status status);

struct MessageReceive {
    spindrift_op request;
    Time posted;
    Link<MessageReceive> link;
    std::uint64_t serial = 0;  // this and `wildcard` belong to PostedReceives
    Timer timer;
    std::uint32_t used = 0;     // of the buffer
    std::uint32_t filling = 0;  // messages that are matched and have no completion yet
    std::uint8_t stopped = SPINDRIFT_OK;
    std::uint8_t wildcard = 0;
    bool open = true;  // it can take a message
};

// Where one message goes.
struct Place {
    MessageReceive* receive = nullptr;
    MutableBytes bytes;

    bool is_multi() const { return (receive->request.flags & SPINDRIFT_MULTI) != 0; }
};

// The receives of ordered messages, from the post to the last completion.
class MessageReceives {
public:
    MessageReceives(std::uint32_t capacity, Completions& completions, std::uint64_t salt)
        : pool_{capacity}, timers_{capacity}, completions_{completions}, open_{pool_, salt}, by_context_{pool_} {}

    MessageReceive& post(const spindrift_op& request, Time now);
    MessageReceive* find(const MatchHeader& message) { return open_.find(message); }
    Place take(MessageReceive& receive, std::uint32_t length);
    // Gives false, and does nothing, for a multi-receive whose earlier completions have taken all the room.
    bool complete(const Place& place, const MatchHeader& message, spindrift_status status);

    bool cancel(std::uint64_t context);

    // Ends each receive that is still open and that `picks`.
    template <typename Picks>
    void stop_if(spindrift_status status, Picks picks) {
        for_each_open([&](MessageReceive& receive) {
            if (picks(receive)) stop(receive, status);
        });
    }
    template <typename Visitor>
    void for_each_open(Visitor visit) {
        pool_.for_each([&](MessageReceive& receive) {
            if (receive.open) visit(receive);
        });
    }

    Time next_deadline() const { return timers_.next(); }
    void expire(Time now);
    std::size_t size() const { return pool_.size(); }

private:
    void close(MessageReceive& receive);
    void stop(MessageReceive& receive, spindrift_status status);
    void end_stopped(MessageReceive& receive);

    Pool<MessageReceive> pool_;
    Timers<MessageReceive, &MessageReceive::timer> timers_;
    Completions& completions_;
    PostedReceives<MessageReceive> open_;
    ContextIndex<MessageReceive> by_context_;
};

}  // namespace spindrift::ses
