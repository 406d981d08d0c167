#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

namespace spindrift::libfabric {

class Counter;
class Endpoint;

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
    Counter* counter = nullptr;
    Operation* next_free = nullptr;
    State state = State::free;
    bool reports_success = false;
    std::uint16_t status = 0;  // of its last completion
};

// Grows to the most that were ever under way at once, and then allocates no more.
class Operations {
public:
    Operation& take() {
        if (free_ == nullptr) [[unlikely]]
            free_ = &all_.emplace_back();
        Operation& taken = *free_;
        free_ = taken.next_free;
        return taken;
    }

    void give_back(Operation& operation) {
        operation.state = Operation::State::free;
        operation.next_free = free_;
        free_ = &operation;
    }

    auto begin() { return all_.begin(); }
    auto end() { return all_.end(); }

private:
    std::deque<Operation> all_;
    Operation* free_ = nullptr;
};

}  // namespace spindrift::libfabric
