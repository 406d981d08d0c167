#pragma once

#include "benchmarks/side_by_side/contest.hpp"

namespace spindrift::bench {

// Both ends in one process.
void compare_with_raw(const Method& method);
void compare_raw_with_minimal_loop(const Method& method);
void compare_ebpf_with_built_in(const Method& method);
void compare_dcqcn_with_and_without_marks(const Method& method);
void compare_encrypted_with_cleartext(const Method& method);
void measure_cost_of_watching(const Method& method);

// Two processes, on hosts joined by a veth pair.
void compare_ports(const Method& method);
void measure_idle_mode(const Method& method);

// Five processes, joined by memif.
void measure_shares_at_a_switch(const Method& method);

}  // namespace spindrift::bench
