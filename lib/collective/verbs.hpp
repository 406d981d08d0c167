#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/bytes.hpp"
#include "spindrift/messages.h"

namespace spindrift::collective {

// All that collectives need of an endpoint: the public verbs, over the C interface or over a bare engine.
class Verbs {
public:
    virtual ~Verbs() = default;
    virtual std::size_t post(std::span<const spindrift_op> operations, spindrift_status& why_not_all) = 0;
    virtual void cancel(std::uint64_t context) = 0;
    virtual std::optional<std::uint64_t> expose(MutableBytes memory, unsigned rights) = 0;
    virtual void revoke(std::uint64_t key) = 0;
};

// Operations on their way to an endpoint, in order for each peer. It posts them in batches, and keeps those that find
// no room. One peer may have none while others have.
class Outbox {
public:
    explicit Outbox(std::size_t usual) { waiting_.reserve(usual); }

    void add(const spindrift_op& operation) { waiting_.push_back(operation); }
    bool empty() const { return waiting_.empty(); }

    // Stops at an operation that is refused for good, and gives the completion that it would have had.
    std::optional<spindrift_completion> flush(Verbs& verbs) {
        std::optional<spindrift_completion> refused;
        full_.clear();
        const auto must_wait = [&](const spindrift_op& each) {
            return std::ranges::binary_search(full_, line_of(each));
        };
        auto kept = waiting_.begin();
        auto next = waiting_.begin();
        for (auto batch_end = waiting_.end(); next != waiting_.end() && !refused;) {
            spindrift_status status = SPINDRIFT_OK;
            next += static_cast<std::ptrdiff_t>(verbs.post({next, batch_end}, status));
            if (next != batch_end && status != SPINDRIFT_TRY_AGAIN) {
                refused = {.context = next->context,
                           .peer = next->peer,
                           .status = static_cast<std::uint16_t>(status),
                           .verb = next->verb};
                ++next;
            } else if (next != batch_end) {
                full_.insert(std::ranges::lower_bound(full_, line_of(*next)), line_of(*next));
            }
            while (next != waiting_.end() && must_wait(*next)) *kept++ = *next++;
            if (next != waiting_.end()) batch_end = std::next(next);
        }
        waiting_.erase(kept, next);
        return refused;
    }

    // Cancels operations whether they are posted or not. Gives how many were not, and so get no completion.
    std::size_t cancel(Verbs& verbs, std::uint64_t context) {
        verbs.cancel(context);
        return std::erase_if(waiting_, [&](const spindrift_op& operation) { return operation.context == context; });
    }

private:
    // Receives from any peer are a line of their own.
    static std::uint64_t line_of(const spindrift_op& operation) {
        const bool names_peer =
            operation.verb != SPINDRIFT_MESSAGE_RECEIVE || (operation.flags & SPINDRIFT_FROM_PEER) != 0;
        return names_peer ? operation.peer : UINT64_MAX;
    }

    std::vector<spindrift_op> waiting_;
    std::vector<std::uint64_t> full_;  // the lines that found no room in this flush, sorted
};

}  // namespace spindrift::collective
