#pragma once

#include <deque>

#include "tests/soak/lane.hpp"

namespace spindrift::soak {

struct Arrangement {
    std::string name;
    Node::Options settings;
    bool ring = false;  // two endpoints on one node's ring pair, and not three nodes on UDP
};

// Hosts that all talk to each other over faulty links, while all but the first restart now and then, and all swap
// their congestion programs.
class Cluster {
public:
    // `interval` is the mean time between two restarts.
    Cluster(Arrangement arrangement, Duration interval, std::uint64_t seed);
    ~Cluster();

    // With `busy` false, what is under way ends and nothing new begins. Throws Violation.
    void turn(Time now, bool busy);
    bool idle() const;
    bool whole() const { return down_ == nullptr; }

    const std::string& name() const { return arrangement_.name; }
    Totals totals() const;

private:
    void open(Host& host, Time now);
    void close(Host& host, Time now);
    void swap_program(Host& host);
    bool reap(Host& host);
    Time soon(Time now, Duration mean);

    Arrangement arrangement_;
    Duration interval_;
    Random random_;
    Totals totals_;
    std::optional<Node> ring_;
    std::deque<Host> hosts_;
    std::deque<Lane> lanes_;
    Host* down_ = nullptr;
    Time next_change_;  // when a host goes down, or comes back
    Time next_swap_{};
};

}  // namespace spindrift::soak
