#pragma once

#include <array>

#include "base/bytes.hpp"
#include "base/list.hpp"
#include "base/timers.hpp"
#include "ses/completions.hpp"

namespace spindrift::ses {

// What a receive may ask of a message, and what its completion tells.
struct Heading {
    std::uint64_t tag;
    std::uint64_t value;
    std::uint32_t length;
    spindrift_peer peer;
    std::uint16_t queue;
    std::uint16_t peer_queue;
    std::uint8_t flags;  // SPINDRIFT_TAGGED and SPINDRIFT_HAS_VALUE
};

constexpr bool fits(const spindrift_op& receive, const Heading& message) {
    if (receive.queue != message.queue || ((receive.flags ^ message.flags) & SPINDRIFT_TAGGED) != 0) return false;
    if ((receive.flags & SPINDRIFT_TAGGED) != 0 && ((receive.tag ^ message.tag) & ~receive.ignore) != 0) return false;
    return (receive.flags & SPINDRIFT_FROM_PEER) == 0 ||
           (receive.peer == message.peer && receive.peer_queue == message.peer_queue);
}

// Queues share lists, so that thousands of them cost nothing.
inline constexpr std::size_t kQueueLists = 128;
constexpr std::size_t list_of(std::uint16_t queue, unsigned flags) {
    return (2U * queue + ((flags & SPINDRIFT_TAGGED) != 0 ? 1 : 0)) % kQueueLists;
}

spindrift_completion describe(const Heading& message, std::uint64_t context, spindrift_status status);

struct MessageReceive {
    spindrift_op request;
    Link<MessageReceive> link;  // while it can take a message
    Timer timer;
    std::uint32_t used = 0;     // of the buffer
    std::uint32_t filling = 0;  // messages that are matched and have no completion yet
    std::uint8_t stopped = SPINDRIFT_OK;
    bool overdue = false;  // it was waiting at the last look for dead peers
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
    MessageReceives(std::uint32_t capacity, Completions& completions)
        : pool_{capacity}, timers_{capacity}, completions_{completions} {}

    MessageReceive& post(const spindrift_op& request, Time now);
    MessageReceive* find(const Heading& message) const {
        MessageReceive* receive = open_[list_of(message.queue, message.flags)].front();
        while (receive != nullptr && !fits(receive->request, message)) receive = receive->link.next;
        return receive;
    }
    Place take(MessageReceive& receive, std::uint32_t length);
    // Gives false, and does nothing, for a multi-receive whose earlier completions have taken all the room.
    bool complete(const Place& place, const Heading& message, spindrift_status status);

    // Ends each receive that is still open and that `picks`. Gives their number.
    template <typename Picks>
    std::size_t stop_if(spindrift_status status, Picks picks) {
        std::size_t count = 0;
        for_each_open([&](MessageReceive& receive) {
            if (!picks(receive.request)) return;
            stop(receive, status);
            ++count;
        });
        return count;
    }
    template <typename Visitor>
    void for_each_open(Visitor visit) {
        pool_.for_each([&](MessageReceive& receive) {
            if (receive.link.linked()) visit(receive);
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
    std::array<List<MessageReceive, &MessageReceive::link>, kQueueLists> open_;
};

}  // namespace spindrift::ses
