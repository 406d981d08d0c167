#include "api/open.hpp"

#include "api/telemetry_socket.hpp"
#include "drivers/link.hpp"

namespace spindrift::api {
namespace {

port::Link open_observed_link(const settings::Settings& settings) {
    if (!settings.telemetry) return drivers::open_link(without_telemetry(settings));
    port::Link link = drivers::open_link(settings);
    serve_telemetry(settings);
    return link;
}

}  // namespace
}  // namespace spindrift::api

std::shared_ptr<spindrift_node> spindrift::api::open_node(const settings::Settings& settings) {
    const settings::Settings loaded = runtime::load_files(settings);
    return std::make_shared<spindrift_node>(loaded, open_observed_link(loaded));
}

spindrift_status spindrift_node_open(const spindrift_node_options* options, spindrift_node** node) {
    return spindrift::api::open_node(options, node, spindrift::api::open_observed_link);
}
