#include "fabric/flows.hpp"

#include <fmt/core.h>

#include <set>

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

bool grants_credit(const cc::ProgramPtr& controller) { return controller && controller->receiver != nullptr; }

}  // namespace

Flows::Flows(const Scenario& scenario, Engines& engines)
    : scenario_{scenario},
      engines_{engines},
      payloads_{flows_.empty() ? 0 : std::ranges::max(flows_, {}, &Flow::bytes).bytes},
      transfers_(flows_.size()),
      results_(flows_.size()),
      hosts_(scenario.fabric.hosts, {.credit_only = grants_credit(scenario.controller)}) {
    for (const Flow& flow : flows_) hosts_[flow.receiver()].credit_only = true;
    for (std::size_t index = 0; index < flows_.size(); ++index) {
        const Flow& flow = flows_[index];
        Host& receiver = hosts_[flow.receiver()];
        receiver.credit_only &= grants_credit(controller_of(flow));
        if (flow.verb == Verb::send) receiver.largest_send = std::max(receiver.largest_send, flow.bytes);
        results_[index].start = flow.start;
    }
}

const cc::ProgramPtr& Flows::controller_of(const Flow& flow) const {
    return flow.controller == 0 ? scenario_.controller : scenario_.flow_controllers.at(flow.controller - 1);
}

std::vector<Engines::Needs> Flows::needs() const {
    std::vector<Engines::Needs> needs(hosts_.size());
    std::set<std::tuple<std::uint32_t, std::uint32_t, std::uint8_t>> contexts;
    for (const Flow& flow : flows_) {
        const auto [low, high] = std::minmax(flow.source, flow.destination);
        const bool is_new = contexts.emplace(low, high, flow.traffic_class).second;
        for (const std::uint32_t host : {low, high}) {
            ++needs[host].operations;
            needs[host].contexts += is_new ? 1 : 0;
        }
        const cc::ProgramPtr& controller = controller_of(flow);
        needs[flow.receiver()].sends_cnps |=
            !scenario_.flow_controllers.empty() && controller && controller->wants_cnps;
    }
    return needs;
}

void Flows::set_controllers() {
    std::vector<cc::ProgramPtr> told;
    for (const cc::ProgramPtr& program : scenario_.flow_controllers) told.push_back(engines_.told_of_fabric(program));
    const auto set = [&](std::uint32_t host, const IpPrefix& peers, const cc::ProgramPtr& program) {
        engines_[host].set_program(SPINDRIFT_CONTROLLER, peers, program, engine_time({}));
    };
    for (const Flow& flow : flows_) {
        if (flow.controller == 0) continue;
        const cc::ProgramPtr& program = told[flow.controller - 1];
        set(flow.sender(), {address_of(flow.receiver()), 32}, program);
        if (!grants_credit(program)) continue;
        // The controller for all addresses hands out an engine's credit. A longer prefix keeps the usual one for
        // sending.
        set(flow.receiver(), {address_of(0), 1}, engines_[flow.receiver()].config().controller);
        set(flow.receiver(), {address_of(0), 0}, program);
    }
}

void Flows::begin(Picoseconds time_zero) {
    time_zero_ = time_zero;
    for (std::uint32_t index = 0; index < flows_.size(); ++index) {
        if (!triggers_.waits(index)) release(index, time_zero);
    }
}

void Flows::release(std::uint32_t index, Picoseconds now) {
    ++released_;
    hosts_[flows_[index].source].due.emplace(std::max(now, time_zero_ + flows_[index].start), index);
}

void Flows::fire(Trigger::Cause cause, Picoseconds now) {
    triggers_.fire(cause, [&](std::uint32_t index) {
        release(index, now);
        engines_.stir(flows_[index].source);
    });
}

void Flows::note_arrivals(Picoseconds now) {
    while (const std::optional<std::uint32_t> index = landings_.take_filled()) fire({*index, true}, now);
}

void Flows::start_due(std::uint32_t host, Picoseconds now) {
    while (next_start(host) <= now) {
        const std::uint32_t index = hosts_[host].due.top().second;
        hosts_[host].due.pop();
        start(index, now);
    }
}

void Flows::start(std::uint32_t index, Picoseconds now) {
    const Flow& flow = flows_[index];
    engine::Engine& source = engines_[flow.source];
    spindrift_op operation{.traffic_class = flow.traffic_class,
                           .peer = granted(source.add_peer({address_of(flow.destination)})),
                           .length = flow.bytes,
                           .context = index};
    prepare_target(index, operation, now);
    ++started_;
    last_start_ = now;
    results_[index].start = now - time_zero_;
    const engine::Posted posted = source.post({&operation, 1}, engine_time(now));
    if (posted.accepted == 0) end({.context = index, .status = static_cast<std::uint16_t>(posted.status)}, now);
}

