#pragma once

#include "runtime/inbox.hpp"

namespace spindrift::runtime {

// Lets the endpoints at one address share a device's queues, however many it has and wherever it puts each frame.
// An endpoint polls one queue, and any that nobody has polled lately. What belongs to another goes to its inbox.
class SharedQueues {
public:
    SharedQueues(std::vector<std::unique_ptr<Port>> queues, std::uint16_t endpoints);
    ~SharedQueues();

    std::unique_ptr<Port> port_for(std::uint16_t endpoint, FindOwner find_owner);  // must not outlive this object
    Inboxes& inboxes() { return inboxes_; }

private:
    struct Queue;
    class Branch;

    std::vector<Queue> queues_;
    Inboxes inboxes_;
};

}  // namespace spindrift::runtime
