#include "fabric/simulate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "fabric/hosts.hpp"
#include "fabric/payloads.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint64_t kInitialWord = 0x0123'4567'89ab'cdef;

std::uint64_t operand_of(std::uint32_t flow) { return mix_bits(flow + 1); }

std::string failure_of(std::uint16_t status) {
    if (status == SPINDRIFT_PEER_TIMEOUT || status == SPINDRIFT_KEY_MISMATCH)
        return "the peer was silent for peer-timeout";
    if (status == SPINDRIFT_MTU_MISMATCH) return "the path delivered none of its full packets";
    return fmt::format("it ended with status {}", status);
}

// An engine gives up on a silent peer by itself. The patience catches a peer that answers while nothing gets through.
Tally tally_of(const Scenario& scenario) {
    return {scenario.flows.size(), 2 * std::min<Duration>(scenario.peer_timeout, kLatestTime),
            "no data arrived anywhere for twice peer-timeout"};
}

// Hosts that post the scenario's flows and check their bytes.
class FlowHosts final : public Hosts {
public:
    FlowHosts(const Scenario& scenario, const Dimensions& dimensions)
        : Hosts{scenario, dimensions, tally_of(scenario)},
          payloads_{scenario.flows},
          transfers_(scenario.flows.size()),
          results_(scenario.flows.size()),
          hosts_(scenario.fabric.hosts) {
        const Fabric& fabric = scenario.fabric;
        std::vector<std::uint32_t> flows(fabric.hosts);
        std::vector<std::set<std::pair<std::uint32_t, std::uint8_t>>> contexts(fabric.hosts);
        for (const Flow& flow : scenario.flows) {
            ++flows[flow.source];
            ++flows[flow.destination];
            contexts[flow.source].emplace(flow.destination, flow.traffic_class);
            contexts[flow.destination].emplace(flow.source, flow.traffic_class);
        }

        for (std::uint32_t host = 0; host < fabric.hosts; ++host) {
            add_engine(flows[host], static_cast<std::uint32_t>(contexts[host].size()));
        }

        std::vector<std::uint32_t> order(scenario.flows.size());
        std::iota(order.rbegin(), order.rend(), 0);
        std::ranges::stable_sort(order, std::ranges::greater{},
                                 [&](std::uint32_t index) { return scenario.flows[index].start; });
        for (const std::uint32_t index : order) {
            const Flow& flow = scenario.flows[index];
            hosts_[flow.source].unstarted.push_back(index);
            std::uint64_t& largest = hosts_[flow.destination].largest_send;
            if (flow.verb == Verb::send) largest = std::max(largest, flow.bytes);
        }
    }

    void wake(std::uint32_t host, Picoseconds now) override {
        Hosts::wake(host, now);
        std::vector<std::uint32_t>& unstarted = hosts_[host].unstarted;
        for (; !unstarted.empty() && scenario_.flows[unstarted.back()].start <= now; unstarted.pop_back()) {
            start(unstarted.back(), now);
        }
    }

    void reap(std::uint32_t host, Picoseconds now) override {
        spindrift_completion completion;
        while (engines_[host].poll({&completion, 1}) == 1) {
            if (completion.verb == SPINDRIFT_RECEIVE) {
                take_message(host, completion);
            } else {
                end(completion, now);
            }
        }
    }

    Picoseconds next_wake(std::uint32_t host) const override {
        const std::vector<std::uint32_t>& unstarted = hosts_[host].unstarted;
        const Picoseconds timer = model_time(engines_[host].next_deadline());
        return unstarted.empty() ? timer : std::min(timer, scenario_.flows[unstarted.back()].start);
    }

    // Flows that have not ended get `reason` as their failure.
    std::vector<FlowResult> take_results(std::string_view reason) {
        for (FlowResult& flow : results_) {
            if (!flow.completion_time && flow.failure.empty()) flow.failure = reason;
        }
        return std::move(results_);
    }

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

    void start(std::uint32_t index, Picoseconds now) {
        const Flow& flow = scenario_.flows[index];
        engine::Engine& source = engines_[flow.source];
        spindrift_op operation{.traffic_class = flow.traffic_class,
                               .peer = granted(source.add_peer({address_of(flow.destination)})),
                               .length = flow.bytes,
                               .context = index};
        prepare_target(index, operation, now);
        ++tally_.started;
        tally_.last_start = now;
        const engine::Posted posted = source.post({&operation, 1}, engine_time(now));
        if (posted.accepted == 0) end({.context = index, .status = static_cast<std::uint16_t>(posted.status)}, now);
    }

