#include "runtime/directory.hpp"

#include <algorithm>
#include <mutex>

namespace spindrift::runtime {
namespace {

struct State {
    std::mutex mutex;
    Directory ports;
};

// Never destroyed: readers' threads, and a static node, outlive main().
State& state() {
    static auto* const only = new State;
    return *only;
}

}  // namespace

void list_endpoint(Endpoint& endpoint, const void* port, const std::string& description) {
    const std::scoped_lock lock{state().mutex};
    Directory& ports = state().ports;
    const auto known = std::ranges::find(ports, port, [](const auto& entry) { return entry.second.identity; });
    if (known != ports.end()) return known->second.endpoints.push_back(&endpoint);
    unsigned number = 0;
    while (ports.contains(number)) ++number;
    ports[number] = {port, description, {&endpoint}};
}

void unlist_endpoint(Endpoint& endpoint) {
    const std::scoped_lock lock{state().mutex};
    for (auto& [number, port] : state().ports) std::erase(port.endpoints, &endpoint);
    std::erase_if(state().ports, [](const auto& entry) { return entry.second.endpoints.empty(); });
}

void visit_directory(const std::function<void(const Directory&)>& visit) {
    const std::scoped_lock lock{state().mutex};
    visit(state().ports);
}

}  // namespace spindrift::runtime
