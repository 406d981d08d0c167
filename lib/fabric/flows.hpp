#pragma once

#include <queue>

#include "fabric/engines.hpp"
#include "fabric/landings.hpp"
#include "fabric/simulate.hpp"
#include "fabric/triggers.hpp"

namespace spindrift::fabric {

// Posts a scenario's flows on the hosts' engines when they are due, and checks their bytes.
class Flows {
public:
    Flows(const Scenario& scenario, Engines& engines);

    // By host. The engines are added after this, and before anything else is called.
    std::vector<Engines::Needs> needs() const;
    void set_controllers();
    bool has_only_credit_into(std::uint32_t host) const { return hosts_[host].credit_only; }
    const Payloads& payloads() const { return payloads_; }

    void begin(Picoseconds time_zero);
    Picoseconds next_start(std::uint32_t host) const {
        return hosts_[host].due.empty() ? Picoseconds::max() : hosts_[host].due.top().first;
    }
    void start_due(std::uint32_t host, Picoseconds now);
    void note_arrivals(Picoseconds now);
    bool take(std::uint32_t host, const spindrift_completion& completion, Picoseconds now);  // false if it is no flow's

    bool done() const { return ended_ == released_; }
    std::size_t ended() const { return ended_; }
    std::size_t running() const { return started_ - ended_; }
    Picoseconds last_start() const { return last_start_; }
    // Flows that have not ended get `reason` as their failure.
    std::vector<FlowResult> take_results(std::string_view reason);

private:
    struct Host {
        using Due = std::pair<Picoseconds, std::uint32_t>;

        std::priority_queue<Due, std::vector<Due>, std::greater<>> due;  // flows that wait only for their time
        std::vector<std::uint32_t> inbound;  // sends that have started and have met no receive yet
        std::uint64_t largest_send = 0;      // to this host
        bool credit_only = false;
    };
    struct Transfer {
        std::uint64_t key = 0;
        std::uint64_t word = 0;  // that an atomic changes
        bool received = false;
    };

    const cc::ProgramPtr& controller_of(const Flow& flow) const;
    void release(std::uint32_t index, Picoseconds now);
    void fire(Trigger::Cause cause, Picoseconds now);
    void start(std::uint32_t index, Picoseconds now);
    void prepare_target(std::uint32_t index, spindrift_op& operation, Picoseconds now);
    void take_message(std::uint32_t host, const spindrift_completion& completion);
    void end(const spindrift_completion& completion, Picoseconds now);
    bool is_intact(std::uint32_t index, const spindrift_completion& completion) const;

    const Scenario& scenario_;
    const std::span<const Flow> flows_ = scenario_.flows;
    Engines& engines_;
    const Payloads payloads_;
    Landings landings_{payloads_, flows_.size()};
    Triggers triggers_{scenario_.triggers, flows_.size()};
    std::vector<Transfer> transfers_;
    std::vector<FlowResult> results_;
    std::vector<Host> hosts_;
    std::size_t released_ = 0, started_ = 0, ended_ = 0;
    Picoseconds time_zero_{0};
    Picoseconds last_start_{0};
};

}  // namespace spindrift::fabric
