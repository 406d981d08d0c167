// Replaces the congestion controller under traffic, and rolls it back.
// Usage: swap [CONTROLLER], a built-in's name or an eBPF object such as build/cc/swift.bpf.o
#include <atomic>
#include <iostream>
#include <spindrift/spindrift.hpp>
#include <thread>

int main(int argc, char** argv) try {
    using namespace std::chrono_literals;
    spindrift::Node node;
    spindrift::Endpoint sender = node.open_endpoint();
    spindrift::Endpoint receiver = node.open_endpoint();
    const std::vector<std::byte> data(1 << 20, std::byte{7});
    std::vector<std::byte> memory(data.size());
    const spindrift::Region region = receiver.expose(memory);
    const spindrift::Op write = spindrift::op::write(sender.import_region(region.handle()), 0, data);

    std::atomic<unsigned> written = 0;
    std::atomic<unsigned> failed = 0;
    const std::jthread traffic{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            ++(sender.post(write) == SPINDRIFT_OK && sender.wait()->status == SPINDRIFT_OK ? written : failed);
        }
    }};
    const auto show = [&](const char* when) {
        for (const unsigned enough = written + 10; written < enough && failed == 0;) std::this_thread::sleep_for(1ms);
        for (const spindrift_flow& flow : sender.flows()) {
            std::cout << when << ": " << flow.controller << ", window " << flow.window << " B to " << flow.peer << '\n';
        }
    };

    show("at first");
    // This thread loads and verifies the program while the other keeps writing. Without a prefix, it is for all peers.
    sender.swap_program(SPINDRIFT_CONTROLLER, argc > 1 ? argv[1] : "swift", receiver.address());
    show("swapped");
    sender.roll_back_program(SPINDRIFT_CONTROLLER);
    show("rolled back");
    std::cout << written << " writes, " << failed << " failed\n";
    return failed == 0 ? 0 : 1;
} catch (const spindrift::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
