#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "base/timers.hpp"
#include "ses/completions.hpp"
#include "ses/context_index.hpp"
#include "ses/pieces.hpp"

namespace spindrift::ses {

struct Receive {
    spindrift_op request;
    std::uint32_t capacity;
    Link<Receive> link;
    Timer timer;
    PieceCursor cursor;
    Receive** holder = nullptr;  // where the message that is filling it keeps its pointer

    void place(std::uint32_t offset, Bytes data);
};

// The posted receives. They are local, so a cancel or a deadline takes one back at once, even from a message that has
// begun to fill it; that message's sender then tries again.
class Receives {
public:
    Receives(std::uint32_t capacity, Completions& completions)
        : pool_{capacity}, timers_{capacity}, by_context_{pool_}, completions_{completions} {}

    void post(const spindrift_op& request, std::uint32_t capacity, Time now);
    bool cancel(std::uint64_t context);
    void fail_all(spindrift_status status);

    // Points `holder` at the oldest receive, if there is one. It becomes null again when the receive ends.
    void match(Receive*& holder);
    // The message came to nothing, so the receive waits for the next one.
    void put_back(Receive& receive);
    void complete(Receive& receive, spindrift_completion completion);

    Time next_deadline() const { return timers_.next(); }
    void expire(Time now);
    std::size_t size() const { return pool_.size(); }

private:
    void end(Receive& receive, spindrift_status status);

    Pool<Receive> pool_;
    List<Receive, &Receive::link> waiting_;
    Timers<Receive, &Receive::timer> timers_;
    ContextIndex<Receive> by_context_;
    Completions& completions_;
};

}  // namespace spindrift::ses
