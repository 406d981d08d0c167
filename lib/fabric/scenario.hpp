#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/time.hpp"
#include "cc/program.hpp"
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
inline constexpr std::uint32_t kMaxFlows = 1 << 20;
inline constexpr std::uint64_t kMaxFlowBytes = 0xffff'ffff;
inline constexpr std::chrono::seconds kLatestTime{3600};

// From `at` on, both directions of the chosen links have the given loss or speed.
struct LinkChange {
    // A host names its link. A leaf, a spine or both name the leaf-spine links that they share. None names every link.
    std::optional<std::uint32_t> host, leaf, spine;
    std::optional<double> loss;  // per frame, silently; 1 is a dead link
    std::optional<double> gbps;  // queue limits and marking thresholds scale with it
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

// A two-tier network. Host h is on leaf h / hosts_per_leaf, and every leaf has one link to every spine.
struct Fabric {
    std::uint32_t hosts = 128;
    std::uint32_t hosts_per_leaf = 16;
    std::uint32_t spines = 16;
    std::uint32_t degraded_spines = 0;  // the first so many run at a quarter of the speed
    double link_gbps = 100;
    Picoseconds link_latency = std::chrono::microseconds{1};
    Picoseconds switch_latency{0};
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
};

enum class Verb : std::uint8_t { write, read, send, add, fetch_add, swap, compare_swap };

constexpr bool is_atomic(Verb verb) { return verb >= Verb::add; }

// One operation, which `source` posts to `destination`. A read's bytes travel the other way. Atomics have 8 bytes.
struct Flow {
    std::uint32_t source = 0;
    std::uint32_t destination = 0;
    std::uint64_t bytes = 0;
    Picoseconds start{0};
    std::uint8_t traffic_class = 0;
    Verb verb = Verb::write;

    friend bool operator==(const Flow&, const Flow&) = default;
};

struct Scenario {
    Fabric fabric;
    std::vector<Flow> flows;
    cc::ProgramPtr controller;  // null for the default
    cc::ProgramPtr paths;
    std::uint64_t seed = 1;
    Duration peer_timeout = std::chrono::seconds{1};
    Picoseconds time_limit = 2 * kLatestTime;
    bool traced = false;  // fills in Result::trace

    wire::CsigForm csig() const;
};

// Each throws InputError.
void validate(const Fabric& fabric);
void validate(const Flow& flow, std::uint32_t hosts);
void validate(const Scenario& scenario);

}  // namespace spindrift::fabric
