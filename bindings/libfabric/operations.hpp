#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <set>
#include <utility>

#include "pieces.hpp"

namespace spindrift::libfabric {

class Counter;
class Endpoint;
class Group;
struct Life;

// What a completion needs that Spindrift does not keep. Its address is Spindrift's context.
struct Operation {
    enum class State : std::uint8_t {
        free,
        posted,
        claiming,  // a peek that reserves the message that it finds
        claimed,   // it has, and waits for the receive with the same context
        standing,  // stands for all quiet operations of one kind
    };

    Endpoint* endpoint = nullptr;
    void* context = nullptr;
    std::uint64_t flags = 0;  // of its completion
    std::byte* buffer = nullptr;
    std::size_t length = 0;
    std::unique_ptr<Staging> staging;
    Use<Shared> debt;  // for an injected transfer that Spindrift does not know as one
    Counter* counter = nullptr;
    Life* source = nullptr;  // of a receive that names one
    Group* group = nullptr;  // of a collective
    Operation* next_free = nullptr;
    State state = State::free;
    bool reports_success = false;
    bool is_injected = false;
    bool is_ordered = false;
    std::uint8_t other_parts = 0;   // under way: each piece at the target is an operation of Spindrift's
    std::uint16_t part_status = 0;  // of a part that has failed
    std::uint16_t status = 0;       // of its last completion
};

// Grows to the most that were ever under way at once, and then allocates no more.
class Operations {
public:
    Operation& take(Operation&& operation) {
        if (free_ == nullptr) [[unlikely]]
            free_ = &all_.emplace_back();
        Operation& taken = *free_;
        if (is_indexed_) [[unlikely]]
            by_context_.emplace(operation.context, &taken);
        free_ = taken.next_free;
        return taken = std::move(operation);
    }

    void give_back(Operation& operation) {
        if (is_indexed_) [[unlikely]]
            by_context_.erase({operation.context, &operation});
        operation.staging.reset();
        operation.debt = {};
        operation.state = Operation::State::free;
        operation.next_free = free_;
        free_ = &operation;
    }

    // Visits those with this context until `ends` gives true. Only programs that cancel pay for the index.
    template <typename Ends>
    void find(void* context, Ends ends) {
        if (!std::exchange(is_indexed_, true)) {
            for (Operation& each : all_) {
                if (each.state != Operation::State::free) by_context_.emplace(each.context, &each);
            }
        }
        auto each = by_context_.lower_bound({context, nullptr});
        while (each != by_context_.end() && each->first == context && !ends(*each->second)) ++each;
    }

    auto begin() { return all_.begin(); }
    auto end() { return all_.end(); }

private:
    std::deque<Operation> all_;
    Operation* free_ = nullptr;
    bool is_indexed_ = false;
    std::set<std::pair<void*, Operation*>> by_context_;
};

}  // namespace spindrift::libfabric