    void prepare_target(std::uint32_t index, spindrift_op& operation, Picoseconds now) {
        const Flow& flow = scenario_.flows[index];
        Host& target = hosts_[flow.destination];
        Transfer& transfer = transfers_[index];
        // A receive takes whichever message comes first, so each must fit the largest.
        transfer.landing = payloads_.make_landing(flow.verb == Verb::send ? target.largest_send : flow.bytes);
        const MutableBytes landing = transfer.landing.bytes;
        const MutableBytes source = payloads_.source(index, flow.bytes);
        const auto expose = [&](MutableBytes memory, unsigned rights) {
            operation.key = transfer.key = granted(engines_[flow.destination].add_region(memory, rights));
        };

        if (flow.verb == Verb::write) {
            operation.verb = SPINDRIFT_WRITE;
            operation.buffer = source.data();
            expose(landing, SPINDRIFT_REMOTE_WRITE);
        } else if (flow.verb == Verb::read) {
            operation.verb = SPINDRIFT_READ;
            operation.buffer = landing.data();
            expose(source, SPINDRIFT_REMOTE_READ);
        } else if (flow.verb == Verb::send) {
            operation.verb = SPINDRIFT_SEND;
            operation.buffer = source.data();
            const spindrift_op receive{
                .verb = SPINDRIFT_RECEIVE, .buffer = landing.data(), .length = landing.size(), .context = index};
            engines_[flow.destination].post({&receive, 1}, engine_time(now));
            target.inbound.push_back(index);
        } else {
            operation.verb = flow.verb == Verb::add ? SPINDRIFT_ATOMIC : SPINDRIFT_FETCH_ATOMIC;
            operation.atomic = flow.verb == Verb::swap           ? SPINDRIFT_SWAP
                               : flow.verb == Verb::compare_swap ? SPINDRIFT_COMPARE_SWAP
                                                                 : SPINDRIFT_ADD;
            operation.value = operand_of(index);
            operation.compare = kInitialWord;
            operation.length = 0;
            std::memcpy(landing.data(), &kInitialWord, sizeof kInitialWord);
            expose(landing, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE);
        }
    }

    void take_message(std::uint32_t host, const spindrift_completion& completion) {
        std::vector<std::uint32_t>& inbound = hosts_[host].inbound;
        Landing& landing = transfers_[completion.context].landing;
        const auto sender = std::ranges::find_if(inbound, [&](std::uint32_t index) {
            return completion.status == SPINDRIFT_OK && scenario_.flows[index].bytes == completion.length &&
                   payloads_.matches(index, landing.bytes.first(completion.length)) &&
                   engines_[host].address_of(completion.peer) ==
                       engine::PeerAddress{address_of(scenario_.flows[index].source)};
        });
        if (sender != inbound.end()) {
            transfers_[*sender].received = true;
            inbound.erase(sender);
        }
        payloads_.release(landing);
    }

    void end(const spindrift_completion& completion, Picoseconds now) {
        const auto index = static_cast<std::uint32_t>(completion.context);
        const Flow& flow = scenario_.flows[index];
        FlowResult& result = results_[index];
        ++tally_.ended;
        if (completion.status == SPINDRIFT_OK) {
            result.completion_time = now - flow.start;
            result.mismatch = !is_intact(index, completion);
        } else {
            result.failure = failure_of(completion.status);
        }
        if (flow.verb == Verb::send) return;
        engines_[flow.destination].revoke(transfers_[index].key);
        payloads_.release(transfers_[index].landing);
    }

    bool is_intact(std::uint32_t index, const spindrift_completion& completion) const {
        const Verb verb = scenario_.flows[index].verb;
        const Transfer& transfer = transfers_[index];
        if (verb == Verb::send) return transfer.received;
        if (!is_atomic(verb)) return payloads_.matches(index, transfer.landing.bytes);

        std::uint64_t word = 0;
        std::memcpy(&word, transfer.landing.bytes.data(), sizeof word);
        const bool adds = verb == Verb::add || verb == Verb::fetch_add;
        return word == operand_of(index) + (adds ? kInitialWord : 0) &&
               (verb == Verb::add || completion.value == kInitialWord);
    }

    Payloads payloads_;
    std::vector<Transfer> transfers_;
    std::vector<FlowResult> results_;
    std::vector<Host> hosts_;
};

void summarise(const Scenario& scenario, Result& result) {
    std::vector<Picoseconds> times;
    double total_time = 0;
    double bytes = 0;
    double rates = 0;
    double squared_rates = 0;
    for (std::size_t index = 0; index < result.flows.size(); ++index) {
        const FlowResult& flow = result.flows[index];
        if (!flow.completion_time) continue;
        const Picoseconds time = times.emplace_back(*flow.completion_time);
        result.mismatches += flow.mismatch ? 1 : 0;
        result.makespan = std::max(result.makespan, scenario.flows[index].start + time);
        total_time += static_cast<double>(time.count());
        bytes += static_cast<double>(scenario.flows[index].bytes);
        const double rate = static_cast<double>(scenario.flows[index].bytes) / in_microseconds(time);
        rates += rate;
        squared_rates += rate * rate;
    }
    result.completed = times.size();
    if (times.empty()) return;
    std::ranges::sort(times);
    const auto count = static_cast<double>(times.size());
    result.max_fct = times.back();
    result.throughput_gbps = bytes * 8 / 1000 / in_microseconds(result.makespan);
    result.p99_fct = times[(times.size() * 99 + 99) / 100 - 1];
    result.mean_fct = Picoseconds{static_cast<std::int64_t>(total_time / count)};
    result.fairness = squared_rates > 0 ? rates * rates / (count * squared_rates) : 1;
}

}  // namespace

Result simulate(const Scenario& scenario, const std::function<bool(const Progress&)>& report) {
    validate(scenario);
    Fabric tagged = scenario.fabric;
    tagged.csig = scenario.csig();
    const Dimensions dimensions = measure(tagged);
    FlowHosts hosts{scenario, dimensions};
    Result result{.ideal = ideal_makespan(scenario.fabric, dimensions, scenario.flows)};
    result.flows = hosts.take_results(run_network(scenario, dimensions, hosts, scenario.traced, report, result));
    summarise(scenario, result);
    return result;
}

}  // namespace spindrift::fabric
