#include "fabric/hosts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "tss/keygen.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint32_t kFirstAddress = 0xc612'0001;  // 198.18.0.1, of the range set aside for benchmarks
constexpr std::uint64_t kInitialWord = 0x0123'4567'89ab'cdef;
// A controller may take a time of zero for "never", as it may on a real clock.
constexpr Time kEpoch = time_at(1'000'000'000);

Time engine_time(Picoseconds time) { return kEpoch + std::chrono::duration_cast<Duration>(time); }

IpAddress address_of(std::uint32_t host) { return IpAddress::v4(kFirstAddress + host); }

engine::Config common_config(const Fabric& fabric) {
    engine::Config config;
    config.payload_mtu = fabric.payload_mtu;
    config.link_gbps = fabric.link_gbps;
    config.header_bytes = fabric.header_bytes;
    // Nonces must differ between runs of one seed, since the key may be a real one. They change no outcome.
    config.security = {.keys = fabric.keys, .draw_secret = tss::draw_secret};
    return config;
}

engine::Limits limits_for(std::uint32_t flows, std::uint32_t contexts, std::uint64_t pipe_packets) {
    constexpr std::uint32_t kSpare = 16;
    constexpr std::uint32_t kConnectionsPerContext = 8;  // bulk and small, opened by either end, and those closing
    const engine::Limits usual;
    return {.operations = flows + kSpare,
            .notifications = 1,
            .regions = flows + kSpare,
            .peers = contexts + kSpare,
            .connections = std::min<std::uint32_t>(kConnectionsPerContext * contexts + kSpare, 2 * usual.connections),
            .packets = static_cast<std::uint32_t>(
                std::min<std::uint64_t>(16 * (pipe_packets + kSpare) * (contexts + 1), 16 * usual.packets))};
}

// A controller may expect its operator to state how oversubscribed the leaves are.
cc::ProgramPtr told_of_fabric(const cc::ProgramPtr& controller, const Fabric& fabric) {
    if (!controller || fabric.leaves() == 1) return controller;
    auto told = std::make_shared<cc::Program>(*controller);
    for (std::size_t index = 0; index < told->parameter_names.size(); ++index) {
        if (told->parameter_names[index] == "oversubscription-percent" && told->parameters[index] == 0) {
            told->parameters[index] = 100 * fabric.hosts_per_leaf / fabric.spines;
        }
    }
    return told;
}

std::uint64_t operand_of(std::uint32_t flow) { return mix_bits(flow + 1); }

void set_atomic(spindrift_op& operation, Verb verb, std::uint32_t flow) {
    operation.verb = verb == Verb::add ? SPINDRIFT_ATOMIC : SPINDRIFT_FETCH_ATOMIC;
    operation.atomic = verb == Verb::swap           ? SPINDRIFT_SWAP
                       : verb == Verb::compare_swap ? SPINDRIFT_COMPARE_SWAP
                                                    : SPINDRIFT_ADD;
    operation.value = operand_of(flow);
    operation.compare = kInitialWord;
    operation.length = 0;
}

template <typename T>
T granted(const std::optional<T>& resource) {
    if (!resource)
        throw InputError{"a host has more flows or peers than an engine can hold; spread them over more hosts"};
    return *resource;
}

std::string failure_of(std::uint16_t status) {
    if (status == SPINDRIFT_PEER_TIMEOUT || status == SPINDRIFT_KEY_MISMATCH)
        return "the peer was silent for peer-timeout";
    if (status == SPINDRIFT_MTU_MISMATCH) return "the path delivered none of its full packets";
    return fmt::format("it ended with status {}", status);
}

}  // namespace

