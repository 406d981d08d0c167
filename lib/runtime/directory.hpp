#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace spindrift::runtime {

class Endpoint;

// The open endpoints of this process, by port, for those who read statistics without a handle.
struct ListedPort {
    const void* identity;
    std::string description;
    std::vector<Endpoint*> endpoints;  // never empty
};
using Directory = std::map<unsigned, ListedPort>;  // a port takes the lowest free number

// No endpoint closes during the visit.
inline void visit_directory(const std::function<void(Directory&)>& visit) {
    static constinit std::mutex mutex;
    static auto* const ports = new Directory;  // never destroyed: readers' threads, and a static node, outlive main()
    const std::scoped_lock lock{mutex};
    visit(*ports);
}

inline void list_endpoint(Endpoint& endpoint, const void* port, const std::string& description) {
    visit_directory([&](Directory& ports) {
        const auto known = std::ranges::find(ports, port, [](const auto& entry) { return entry.second.identity; });
        if (known != ports.end()) return known->second.endpoints.push_back(&endpoint);
        unsigned number = 0;
        while (ports.contains(number)) ++number;
        ports[number] = {port, description, {&endpoint}};
    });
}

inline void unlist_endpoint(Endpoint& endpoint) {
    visit_directory([&](Directory& ports) {
        for (auto& [number, port] : ports) std::erase(port.endpoints, &endpoint);
        std::erase_if(ports, [](const auto& entry) { return entry.second.endpoints.empty(); });
    });
}

}  // namespace spindrift::runtime
