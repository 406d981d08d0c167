#include "drivers/node.hpp"

#include "drivers/link.hpp"

std::shared_ptr<spindrift_node> spindrift::drivers::open_node(const runtime::Settings& settings) {
    const runtime::Settings loaded = runtime::load_files(settings);
    return std::make_shared<spindrift_node>(loaded, open_link(loaded));
}

spindrift_status spindrift_node_open(const spindrift_node_options* options, spindrift_node** node) {
    return spindrift::runtime::open_node(options, node, spindrift::drivers::open_link);
}
