// Two ranks sum their vectors. Each would usually be a process of its own; here they are the two ends of a ring pair.
#include <array>
#include <future>
#include <iostream>
#include <spindrift/collective.hpp>

namespace {

bool sum(spindrift::Endpoint endpoint, const spindrift::Group::Options& options) {
    spindrift::Group group{endpoint, options};
    std::array<float, 3> vector{1, 2, static_cast<float>(options.rank)};
    if (group.post(spindrift::op::all_reduce(vector.data(), vector.data(), vector.size())) != SPINDRIFT_OK)
        return false;
    const spindrift::Completion done = *endpoint.wait();
    if (options.rank == 0) {
        std::cout << spindrift::status_text(done) << ": " << vector[0] << ' ' << vector[1] << ' ' << vector[2] << '\n';
    }
    return done.status == SPINDRIFT_OK;
}

}  // namespace

int main() {
    spindrift::Node node;
    const spindrift::Endpoint alice = node.open_endpoint();
    const spindrift::Endpoint bob = node.open_endpoint();
    const std::vector<std::string> addresses{alice.address(), bob.address()};

    std::future<bool> other = std::async(std::launch::async, [&] { return sum(bob, {addresses, 1}); });
    return sum(alice, {addresses, 0}) && other.get() ? 0 : 1;
}
