// Spindrift sends to an address, whoever has it now, and a name means one life of one process. So each process
// exposes an empty region whose key is its life, and others ask for that region before they send. An answer is
// trusted for a short lease, which a process outlasts as it opens and as it closes.
#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <map>
#include <string>

#include "spindrift/messages.h"

namespace spindrift::libfabric {

class SharedEndpoint;

inline constexpr std::chrono::milliseconds kLease{20};

// Whether it fails with an ordered operation before it.
constexpr bool keeps_order(const spindrift_op& op) {
    return (op.flags & SPINDRIFT_ORDERED) != 0 || op.verb == SPINDRIFT_MESSAGE_SEND;
}

// Another process, as this one knows it.
struct Life {
    using Clock = std::chrono::steady_clock;
    struct Held {
        spindrift_op op;
        Clock::time_point since;
        std::string injected;
    };

    spindrift_peer peer = 0;
    std::uint64_t number = 0;  // zero for whoever is there, which needs no asking
    unsigned users = 0;
    Clock::time_point asked_at{};
    Clock::time_point trusted_until{};
    unsigned repeats = 0;  // of the question under way
    bool asking = false;
    bool greeted = false;          // it has been told our life
    bool follows_another = false;  // an ordered connection to an earlier life may remain
    bool replaced = false;         // the last life that was heard from its address is another
    bool ended = false;            // its address has denied it
    std::list<Held> held;          // until the answer
};

// All but held() needs the shared endpoint's lock.
class Lives {
public:
    explicit Lives(SharedEndpoint& shared) : shared_{shared} {}

    Life& use(spindrift_peer peer, std::uint64_t number);
    void release(Life& life);

    // As spindrift_post, to that life, or to whoever is there if it is null. The operation may be held, and may end
    // before this returns. The rest of a transfer that has begun must be accepted, and is held while there is no room.
    spindrift_status post(Life* to, const spindrift_op& op, bool must_accept);
    void refresh(Life& life) { renew(life, Life::Clock::now()); }
    bool cancel(std::uint64_t context);  // false if no such operation is held
    // Ends the held operations that may not be applied now that an earlier one has failed.
    void take_failure(spindrift_peer peer, bool was_ordered);

    static bool is_answer(const spindrift_completion& completion) { return (completion.context & kQuestion) != 0; }
    void take_answer(const spindrift_completion& answer);
    void take_greeting(spindrift_peer peer, std::uint64_t number);
    void advance();  // repeats what found no room
    std::size_t held() const { return held_.load(std::memory_order_relaxed); }

private:
    static constexpr std::uint64_t kQuestion = 1;  // in a context, which is otherwise an Operation's address

    auto at(spindrift_peer peer);
    void renew(Life& life, Life::Clock::time_point now);
    void ask(Life& life, Life::Clock::time_point now);
    spindrift_status try_post(Life* to, const spindrift_op& op);
    void hold(Life& life, const spindrift_op& op, Life::Clock::time_point now);
    void send_held(Life& life);
    template <typename Choose>
    std::size_t end_held(Life& life, spindrift_status status, Choose choose);

    SharedEndpoint& shared_;
    std::map<std::pair<spindrift_peer, std::uint64_t>, Life> lives_;
    std::atomic<std::size_t> held_{0};
};

}  // namespace spindrift::libfabric
