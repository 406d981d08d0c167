#pragma once

#include <unordered_map>

#include "completion_queue.hpp"
#include "counter.hpp"

namespace spindrift::libfabric {

// Spindrift stops what depends on a failure only until the shared endpoint has polled that. These are the failures that
// have been polled and that the program has not read, from a queue or a counter. All needs the shared endpoint's lock.
class UnreadFailures {
public:
    // After the queue and the counter, one of which may be null, have been given it.
    void add(spindrift_peer peer, bool was_ordered, const CompletionQueue* queue, const Counter* counter) {
        const Unread* const earlier = find(peer);
        const Unread latest{.queue = queue,
                            .position = queue != nullptr ? queue->pushed() : 0,
                            .counter = counter,
                            .looks = counter != nullptr ? counter->looks_at_failures() : 0,
                            .was_ordered = was_ordered || (earlier != nullptr && earlier->was_ordered),
                            .is_fenced = earlier != nullptr && earlier->is_fenced};
        by_peer_[peer] = latest;
    }

    // For one part of a transfer, which add() follows when the last part has ended.
    void add_unreported(spindrift_peer peer, bool was_ordered) { add(peer, was_ordered, nullptr, nullptr); }

    void add_fence(spindrift_peer peer) {
        if (Unread* const unread = find(peer)) unread->is_fenced = true;
    }

    bool stop(const spindrift_op& op) {
        const Unread* const unread = by_peer_.empty() ? nullptr : find(op.peer);
        return unread != nullptr &&
               (op.verb == SPINDRIFT_FENCE || unread->is_fenced || (unread->was_ordered && keeps_order(op)));
    }

private:
    struct Unread {
        const CompletionQueue* queue;
        std::uint64_t position;
        const Counter* counter;
        std::uint64_t looks;
        bool was_ordered;
        bool is_fenced;
    };

    Unread* find(spindrift_peer peer) {
        const auto found = by_peer_.find(peer);
        if (found == by_peer_.end()) return nullptr;
        Unread& unread = found->second;
        const bool is_read = (unread.queue != nullptr && unread.queue->popped() >= unread.position) ||
                             (unread.counter != nullptr && unread.counter->looks_at_failures() != unread.looks);
        if (!is_read) return &unread;
        by_peer_.erase(found);
        return nullptr;
    }

    std::unordered_map<spindrift_peer, Unread> by_peer_;
};

}  // namespace spindrift::libfabric
