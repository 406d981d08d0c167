#pragma once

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

// Operations on their way to an endpoint, in order. It posts them in batches, and keeps those that find no room.
class Outbox {
public:
    explicit Outbox(std::size_t usual) { waiting_.reserve(usual); }

    void add(const spindrift_op& operation) { waiting_.push_back(operation); }
    bool empty() const { return waiting_.empty(); }

    // Stops at an operation that is refused for good, and gives the completion that it would have had.
    std::optional<spindrift_completion> flush(Verbs& verbs) {
        if (empty()) return std::nullopt;
        spindrift_status status = SPINDRIFT_OK;
        auto rest = waiting_.begin() + static_cast<std::ptrdiff_t>(verbs.post(waiting_, status));
        std::optional<spindrift_completion> refused;
        if (rest != waiting_.end() && status != SPINDRIFT_TRY_AGAIN) refused = unposted(*rest++, status);
        waiting_.erase(waiting_.begin(), rest);
        return refused;
    }

    // Cancels operations whether they are posted or not. Gives how many were not, and so get no completion.
    std::size_t cancel(Verbs& verbs, std::uint64_t context) {
        verbs.cancel(context);
        return std::erase_if(waiting_, [&](const spindrift_op& operation) { return operation.context == context; });
    }

private:
    static spindrift_completion unposted(const spindrift_op& operation, spindrift_status status) {
        return {.context = operation.context,
                .peer = operation.peer,
                .status = static_cast<std::uint16_t>(status),
                .verb = operation.verb};
    }

    std::vector<spindrift_op> waiting_;
};

}  // namespace spindrift::collective
