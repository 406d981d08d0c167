#include "fabric/scenario.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "fabric/topology.hpp"

namespace spindrift::fabric {
namespace {

template <typename Number>
void require_range(std::string_view name, Number value, std::type_identity_t<Number> least,
                   std::type_identity_t<Number> most) {
    if (value >= least && value <= most) return;
    throw InputError{"{} is {}; the model takes {} to {}", name, value, least, most};
}

void require_member(std::string_view kind, std::optional<std::uint32_t> index, std::uint32_t count) {
    if (!index || *index < count) return;
    if (count == 0) throw InputError{"this fabric has no {}s to change", kind};
    throw InputError{"there is no {} {}: this fabric's are numbered 0 to {}", kind, *index, count - 1};
}

void require_time(std::string_view name, Picoseconds time, Picoseconds latest) {
    require_range(fmt::format("{} in microseconds", name), in_microseconds(time), 0, in_microseconds(latest));
}

void require_speed(std::string_view name, double gbps) { require_range(name, gbps, 0.1, 6400); }

void require_latency(std::string_view name, Picoseconds time) {
    require_time(name, time, std::chrono::milliseconds{10});
}

void validate_shape(const Fabric& fabric) {
    require_range("hosts", fabric.hosts, 2, kMaxHosts);
    require_range("hosts-per-leaf", fabric.hosts_per_leaf, 1, kMaxHosts);
    require_range("spines", fabric.spines, fabric.leaves() > 1 ? 1 : 0, kMaxSpines);
    require_range("leaves times spines", fabric.leaves() * fabric.spines, 0, kMaxSpineLinks);
    require_range("planes", fabric.planes, 1, kMaxPlanes);
    require_range("cores", fabric.cores, 0, kMaxCores);
    if (fabric.pods == 0 || fabric.leaves() % fabric.pods != 0) {
        throw InputError{"{} leaves do not divide into {} pods", fabric.leaves(), fabric.pods};
    }
    if (fabric.pods > 1 && fabric.cores == 0) throw InputError{"{} pods need cores to join them", fabric.pods};
    if (fabric.cores != 0 && (fabric.spines == 0 || fabric.cores % fabric.spines != 0)) {
        throw InputError{"{} cores do not divide among the {} spines of a pod", fabric.cores, fabric.spines};
    }
    if (fabric.cores == 0 && fabric.core_tier != UpperTier{})
        throw InputError{"the core tier is described, but cores is 0"};
    for (const UpperTier& tier : {fabric.spine_tier, fabric.core_tier}) {
        require_range("a bundle", tier.bundle, 1, kMaxBundle);
        require_speed("a tier's speed in Gb/s", tier.gbps.value_or(1));
        require_latency("a tier's link latency", tier.link_latency.value_or(Picoseconds{0}));
        require_latency("a tier's switch latency", tier.switch_latency.value_or(Picoseconds{0}));
    }
    const std::uint64_t links = fabric.hosts + fabric.leaves() * fabric.spines * fabric.spine_tier.bundle +
                                std::uint64_t{fabric.pods} * fabric.cores * fabric.core_tier.bundle;
    require_range("the number of links", fabric.planes * links, 1, kMaxLinks);
}

void validate_faults(const Fabric& fabric) {
    require_range("degraded-spines", fabric.degraded_spines, 0, fabric.all_spines());
    for (const PauseStorm& storm : fabric.storms) {
        if (!fabric.pfc) throw InputError{"a pause storm needs a fabric with PFC: add --pfc"};
        require_member("host", storm.host, fabric.hosts);
        require_time("the time of a pause storm", storm.at, kLatestTime);
    }
    if (fabric.changes.empty()) return;
    const Topology topology{fabric};
    for (const LinkChange& change : fabric.changes) {
        require_member("host", change.host, fabric.hosts);
        require_member("leaf", change.leaf, fabric.leaves());
        require_member("spine", change.spine, fabric.all_spines());
        require_member("core", change.core, fabric.cores);
        require_member("plane", change.plane, fabric.planes);
        require_range("a link's loss", change.loss.value_or(0), 0, 1);
        require_speed("a link's speed in Gb/s", change.gbps.value_or(1));
        require_time("the time of a link change", change.at, kLatestTime);
        const bool names_a_pair =
            change.member || (change.leaf && (change.host || change.spine)) || (change.spine && change.core);
        if (names_a_pair && std::ranges::none_of(topology.links(), [&](auto& link) { return affects(change, link); }))
            throw InputError{"this fabric has no link {}", name_of(change)};
    }
}

}  // namespace

wire::CsigForm Scenario::csig() const {
    const auto wants = [](const cc::ProgramPtr& program) { return program && program->wants_csig; };
    const bool wanted = wants(controller) || wants(paths) || std::ranges::any_of(flow_controllers, wants);
    return fabric.csig.value_or(wanted ? wire::CsigForm::compact : wire::CsigForm::off);
}

void validate(const Fabric& fabric) {
    validate_shape(fabric);
    require_speed("link-gbps", fabric.link_gbps);
    require_latency("the link latency", fabric.link_latency);
    require_latency("the switch latency", fabric.switch_latency);
    if (fabric.pfc_watchdog.count() != 0) {
        require_range("pfc-watchdog in microseconds", in_microseconds(fabric.pfc_watchdog), 10,
                      in_microseconds(kLatestTime));
    }
    require_range("payload-mtu", fabric.payload_mtu, 256, 8192);
    if (fabric.payload_mtu % 8 != 0) throw InputError{"payload-mtu must be a multiple of 8, such as 1024 or 4096"};
    require_range("header-bytes", fabric.header_bytes.value_or(1), 1, 1024);
    validate_faults(fabric);
}

void validate(const Flow& flow, std::uint32_t hosts) {
    require_member("host", flow.source, hosts);
    require_member("host", flow.destination, hosts);
    if (flow.source == flow.destination) {
        throw InputError{"host {} sends to itself; a flow needs two hosts", flow.source};
    }
    require_range("the size in bytes", flow.bytes, 0, kMaxFlowBytes);
    if (is_atomic(flow.verb) && flow.bytes != sizeof(std::uint64_t)) {
        throw InputError{"an atomic has 8 bytes, not {}", flow.bytes};
    }
    require_range("the class", unsigned{flow.traffic_class}, 0, SPINDRIFT_TRAFFIC_CLASSES - 1);
    require_time("the start", flow.start, kLatestTime);
}

void validate(const Scenario& scenario) {
    validate(scenario.fabric);
    require_range("the number of flows", scenario.flows.size(), scenario.collective ? 0 : 1, kMaxFlows);
    for (const Flow& flow : scenario.flows) validate(flow, scenario.fabric.hosts);
    if (!scenario.collective) return;
    const std::uint32_t ranks = scenario.collective->ranks;
    if (ranks > kMaxRanks) throw InputError{"the model takes up to {} ranks, not {}", kMaxRanks, ranks};
    require_range("ranks", ranks, 2, scenario.fabric.hosts);
}

}  // namespace spindrift::fabric
