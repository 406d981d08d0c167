#pragma once

#include "port/handoff_ring.hpp"

namespace spindrift::port {

// Lets the endpoints at one address share a device's queues, however many it has and wherever it puts each frame.
// An endpoint polls one queue, and any that nobody has polled lately. What belongs to another goes to its handoff ring.
class SharedQueues {
public:
    SharedQueues(std::vector<std::unique_ptr<Port>> queues, std::uint16_t endpoints);
    ~SharedQueues();

    std::unique_ptr<Port> port_for(std::uint16_t endpoint, FindOwner find_owner);  // must not outlive this object
    HandoffRings& rings() { return rings_; }

private:
    struct Queue;
    class Branch;

    std::vector<Queue> queues_;
    HandoffRings rings_;
};

}  // namespace spindrift::port
