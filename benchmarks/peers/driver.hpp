// What the drivers of UCX and libfabric share. They do the work of `spindrift perf` in its own measuring loop:
//
//   DRIVER serve|measure FOLDER write|read|fetch-add SIZE DEPTH SECONDS [PROVIDER]
//
// The two ends meet through files in the folder. As in Spindrift, an operation ends once the target has applied it.
#pragma once

#include <vector>

#include "apps/traffic/meter.hpp"
#include "apps/traffic/work.hpp"
#include "base/bytes.hpp"
#include "base/clock.hpp"

namespace spindrift::bench {

struct Order {
    bool serves;
    std::string folder;
    apps::Work work;
    Duration duration;
    std::string provider;
};

// How to reach one end and its memory.
struct Card {
    std::vector<std::byte> address;
    std::vector<std::byte> key;
    std::uint64_t base = 0;  // what the other end adds to an offset
};

// Reads the command line and calls `run`. Gives the exit status.
int driver_main(std::span<char*> arguments, void (*run)(const Order&));

// Gives the other end's card, once it is there.
Card exchange(const Order& order, const Card& own);

// Each end marks its memory as its own, so that the end which data flows to can tell that some did.
void mark(const Order& order, MutableBytes memory);
void require_data_moved(const Order& order, Bytes memory);

void print_result(const Order& order, const apps::Tally& tally);  // throws if an operation failed

template <apps::Load Stack>
void drive(const Order& order) {
    using namespace std::chrono_literals;
    Stack stack{order};
    mark(order, stack.memory());
    stack.connect(exchange(order, stack.card()));
    if (order.serves) {
        while (!apps::interrupted()) stack.poll();
    } else {
        const Clock clock;
        apps::Tally first;  // a stack may refuse work until it has connected
        while (first.count() == 0 && first.clean() && !apps::interrupted()) measure(stack, clock, {0s, 1}, first);
        apps::Tally tally;
        tally.add_faults_of(first);
        warm_up_and_measure(stack, clock, 20ms, {order.duration, order.work.depth}, tally,
                            [] { return apps::NamedCounters{}; });
        print_result(order, tally);
    }
    require_data_moved(order, stack.memory());
}

}  // namespace spindrift::bench
