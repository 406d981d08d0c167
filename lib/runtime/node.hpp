#pragma once

#include <thread>

#include "port/capture.hpp"
#include "port/sharing.hpp"
#include "runtime/endpoint.hpp"
#include "settings/settings.hpp"

namespace spindrift::runtime {

// Settings with their congestion programs and keys loaded. Throws InputError, before any port has been touched.
settings::Settings load_files(settings::Settings settings);

// The endpoints of a link, and the threads behind them.
class Node {
public:
    Node(const settings::Settings& settings, port::Link link, const Clock& clock = {});  // throws InputError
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
        std::shared_ptr<port::SharedQueues> shared;   // with more than one endpoint
        std::shared_ptr<port::HandoffRings> to_self;  // once an endpoint has a peer at its own address
    };
    struct Seat {
        std::size_t end;
        std::unique_ptr<Endpoint> endpoint;
        bool open = false;
    };

    std::unique_ptr<port::Port> stack_layers(std::unique_ptr<port::Port> port, const Seat& seat) const;
    std::size_t polling_threads() const;
    void start_threads(const std::vector<unsigned>& cpus, Idler::Policy idle, const Clock& clock);
    void set_open(Seat& seat, bool open);

    settings::Settings settings_;
    std::string description_;
    std::shared_ptr<port::CaptureFile> capture_;
    std::vector<End> ends_;
    std::mutex seating_;
    std::vector<Seat> seats_;  // in the order of opening: by number, and then by end
    std::vector<std::jthread> threads_;
};

}  // namespace spindrift::runtime
