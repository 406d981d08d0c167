#pragma once

#include "apps/frame/command.hpp"

// The one list of subcommands, in the order of `spindrift --help`: the name, the function that makes the command
// (defined in the command's own file), and a summary.
// clang-format off
#define SPINDRIFT_COMMANDS(X) \
    X("loopback", make_loopback, "Run verified traffic between two endpoints, with live statistics") \
    X("perf", make_perf, "Measure the latency and the throughput of one operation") \
    X("perf serve", make_perf_serve, "Be the other end for `perf --peer`") \
    X("collective", make_collective, "Measure all-reduce or another collective between processes") \
    X("collective serve", make_collective_serve, "Be a reducer for in-network collectives, outside a switch") \
    X("cc list", make_cc_list, "List the built-in congestion controllers and path policies") \
    X("cc build", make_cc_build, "Build a controller or a path policy from C into an eBPF object") \
    X("cc check", make_cc_check, "Verify a program and score it in the fabric model, beside the default") \
    X("top", make_top, "Watch running processes: rates, tail latency, slow peers, bad paths and anomalies") \
    X("exporter", make_exporter, "Serve the statistics of running processes to Prometheus") \
    X("decode", make_decode, "Print the UET headers of each frame in a capture file") \
    X("sim", make_sim, "Run flows or a collective on a model of a leaf-spine fabric, and compare controllers") \
    X("switch", make_switch, "Forward between real ports with a rate, a queue limit, marking, trimming and reduction") \
    X("share", make_share, "Hold a port, such as af_xdp or a PCI device, for the processes that set port to shared") \
    X("doctor", make_doctor, "Check that this machine is ready for a port, and print the fixes") \
    X("keygen", make_keygen, "Write a key file, which turns encryption on, or rotate the keys in one") \
    X("version", make_version, "Print the version") \
    /* end of the list */
// clang-format on

namespace spindrift::apps {

#define SPINDRIFT_DECLARE(name, make, summary) std::unique_ptr<Command> make();
SPINDRIFT_COMMANDS(SPINDRIFT_DECLARE)
#undef SPINDRIFT_DECLARE

}  // namespace spindrift::apps
