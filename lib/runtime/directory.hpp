#pragma once

#include <functional>
#include <map>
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

void list_endpoint(Endpoint& endpoint, const void* port, const std::string& description);
void unlist_endpoint(Endpoint& endpoint);
// No endpoint closes during the visit.
void visit_directory(const std::function<void(const Directory&)>& visit);

}  // namespace spindrift::runtime
