#pragma once

#include <thread>

#include "runtime/endpoint.hpp"
#include "runtime/settings.hpp"

namespace spindrift::runtime {

class CaptureFile;
class Inboxes;
class SharedQueues;

// Settings with their congestion programs and keys loaded. Throws InputError, before any port has been touched.
Settings load_files(Settings settings);

// The endpoints of a link, and the threads behind them.
class Node {
public:
    Node(const Settings& settings, Link link, const Clock& clock = {});  // throws InputError
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node();

    Endpoint* open_endpoint();  // null if all are open; throws InputError
    void close_endpoint(Endpoint& endpoint);
    std::vector<Endpoint*> shut_down();                  // flushes and shuts down the open endpoints, and gives them
    void load_keys(const std::string& path);             // empty for the setting key-file; throws InputError
    void deliver_locally(const IpAddress& own_address);  // from now on, for every endpoint there

    std::size_t ends() const { return ends_.size(); }
    const std::string& description() const { return description_; }
    const PortInfo& port_info(std::size_t end) const { return ends_.at(end).info; }
    const engine::Config& config(std::size_t end) const { return ends_.at(end).config; }
    // The device's first queue, below every layer. Only for a caller that alone polls this end, and is not doing so.
    Port& bare_port(std::size_t end) const { return *ends_.at(end).bare_port; }

private:
    struct End {
        PortInfo info;
        IpPrefix address;
        engine::Config config;
        Port* bare_port;
        std::shared_ptr<SharedQueues> shared;  // with more than one endpoint
        std::shared_ptr<Inboxes> to_self;      // once an endpoint has a peer at its own address
    };
    struct Seat {
        std::size_t end;
        std::unique_ptr<Endpoint> endpoint;
        bool open = false;
    };

    std::unique_ptr<Port> stack_layers(std::unique_ptr<Port> port, const Seat& seat) const;
    std::size_t polling_threads() const;
    void start_threads(const std::vector<unsigned>& cpus, Idler::Policy idle, const Clock& clock);
    void set_open(Seat& seat, bool open);

    Settings settings_;
    std::string description_;
    std::shared_ptr<CaptureFile> capture_;
    std::vector<End> ends_;
    std::mutex seating_;
    std::vector<Seat> seats_;  // in the order of opening: by number, and then by end
    std::vector<std::jthread> threads_;
};

}  // namespace spindrift::runtime
