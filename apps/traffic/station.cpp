#include "apps/traffic/station.hpp"

#include "drivers/node.hpp"
#include "runtime/cpus.hpp"

namespace spindrift::apps {

runtime::Settings tool_settings(const Invocation& invocation, runtime::Settings defaults) {
    defaults.progress = runtime::Progress::in_line;
    return runtime::load_settings(invocation.settings, std::move(defaults));
}

Station::Station(runtime::Settings settings)
    : settings_{std::move(settings)},
      node_{drivers::open_node(settings_)},
      cpus_{runtime::polling_cpus(settings_, port_info().numa_node)},
      info_{node_.info()} {}

std::vector<unsigned> Station::chosen_cpus() const {
    return cpus_.size() < runtime::caller_cpus().size() ? cpus_ : std::vector<unsigned>{};
}

const runtime::PortInfo& Station::port_info(std::size_t end) const { return node_.get()->port_info(end); }

runtime::Port& Station::bare_port(std::size_t end) const { return node_.get()->bare_port(end); }

}  // namespace spindrift::apps
