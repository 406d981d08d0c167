#pragma once

#include "benchmarks/side_by_side/rounds.hpp"

namespace spindrift::bench {

Findings hold_against_targets(const Method& method);
Findings compare_with_peers(const Method& method);

// Both ends in one process.
Findings compare_raw_with_minimal_loop(const Method& method);
Findings compare_ebpf_with_built_in(const Method& method);
Findings compare_dcqcn_with_and_without_marks(const Method& method);
Findings compare_encrypted_with_cleartext(const Method& method);
Findings measure_cost_of_watching(const Method& method);

// Two processes, on hosts joined by a veth pair.
Findings compare_with_tcp(const Method& method);
Findings compare_ports(const Method& method);
Findings compare_providers(const Method& method);
Findings measure_idle_mode(const Method& method);

// Two processes, on hosts joined by routers.
Findings compare_through_routers(const Method& asked);
Findings measure_outage_of_a_path(const Method& asked);

// Five processes, joined by memif.
Findings measure_shares_at_a_switch(const Method& method);

}  // namespace spindrift::bench
