#include "drivers/node.hpp"

#include "drivers/dpdk/telemetry.hpp"
#include "drivers/link.hpp"

namespace spindrift::drivers {
namespace {

runtime::Link open_observed_link(const runtime::Settings& settings) {
    if (!settings.telemetry) return open_link(dpdk::without_telemetry(settings));
    runtime::Link link = open_link(settings);
    dpdk::serve_telemetry(settings);
    return link;
}

}  // namespace
}  // namespace spindrift::drivers

std::shared_ptr<spindrift_node> spindrift::drivers::open_node(const runtime::Settings& settings) {
    const runtime::Settings loaded = runtime::load_files(settings);
    return std::make_shared<spindrift_node>(loaded, open_observed_link(loaded));
}

spindrift_status spindrift_node_open(const spindrift_node_options* options, spindrift_node** node) {
    return spindrift::runtime::open_node(options, node, spindrift::drivers::open_observed_link);
}
