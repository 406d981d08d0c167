#pragma once

#include "apps/frame/command.hpp"
#include "port/port.hpp"
#include "settings/settings.hpp"
#include "spindrift/spindrift.hpp"

namespace spindrift::apps {

// The settings, with the tool's one departure from the library's defaults: each end polls for itself.
settings::Settings tool_settings(const Invocation& invocation, settings::Settings defaults = {});

// The node that a command works on, and what the public interface does not tell of it.
class ToolNode {
public:
    explicit ToolNode(settings::Settings settings);  // throws InputError

    const settings::Settings& settings() const { return settings_; }
    const spindrift_node_info& info() const { return info_; }
    bool has_both_ends() const { return info_.ends == 2; }
    // Where polling threads may run.
    const std::vector<unsigned>& cpus() const { return cpus_; }
    // The same if the user narrowed them. Otherwise none: the scheduler knows better where other processes poll.
    std::vector<unsigned> chosen_cpus() const;

    Endpoint open_endpoint() { return node_.open_endpoint(); }
    const port::PortInfo& port_info(std::size_t end = 0) const;
    const engine::Config& config() const;  // of the first end: the settings, with what the port chose
    // For a caller that has stopped polling that end, with `progress` inline.
    port::Port& bare_port(std::size_t end = 0) const;

private:
    settings::Settings settings_;
    Node node_;
    std::vector<unsigned> cpus_;
    spindrift_node_info info_;
};

}  // namespace spindrift::apps
