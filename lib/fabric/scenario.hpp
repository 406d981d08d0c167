#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/time.hpp"
#include "cc/program.hpp"
#include "collective/trial.hpp"
#include "spindrift/verbs.h"
#include "tss/domain.hpp"
#include "wire/format.hpp"

namespace spindrift::fabric {

// Nanoseconds are too coarse for a link: a 64 B frame takes 5.12 ns at 100 Gb/s.
using Picoseconds = std::chrono::duration<std::int64_t, std::pico>;

constexpr double in_microseconds(Picoseconds time) { return std::chrono::duration<double, std::micro>{time}.count(); }

inline constexpr std::uint32_t kMaxHosts = 8192;
inline constexpr std::uint32_t kMaxSpines = 256;
inline constexpr std::uint32_t kMaxSpineLinks = 32768;
inline constexpr std::uint32_t kMaxCores = 4096;
inline constexpr std::uint32_t kMaxBundle = 64;
inline constexpr std::uint32_t kMaxPlanes = 16;
inline constexpr std::uint32_t kMaxLinks = 1 << 18;
inline constexpr std::uint32_t kMaxRanks = 256;
inline constexpr std::uint32_t kMaxFlows = 1 << 20;
inline constexpr std::uint64_t kMaxFlowBytes = 0xffff'ffff;
inline constexpr std::chrono::seconds kLatestTime{3600};

// From `at` on, both directions of the chosen links have the given loss or speed. Each name narrows the choice, and
// none chooses every link. A leaf alone names its uplinks.
struct LinkChange {
    std::optional<std::uint32_t> host, leaf, spine, core;  // at an end of the link
    std::optional<std::uint32_t> plane, tier;
    std::optional<std::uint32_t> member;  // of a bundle
    std::optional<double> loss;           // per frame, silently; 1 is a dead link
    std::optional<double> gbps;           // queue limits and marking thresholds scale with it
    Picoseconds at{0};
};

// From `at` on, a broken NIC pauses its switch port without end.
struct PauseStorm {
    std::uint32_t host = 0;
    Picoseconds at{0};
};

// Who speaks Unified Local: nobody, all hosts to each other, or the hosts of each leaf among themselves.
enum class Profile : std::uint8_t { ip, local, hybrid };
enum class CsigSwitches : std::uint8_t { all, leaves, spines, none };

// The spines or the cores, and the links below them. What is not given is as at the leaves.
struct UpperTier {
    std::uint32_t bundle = 1;  // parallel links to each switch below
    std::optional<double> gbps;
    std::optional<Picoseconds> link_latency, switch_latency;

    friend bool operator==(const UpperTier&, const UpperTier&) = default;
};

// A fat tree, or one for each plane. Host h is on leaf h / hosts_per_leaf, and a leaf joins every spine of its pod.
// The spine at place p of its pod joins the cores p, p + spines, p + 2 spines and so on.
struct Fabric {
    std::uint32_t hosts = 128;
    std::uint32_t hosts_per_leaf = 16;
    std::uint32_t spines = 16;          // in each pod
    std::uint32_t degraded_spines = 0;  // the first so many run at a quarter of the speed
    double link_gbps = 100;
    Picoseconds link_latency = std::chrono::microseconds{1};
    Picoseconds switch_latency{0};
    std::uint32_t pods = 1;
    std::uint32_t cores = 0;
    std::uint32_t planes = 1;  // each host has a link to each
    UpperTier spine_tier, core_tier;
    bool trimming = true;
    bool pfc = false;                                           // pause instead of trimming or dropping
    Picoseconds pfc_watchdog = std::chrono::milliseconds{200};  // zero for none
    std::uint32_t payload_mtu = 4096;
    std::optional<std::uint32_t> header_bytes;  // charged per packet in place of the real headers
    tss::DomainPtr keys;                        // null for no encryption
    wire::Form encapsulation = wire::Form::udp;
    Profile profile = Profile::ip;

    std::optional<wire::CsigForm> csig;  // unless given, compact tags for a program that wants them
    wire::CsigSignal csig_signal = wire::CsigSignal::delay;
    CsigSwitches csig_switches = CsigSwitches::all;  // the others pass tags on unchanged

    // Per port and class. Each follows from the bandwidth-delay product unless given.
    std::optional<std::uint64_t> queue_bytes, ecn_min_bytes, ecn_max_bytes;

    std::vector<LinkChange> changes;
    std::vector<PauseStorm> storms;

    std::uint32_t leaves() const { return (hosts + hosts_per_leaf - 1) / hosts_per_leaf; }
    std::uint32_t leaf_of(std::uint32_t host) const { return host / hosts_per_leaf; }
    std::uint32_t all_spines() const { return pods * spines; }  // of one plane
};

enum class Verb : std::uint8_t { write, read, send, add, fetch_add, swap, compare_swap };

constexpr bool is_atomic(Verb verb) { return verb >= Verb::add; }

// One operation, which `source` posts to `destination`. A read's bytes travel the other way. Atomics have 8 bytes.
struct Flow {
    std::uint32_t source = 0;
    std::uint32_t destination = 0;
    std::uint64_t bytes = 0;
    Picoseconds start{0};  // or later, if it waits for a trigger
    std::uint8_t traffic_class = 0;
    Verb verb = Verb::write;
    std::uint8_t controller = 0;  // counts from 1 in the scenario's `flow_controllers`; 0 for its `controller`

    std::uint32_t sender() const { return verb == Verb::read ? destination : source; }
    std::uint32_t receiver() const { return verb == Verb::read ? source : destination; }
    friend bool operator==(const Flow&, const Flow&) = default;
};

// Starts flows once others have ended. A flow waits for one trigger at most.
struct Trigger {
    struct Cause {
        std::uint32_t flow;
        bool on_arrival = false;  // of a write's last byte, and not on its completion
    };
    struct Waiter {
        std::uint32_t flow;
        std::uint32_t count;  // of the causes that must have come
    };

    std::vector<Cause> causes;
    std::vector<Waiter> waiters;  // by rising count
};

// Among evenly spaced hosts. Time zero is when its ranks, which have formed their group before, all post it.
struct Collective {
    collective::Workload workload;
    std::uint32_t ranks;
};

struct Scenario {
    Fabric fabric;
    std::vector<Flow> flows;
    cc::ProgramPtr controller;  // null for the default
    cc::ProgramPtr paths;
    std::uint64_t seed = 1;
    Duration peer_timeout = std::chrono::seconds{1};
    Picoseconds time_limit = 2 * kLatestTime;
    bool traced = false;        // fills in Result::trace
    Picoseconds trace_step{0};  // zero to follow from the length of the run
    std::vector<Trigger> triggers;
    std::vector<cc::ProgramPtr> flow_controllers;
    std::optional<Collective> collective;

    wire::CsigForm csig() const;
};

// Each throws InputError.
void validate(const Fabric& fabric);
void validate(const Flow& flow, std::uint32_t hosts);
void validate(const Scenario& scenario);

}  // namespace spindrift::fabric
