// Writes a greeting into another endpoint's memory. Both are in this process, so it needs no set-up.
#include <array>
#include <iostream>
#include <spindrift/spindrift.hpp>

int main() {
    spindrift::Node node;
    spindrift::Endpoint alice = node.open_endpoint();
    spindrift::Endpoint bob = node.open_endpoint();

    std::array<char, 32> inbox{};
    spindrift::Region region = bob.expose(std::as_writable_bytes(std::span{inbox}));
    const spindrift::Remote remote = alice.import_region(region.handle());

    const std::string greeting = "Hello over Ultra Ethernet";
    if (alice.post(spindrift::op::write(remote, 0, std::as_bytes(std::span{greeting}))) != SPINDRIFT_OK) return 1;
    const spindrift::Completion done = *alice.wait();

    std::cout << spindrift::status_text(done) << ": " << inbox.data() << '\n';
    return done.status == SPINDRIFT_OK ? 0 : 1;
}
