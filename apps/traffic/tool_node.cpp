#include "apps/traffic/tool_node.hpp"

#include "api/api.hpp"
#include "settings/cpus.hpp"

namespace spindrift::apps {

settings::Settings tool_settings(const Invocation& invocation, settings::Settings defaults) {
    defaults.progress = settings::Progress::in_line;
    return settings::load_settings(invocation.settings, std::move(defaults));
}

ToolNode::ToolNode(settings::Settings settings)
    : settings_{std::move(settings)},
      node_{api::open_node(settings_)},
      cpus_{settings::polling_cpus(settings_, port_info().numa_node)},
      info_{node_.info()} {}

std::vector<unsigned> ToolNode::chosen_cpus() const {
    return cpus_.size() < settings::caller_cpus().size() ? cpus_ : std::vector<unsigned>{};
}

const port::PortInfo& ToolNode::port_info(std::size_t end) const { return node_.get()->port_info(end); }
const engine::Config& ToolNode::config() const { return node_.get()->config(0); }

port::Port& ToolNode::bare_port(std::size_t end) const { return node_.get()->bare_port(end); }

}  // namespace spindrift::apps
