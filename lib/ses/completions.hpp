#pragma once

#include <span>

#include "base/fifo.hpp"
#include "spindrift/verbs.h"

namespace spindrift::ses {

// Room for a completion is claimed before its work is accepted and kept until it is polled, so none is ever lost.
class Completions {
public:
    Completions(std::uint32_t operations, std::uint32_t notifications)
        : queue_{operations + notifications}, operation_room_{operations}, notification_room_{notifications} {}

    bool has_operation_room() const { return operation_room_ > 0; }
    void claim_operation() { --operation_room_; }

    bool has_notification_room() const { return notification_room_ > 0; }
    void notify(const spindrift_completion& notification) {
        --notification_room_;
        push(notification);
    }

    void push(const spindrift_completion& completion) { queue_.push() = completion; }
    std::uint32_t size() const { return queue_.size(); }

    std::size_t poll(std::span<spindrift_completion> out) {
        std::size_t count = 0;
        for (; count < out.size() && !queue_.empty(); queue_.pop()) {
            ++(queue_.front().verb == SPINDRIFT_NOTIFICATION ? notification_room_ : operation_room_);
            out[count++] = queue_.front();
        }
        return count;
    }

private:
    Fifo<spindrift_completion> queue_;
    std::uint32_t operation_room_;
    std::uint32_t notification_room_;
};

}  // namespace spindrift::ses
