#pragma once

#include <memory>
#include <vector>

#include "engine/engine.hpp"
#include "fabric/dimensions.hpp"
#include "fabric/payloads.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::fabric {

// The dimensions of a fabric that carries the engine's frames.
Dimensions measure(const Fabric& fabric);

// The model's hosts: a real engine each, under an application that posts the scenario's flows and checks their bytes.
class Hosts {
public:
    Hosts(const Scenario& scenario, const Dimensions& dimensions);

    static std::uint32_t host_at(const IpAddress& address);
    const engine::Config& config() const { return hosts_[0].engine.config(); }
    std::size_t max_frame() const { return hosts_[0].engine.max_frame(); }

    void receive(std::uint32_t host, Bytes frame, Picoseconds now);
    bool transmit(std::uint32_t host, engine::TxSlot& slot, Picoseconds now);
    void wake(std::uint32_t host, Picoseconds now);  // runs timers and starts the flows that are due
    void reap(std::uint32_t host, Picoseconds now);  // takes completions
    Picoseconds next_wake(std::uint32_t host) const;

    std::size_t flows_under_way() const { return started_ - ended_; }
    std::size_t flows_ended() const { return ended_; }
    Picoseconds last_start() const { return last_start_; }
    // Fills in the flows and the engines' counters. Flows that have not ended get `reason` as their failure.
    void report(Result& result, std::string_view reason);
    void sample_windows(Sample& sample) const;

private:
    struct Host {
        engine::Engine engine;
        std::vector<std::uint32_t> unstarted;  // flows, the next one last
        std::vector<std::uint32_t> inbound;    // sends that have started and have met no receive yet
        std::uint64_t largest_send = 0;        // to this host
    };
    struct Transfer {
        Landing landing;
        std::uint64_t key = 0;
        bool received = false;
    };

    void start(std::uint32_t index, Picoseconds now);
    void prepare_target(std::uint32_t index, spindrift_op& operation, Picoseconds now);
    void take_message(Host& host, const spindrift_completion& completion);
    void end(const spindrift_completion& completion, Picoseconds now);
    bool is_intact(std::uint32_t index, const spindrift_completion& completion) const;

    const Scenario& scenario_;
    Payloads payloads_;
    std::vector<Transfer> transfers_;
    std::vector<FlowResult> results_;
    std::vector<Host> hosts_;
    std::size_t started_ = 0;
    std::size_t ended_ = 0;
    Picoseconds last_start_{0};
};

}  // namespace spindrift::fabric
