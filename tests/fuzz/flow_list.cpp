#include "apps/sim/connection_matrix.hpp"
#include "apps/sim/size_file.hpp"
#include "apps/sim/text_input.hpp"
#include "apps/sim/topology_file.hpp"
#include "fabric/topology.hpp"
#include "fabric/triggers.hpp"
#include "tests/fuzz/support.hpp"

namespace spindrift::fuzz {
namespace {

using namespace apps::sim;

void check(const FlowList& list, std::uint32_t hosts) {
    for (const fabric::Flow& flow : list.flows) {
        require(flow.source < hosts && flow.destination < hosts, "a flow is between hosts that exist");
        require(flow.start.count() >= 0, "a flow starts after time zero");
    }
    require(!flow_in_cycle(list.triggers, list.flows.size()), "every flow can start");
}

}  // namespace

// Each of the model's readers gets the same text.
void flow_list(Bytes input) {
    const std::string text = to_utf8({reinterpret_cast<const char*>(input.data()), input.size()});
    fabric::Fabric network{.pods = 2, .cores = 16};
    read_or_refuse([&] { check(parse_flow_list(text, "input", network.hosts).value_or(FlowList{}), network.hosts); });
    read_or_refuse([&] {
        const FlowList list = parse_connection_matrix(text, "input", {.sets_hosts = true}, network);
        check(list, network.hosts);
    });
    read_or_refuse([&] {
        parse_topology(text, "input", network);
        validate(network);
        require(fabric::Topology{network}.links().size() > network.hosts, "a tree has links above its leaves");
    });
    read_or_refuse([&] {
        require(parse_size_distribution(text, "input").quantile(0.999) <= fabric::kMaxFlowBytes, "a size is in range");
    });
}

}  // namespace spindrift::fuzz