Dimensions measure(const Fabric& fabric) {
    // Two engines exchange a packet, so the sizes are right whatever the wire format becomes.
    const auto make_engine = [&](std::uint32_t host) {
        engine::Config config = common_config(fabric);
        config.address = address_of(host);
        config.limits = limits_for(1, 1, 1);
        return engine::Engine{config};
    };
    engine::Engine sender = make_engine(0);
    engine::Engine receiver = make_engine(1);
    std::vector<std::byte> payload(fabric.payload_mtu);
    std::vector<std::byte> frame(sender.max_frame());
    const spindrift_op write{.verb = SPINDRIFT_WRITE,
                             .peer = granted(sender.add_peer({address_of(1)})),
                             .buffer = payload.data(),
                             .length = payload.size(),
                             .key = granted(receiver.add_region(payload, SPINDRIFT_REMOTE_WRITE))};
    sender.post({&write, 1}, kEpoch);
    engine::TxSlot data{frame.data(), 0};
    engine::TxSlot ack{frame.data(), 0};
    const auto pass = [&](engine::Engine& from, engine::TxSlot& slot, engine::Engine& to) {
        from.transmit({&slot, 1}, kEpoch);
        const engine::RxPacket arrival{{frame.data(), slot.length}, kEpoch};
        to.receive({&arrival, 1}, kEpoch);
    };
    // With keys, the first answer only says where to start.
    for (int round_trips = fabric.keys ? 2 : 1; round_trips > 0; --round_trips) {
        pass(sender, data, receiver);
        pass(receiver, ack, sender);
    }
    return {fabric, data.length - data.payload, ack.length};
}

