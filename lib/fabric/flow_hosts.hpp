#pragma once

#include <vector>

#include "fabric/hosts.hpp"
#include "fabric/payloads.hpp"

namespace spindrift::fabric {

// Hosts that post the scenario's flows and check their bytes.
class FlowHosts final : public Hosts {
public:
    FlowHosts(const Scenario& scenario, const Dimensions& dimensions);

    void wake(std::uint32_t host, Picoseconds now) override;
    void reap(std::uint32_t host, Picoseconds now) override;
    Picoseconds next_wake(std::uint32_t host) const override;

    std::size_t flows_under_way() const { return started_ - ended_; }
    std::size_t flows_ended() const { return ended_; }
    Picoseconds last_start() const { return last_start_; }
    // Fills in the flows and the engines' counters. Flows that have not ended get `reason` as their failure.
    void report(Result& result, std::string_view reason);

private:
    struct Host {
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
    void take_message(std::uint32_t host, const spindrift_completion& completion);
    void end(const spindrift_completion& completion, Picoseconds now);
    bool is_intact(std::uint32_t index, const spindrift_completion& completion) const;

    Payloads payloads_;
    std::vector<Transfer> transfers_;
    std::vector<FlowResult> results_;
    std::vector<Host> hosts_;
    std::size_t started_ = 0;
    std::size_t ended_ = 0;
    Picoseconds last_start_{0};
};

}  // namespace spindrift::fabric
