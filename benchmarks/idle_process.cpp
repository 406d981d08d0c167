// Does one operation on the udp port with no setting, and then nothing, until it is killed.
// Usage: idle_process wait|poll|away
#include <poll.h>
#include <unistd.h>

#include <iostream>
#include <spindrift/spindrift.hpp>

int main(int argc, char** argv) try {
    const std::string mode = argc > 1 ? argv[1] : "wait";
    spindrift::Endpoint endpoint = spindrift::Node{{{"port", "udp"}}}.open_endpoint();
    std::byte memory{};
    const spindrift::Region region = endpoint.expose({&memory, 1});
    if (endpoint.post(spindrift::op::read(endpoint.import_region(region.handle()), 0, {})) != SPINDRIFT_OK) return 1;
    endpoint.wait();
    std::cout << "idle" << std::endl;
    if (mode == "wait") endpoint.wait();
    if (mode == "away") pause();
    for (pollfd source{endpoint.descriptor(), POLLIN, 0}; poll(&source, 1, -1) == 1;) {
        if (spindrift::Completion done{}; endpoint.poll({&done, 1}) != 0) return 1;
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