Hosts::Hosts(const Scenario& scenario, const Dimensions& dimensions)
    : scenario_{scenario},
      payloads_{scenario.flows},
      transfers_(scenario.flows.size()),
      results_(scenario.flows.size()) {
    const Fabric& fabric = scenario.fabric;
    std::vector<std::uint32_t> flows(fabric.hosts);
    std::vector<std::set<std::pair<std::uint32_t, std::uint8_t>>> contexts(fabric.hosts);
    for (const Flow& flow : scenario.flows) {
        ++flows[flow.source];
        ++flows[flow.destination];
        contexts[flow.source].emplace(flow.destination, flow.traffic_class);
        contexts[flow.destination].emplace(flow.source, flow.traffic_class);
    }

    engine::Config config = common_config(fabric);
    config.base_rtt = std::chrono::ceil<Duration>(dimensions.base_rtt);
    config.trimming = dimensions.rules.trimming;
    config.controller = told_of_fabric(scenario.controller, fabric);
    config.paths = scenario.paths;
    config.peer_timeout = scenario.peer_timeout;
    const auto pipe_packets = dimensions.base_rtt / time_to_send(dimensions.packet_bytes, fabric.link_gbps);
    hosts_.reserve(fabric.hosts);
    for (std::uint32_t host = 0; host < fabric.hosts; ++host) {
        config.address = address_of(host);
        config.seed = mix_bits(scenario.seed) + host;
        config.limits = limits_for(flows[host], static_cast<std::uint32_t>(contexts[host].size()), pipe_packets);
        hosts_.push_back({engine::Engine{config}});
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

std::uint32_t Hosts::host_at(const IpAddress& address) {
    return load_be<std::uint32_t>(address.bytes().data()) - kFirstAddress;
}

void Hosts::receive(std::uint32_t host, Bytes frame, Picoseconds now) {
    const engine::RxPacket packet{frame, engine_time(now)};
    hosts_[host].engine.receive({&packet, 1}, packet.arrived);
}

bool Hosts::transmit(std::uint32_t host, engine::TxSlot& slot, Picoseconds now) {
    engine::Engine& engine = hosts_[host].engine;
    return engine.wants_transmit() && engine.transmit({&slot, 1}, engine_time(now)) == 1;
}

void Hosts::wake(std::uint32_t host, Picoseconds now) {
    hosts_[host].engine.expire(engine_time(now));
    std::vector<std::uint32_t>& unstarted = hosts_[host].unstarted;
    for (; !unstarted.empty() && scenario_.flows[unstarted.back()].start <= now; unstarted.pop_back()) {
        start(unstarted.back(), now);
    }
}

Picoseconds Hosts::next_wake(std::uint32_t host) const {
    const Host& state = hosts_[host];
    const Time deadline = state.engine.next_deadline();
    const bool in_reach = deadline <= engine_time(scenario_.time_limit);
    const Picoseconds timer = in_reach ? Picoseconds{std::max(deadline, kEpoch) - kEpoch} : Picoseconds::max();
    return state.unstarted.empty() ? timer : std::min(timer, scenario_.flows[state.unstarted.back()].start);
}

void Hosts::start(std::uint32_t index, Picoseconds now) {
    const Flow& flow = scenario_.flows[index];
    engine::Engine& source = hosts_[flow.source].engine;
    spindrift_op operation{.traffic_class = flow.traffic_class,
                           .peer = granted(source.add_peer({address_of(flow.destination)})),
                           .length = flow.bytes,
                           .context = index};
    prepare_target(index, operation, now);
    ++started_;
    last_start_ = now;
    const engine::Posted posted = source.post({&operation, 1}, engine_time(now));
    if (posted.accepted == 0) end({.context = index, .status = static_cast<std::uint16_t>(posted.status)}, now);
}

void Hosts::prepare_target(std::uint32_t index, spindrift_op& operation, Picoseconds now) {
    const Flow& flow = scenario_.flows[index];
    Host& target = hosts_[flow.destination];
    Transfer& transfer = transfers_[index];
    // A receive takes whichever message comes first, so each must fit the largest.
    transfer.landing = payloads_.make_landing(flow.verb == Verb::send ? target.largest_send : flow.bytes);
    const MutableBytes landing = transfer.landing.bytes;
    const MutableBytes source = payloads_.source(index, flow.bytes);
    const auto expose = [&](MutableBytes memory, unsigned rights) {
        operation.key = transfer.key = granted(target.engine.add_region(memory, rights));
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
        target.engine.post({&receive, 1}, engine_time(now));
        target.inbound.push_back(index);
    } else {
        set_atomic(operation, flow.verb, index);
        std::memcpy(landing.data(), &kInitialWord, sizeof kInitialWord);
        expose(landing, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE);
    }
}

void Hosts::reap(std::uint32_t host, Picoseconds now) {
    spindrift_completion completion;
    while (hosts_[host].engine.poll({&completion, 1}) == 1) {
        if (completion.verb == SPINDRIFT_RECEIVE) {
            take_message(hosts_[host], completion);
        } else {
            end(completion, now);
        }
    }
}

void Hosts::take_message(Host& host, const spindrift_completion& completion) {
    Landing& landing = transfers_[completion.context].landing;
    const auto sender = std::ranges::find_if(host.inbound, [&](std::uint32_t index) {
        return completion.status == SPINDRIFT_OK && scenario_.flows[index].bytes == completion.length &&
               payloads_.matches(index, landing.bytes.first(completion.length)) &&
               host.engine.address_of(completion.peer) ==
                   engine::PeerAddress{address_of(scenario_.flows[index].source)};
    });
    if (sender != host.inbound.end()) {
        transfers_[*sender].received = true;
        host.inbound.erase(sender);
    }
    payloads_.release(landing);
}

void Hosts::end(const spindrift_completion& completion, Picoseconds now) {
    const auto index = static_cast<std::uint32_t>(completion.context);
    const Flow& flow = scenario_.flows[index];
    FlowResult& result = results_[index];
    ++ended_;
    if (completion.status == SPINDRIFT_OK) {
        result.completion_time = now - flow.start;
        result.mismatch = !is_intact(index, completion);
    } else {
        result.failure = failure_of(completion.status);
    }
    if (flow.verb == Verb::send) return;
    hosts_[flow.destination].engine.revoke(transfers_[index].key);
    payloads_.release(transfers_[index].landing);
}

bool Hosts::is_intact(std::uint32_t index, const spindrift_completion& completion) const {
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

void Hosts::sample_windows(Sample& sample) const {
    constexpr std::size_t kFlowsOfEachHost = 8;
    std::vector<engine::FlowReport> flows(kFlowsOfEachHost);
    std::vector<std::uint64_t> windows;
    for (const Host& host : hosts_) {
        std::size_t cursor = 0;
        for (const engine::FlowReport& flow : std::span{flows}.first(host.engine.flows(flows, cursor))) {
            if (flow.in_flight > 0) windows.push_back(flow.window);
        }
    }
    if (windows.empty()) return;
    std::ranges::sort(windows);
    sample.least_window = windows.front();
    sample.median_window = windows[windows.size() / 2];
    sample.largest_window = windows.back();
}

void Hosts::report(Result& result, std::string_view reason) {
    for (FlowResult& flow : results_) {
        if (!flow.completion_time && flow.failure.empty()) flow.failure = reason;
    }
    result.flows = std::move(results_);
    for (const Host& host : hosts_) {
        for (const CounterInfo& counter : kCounters)
            result.hosts.*counter.field += host.engine.counters().*counter.field;
        if (const cc::ProgramPtr program = host.engine.last_faulted_program()) result.fault = program->name;
    }
}

}  // namespace spindrift::fabric
