#pragma once

#include <list>

#include "runtime/node.hpp"

// What the C interface's handles point to.

struct spindrift_endpoint {
    spindrift::runtime::Endpoint& endpoint;
    spindrift_node& node;
    std::string address;
};

struct spindrift_node : spindrift::runtime::Node {
    using Node::Node;

    std::mutex mutex;
    std::list<spindrift_endpoint> handles;
};

namespace spindrift::runtime {

// spindrift_node_open(), for whoever links in the drivers.
spindrift_status open_node(const spindrift_node_options* options, spindrift_node** node,
                           Link (*open_link)(const Settings&));

}  // namespace spindrift::runtime
