#pragma once

#include <thread>

#include "port/router.hpp"
#include "runtime/endpoint.hpp"
#include "settings/settings.hpp"

namespace spindrift::runtime {

// Settings with their congestion programs and keys loaded. Throws InputError, before any port has been touched.
settings::Settings load_files(settings::Settings settings);

// The endpoints of a link, and the threads behind them.
class Node {
public:
    Node(const settings::Settings& settings, port::Link link, const Clock& clock = {});  // throws InputError
    ~Node();

    Endpoint* open_endpoint();  // null if all are open; throws InputError
    void close_endpoint(Endpoint& endpoint);
    std::vector<Endpoint*> shut_down();       // flushes and shuts down the open endpoints, and gives them
    void load_keys(const std::string& path);  // empty for the setting key-file; throws InputError

    std::size_t ends() const { return ends_.size(); }
    settings::Progress progress() const { return settings_.progress; }
    const std::string& description() const { return description_; }
    const port::PortInfo& port_info(std::size_t end) const { return ends_.at(end).info; }
    const engine::Config& config(std::size_t end) const { return ends_.at(end).config; }
    // The device's first queue, below every layer. Only for a caller that alone polls this end, and is not doing so.
    port::Port& bare_port(std::size_t end) const { return *ends_.at(end).bare_port; }

private:
    struct End {
        port::PortInfo info;
        IpPrefix address;
        engine::Config config;
        port::Port* bare_port;
        std::unique_ptr<port::RouterGroup> routers;
    };
    struct Seat {
        std::size_t end;
        std::unique_ptr<Endpoint> endpoint;
        std::atomic<bool>& open;  // the routers read it too
    };

    std::unique_ptr<port::Port> port_for(Endpoint& endpoint, const End& end) const;
    std::size_t polling_threads() const;
    void start_threads(const std::vector<unsigned>& cpus, Idler::Policy idle, const Clock& clock);

    settings::Settings settings_;
    std::string description_;
    Bell bell_;
    std::vector<End> ends_;
    std::mutex seating_;
    std::vector<Seat> seats_;  // in the order of opening: by number, and then by end
    std::vector<std::jthread> threads_;
};

}  // namespace spindrift::runtime
