#include "fabric/engines.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tss/keygen.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint32_t kFirstAddress = 0xc612'0001;  // 198.18.0.1, of the range set aside for benchmarks
// A controller may take a time of zero for "never", as it may on a real clock.
constexpr Time kEpoch = time_at(1'000'000'000);

engine::Config common_config(const Fabric& fabric) {
    engine::Config config;
    config.payload_mtu = fabric.payload_mtu;
    config.link_gbps = fabric.link_gbps * fabric.planes;
    config.header_bytes = fabric.header_bytes;
    config.profile = fabric.profile == Profile::ip ? engine::Profile::ip : engine::Profile::local;
    config.format = {.form = fabric.encapsulation,
                     .csig = fabric.csig.value_or(wire::CsigForm::off),
                     .csig_signal = fabric.csig_signal};
    // Nonces must differ between runs of one seed, since the key may be a real one. They change no outcome.
    config.security = {.keys = fabric.keys, .draw_secret = tss::draw_secret};
    return config;
}

// The fewest prefixes that hold the hosts of one leaf.
std::vector<IpPrefix> prefixes_of_leaf(const Fabric& fabric, std::uint32_t leaf) {
    std::vector<IpPrefix> prefixes;
    std::uint32_t next = kFirstAddress + leaf * fabric.hosts_per_leaf;
    for (const std::uint32_t end = next + fabric.hosts_per_leaf; next < end;) {
        const std::uint32_t size = std::min(1U << std::countr_zero(next), std::bit_floor(end - next));
        prefixes.push_back({IpAddress::v4(next), 32U - static_cast<unsigned>(std::countr_zero(size))});
        next += size;
    }
    return prefixes;
}

engine::Limits limits_for(const Engines::Needs& needs, std::uint64_t pipe_packets) {
    constexpr std::uint32_t kSpare = 16;
    constexpr std::uint32_t kConnectionsPerContext = 8;      // bulk and small, opened by either end, and those closing
    constexpr std::uint64_t kFewUnexpectedBytes = 64 << 10;  // a flow's receive is posted before its send
    const engine::Limits usual;
    const std::uint32_t operations = needs.operations + (needs.has_group ? usual.operations : 0) + kSpare;
    return {.operations = operations,
            .notifications = kSpare,
            .regions = operations,
            .peers = needs.contexts + kSpare,
            .connections = std::min(kConnectionsPerContext * needs.contexts + kSpare, 2 * usual.connections),
            .path_tables = 0,
            .packets = static_cast<std::uint32_t>(
                std::min<std::uint64_t>(16 * (pipe_packets + kSpare) * (needs.contexts + 1), 16 * usual.packets)),
            .unexpected_bytes = needs.has_group ? usual.unexpected_bytes : kFewUnexpectedBytes};
}

// The hosts' bandwidth over that of the uplinks, at the leaves or the pods where that is more.
double oversubscription(const Fabric& fabric, const std::array<Tier, kTiers>& tiers) {
    const double at_leaves = tiers[0].hosts * tiers[0].gbps / (tiers[1].uplinks() * tiers[1].gbps);
    if (fabric.pods == 1) return at_leaves;
    return std::max(at_leaves, tiers[1].hosts * tiers[0].gbps / (fabric.cores * tiers[2].bundle * tiers[2].gbps));
}

}  // namespace

Dimensions measure(const Fabric& fabric) {
    // Two engines exchange a packet, so the sizes are right whatever the wire format becomes.
    const auto make_engine = [&](std::uint32_t host) {
        engine::Config config = common_config(fabric);
        config.address = address_of(host);
        config.limits = limits_for({1, 1}, 1);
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
    const auto pass = [&](engine::Engine& from, engine::Engine& to) {
        engine::TxSlot slot{frame.data(), 0};
        if (from.transmit({&slot, 1}, kEpoch) == 0) return slot;
        const engine::RxPacket arrival{{frame.data(), slot.length}, kEpoch};
        to.receive({&arrival, 1}, kEpoch);
        return slot;
    };
    // Keys and the local profile each need a few packets to open a connection.
    constexpr int kMostRoundTrips = 8;
    engine::TxSlot data{};
    std::uint32_t ack_length = 0;
    spindrift_completion completion{};
    for (int trips = 0; trips < kMostRoundTrips && sender.poll({&completion, 1}) == 0; ++trips) {
        if (const engine::TxSlot sent = pass(sender, receiver); sent.payload >= data.payload) data = sent;
        if (const engine::TxSlot answer = pass(receiver, sender); answer.length != 0) ack_length = answer.length;
    }
    return {fabric, data.length - data.payload, ack_length};
}

Engines::Engines(const Scenario& scenario, const Dimensions& dimensions)
    : scenario_{scenario}, dimensions_{dimensions}, config_{common_config(scenario.fabric)} {
    config_.base_rtt = std::chrono::ceil<Duration>(dimensions.base_rtt);
    config_.trimming = dimensions.rules.trimming;
    config_.format.csig = scenario.csig();
    config_.controller = told_of_fabric(scenario.controller);
    config_.paths = scenario.paths;
    config_.peer_timeout = scenario.peer_timeout;
}

std::uint32_t Engines::add(std::uint32_t host, const Needs& needs) {
    const Fabric& fabric = scenario_.fabric;
    const auto index = static_cast<std::uint32_t>(engines_.size());
    engine::Config config = config_;
    config.address = address_of(index < fabric.hosts ? index : kReducer);
    config.seed = mix_bits(scenario_.seed) + index;
    config.limits = limits_for(needs, dimensions_.pipe_packets * fabric.planes);
    if (needs.sends_cnps) config.cnp = engine::CnpMode::on;
    if (fabric.profile == Profile::hybrid) config.pod = prefixes_of_leaf(fabric, fabric.leaf_of(host));
    engines_.emplace_back(config);
    hosts_.push_back(host);
    return index;
}

cc::ProgramPtr Engines::told_of_fabric(const cc::ProgramPtr& controller) const {
    if (!controller || scenario_.fabric.leaves() == 1) return controller;
    auto told = std::make_shared<cc::Program>(*controller);
    for (std::size_t index = 0; index < told->parameter_names.size(); ++index) {
        if (told->parameter_names[index] == "oversubscription-percent" && told->parameters[index] == 0)
            told->parameters[index] = std::llround(100 * oversubscription(scenario_.fabric, dimensions_.tiers));
    }
    return told;
}

Time engine_time(Picoseconds time) { return kEpoch + std::chrono::duration_cast<Duration>(time); }

IpAddress address_of(std::uint32_t host) { return IpAddress::v4(kFirstAddress + host); }

std::uint32_t host_at(const IpAddress& address) {
    return load_be<std::uint32_t>(address.bytes().data()) - kFirstAddress;
}

Picoseconds model_time(Time deadline) {
    const bool in_reach = deadline <= engine_time(4 * kLatestTime);
    return in_reach ? Picoseconds{std::max(deadline, kEpoch) - kEpoch} : Picoseconds::max();
}

}  // namespace spindrift::fabric