void Flows::prepare_target(std::uint32_t index, spindrift_op& operation, Picoseconds now) {
    const Flow& flow = flows_[index];
    Transfer& transfer = transfers_[index];
    const MutableBytes source = payloads_.source(index, flow.bytes);
    const auto expose = [&](MutableBytes memory, unsigned rights) {
        operation.key = transfer.key = granted(engines_[flow.destination].add_region(memory, rights));
    };

    if (flow.verb == Verb::write) {
        operation.verb = SPINDRIFT_WRITE;
        operation.buffer = source.data();
        expose(landings_.open(index, flow.bytes), SPINDRIFT_REMOTE_WRITE);
    } else if (flow.verb == Verb::read) {
        operation.verb = SPINDRIFT_READ;
        operation.buffer = landings_.open(index, flow.bytes).data();
        expose(source, SPINDRIFT_REMOTE_READ);
    } else if (flow.verb == Verb::send) {
        operation.verb = SPINDRIFT_SEND;
        operation.buffer = source.data();
        // A receive takes whichever message comes first, so each must fit the largest.
        Host& target = hosts_[flow.destination];
        const MutableBytes landing = landings_.open_for_any(index, target.largest_send, target.inbound);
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
        operation.compare = transfer.word = kInitialWord;
        operation.length = 0;
        expose(std::as_writable_bytes(std::span{&transfer.word, 1}), SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE);
    }
}

bool Flows::take(std::uint32_t host, const spindrift_completion& completion, Picoseconds now) {
    if (completion.context >= flows_.size() || completion.verb == SPINDRIFT_NOTIFICATION) return false;
    if (completion.verb == SPINDRIFT_RECEIVE) {
        take_message(host, completion);
    } else {
        end(completion, now);
    }
    return true;
}

void Flows::take_message(std::uint32_t host, const spindrift_completion& completion) {
    std::vector<std::uint32_t>& inbound = hosts_[host].inbound;
    const auto landing = static_cast<std::uint32_t>(completion.context);
    const std::optional<engine::PeerAddress> from = engines_[host].address_of(completion.peer);
    const auto sender = std::ranges::find_if(inbound, [&](std::uint32_t index) {
        return completion.status == SPINDRIFT_OK && flows_[index].bytes == completion.length &&
               from == engine::PeerAddress{address_of(flows_[index].source)} &&
               landings_.holds(landing, index, completion.length);
    });
    if (sender != inbound.end()) {
        transfers_[*sender].received = true;
        inbound.erase(sender);
    }
    landings_.close(landing);
}

void Flows::end(const spindrift_completion& completion, Picoseconds now) {
    const auto index = static_cast<std::uint32_t>(completion.context);
    const Flow& flow = flows_[index];
    FlowResult& result = results_[index];
    ++ended_;
    if (completion.status == SPINDRIFT_OK) {
        result.completion_time = now - time_zero_ - result.start;
        result.mismatch = !is_intact(index, completion);
        for (const bool on_arrival : {true, false}) fire({index, on_arrival}, now);  // an empty write fills no landing
    } else {
        result.failure = failure_of(completion.status);
    }
    if (flow.verb == Verb::send) return;
    engines_[flow.destination].revoke(transfers_[index].key);
    landings_.close(index);
}

bool Flows::is_intact(std::uint32_t index, const spindrift_completion& completion) const {
    const Verb verb = flows_[index].verb;
    const Transfer& transfer = transfers_[index];
    if (verb == Verb::send) return transfer.received;
    if (!is_atomic(verb)) return landings_.holds(index, index, flows_[index].bytes);

    const bool adds = verb == Verb::add || verb == Verb::fetch_add;
    return transfer.word == operand_of(index) + (adds ? kInitialWord : 0) &&
           (verb == Verb::add || completion.value == kInitialWord);
}

std::vector<FlowResult> Flows::take_results(std::string_view reason) {
    for (std::uint32_t index = 0; index < results_.size(); ++index) {
        FlowResult& flow = results_[index];
        if (flow.completion_time || !flow.failure.empty()) continue;
        flow.failure = triggers_.waits(index) ? "a flow that it waits for did not complete" : reason;
    }
    return std::move(results_);
}

}  // namespace spindrift::fabric
