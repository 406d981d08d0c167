// Writes for a while, and prints its own statistics. Meanwhile `spindrift top` and dpdk-telemetry.py can read them too.
// Usage: watch [SECONDS]
#include <iostream>
#include <spindrift/spindrift.hpp>
#include <thread>

int main(int argc, char** argv) try {
    using Clock = std::chrono::steady_clock;
    const std::chrono::duration<double> length{argc > 1 ? std::stod(argv[1]) : 5};
    spindrift::Node node;
    spindrift::Endpoint sender = node.open_endpoint();
    spindrift::Endpoint receiver = node.open_endpoint();
    const std::vector<std::byte> data(64 << 10, std::byte{7});
    std::vector<std::byte> memory(data.size());
    const spindrift::Region region = receiver.expose(memory);
    const spindrift::Op write = spindrift::op::write(sender.import_region(region.handle()), 0, data);

    for (const Clock::time_point start = Clock::now(); Clock::now() - start < length;) {
        for (int i = 0; i < 100; ++i) {
            if (sender.post(write) != SPINDRIFT_OK || sender.wait()->status != SPINDRIFT_OK) return 1;
        }
        for (const spindrift_flow& flow : sender.flows()) {
            std::cout << flow.peer << ": round trip " << flow.smoothed_rtt_ns << " ns, window " << flow.window << " B, "
                      << sender.paths().size() << " paths, " << flow.retransmits << " resent; ";
        }
        std::cout << "p99 " << spindrift_latency_ns(sender.get(), 0.99) << " ns" << std::endl;
        std::this_thread::sleep_for(std::chrono::milliseconds{200});
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
