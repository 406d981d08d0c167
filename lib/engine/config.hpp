#pragma once

#include "cc/link_estimate.hpp"
#include "cc/program.hpp"
#include "pds/settings.hpp"
#include "tss/domain.hpp"
namespace spindrift::engine {

// Every pool of an engine. Address space is reserved at start; a page costs memory once it has been used.
struct Limits {
    std::uint32_t operations = 16384;    // posted and not yet polled, receives included
    std::uint32_t notifications = 4096;  // not yet polled
    std::uint32_t regions = 16384;
    std::uint32_t peers = 262144;
    std::uint32_t connections = 5900;           // opened by either end; enough for 4,096 peers that call us
    std::uint32_t path_tables = 256;            // CCCs that keep statistics for each path; later ones keep totals only
    std::uint32_t packets = 65536;              // unacknowledged, beyond the share that each PDC has for itself
    std::uint64_t unexpected_bytes = 16 << 20;  // for messages that wait for a receive, headers included
};

using pds::CnpMode;
using pds::Profile;
using pds::TrafficClass;

struct SecurityConfig {
    tss::DomainPtr keys;  // the first keys; null for no encryption
    // Needed with keys, and only called at the start. Nonces repeat if two engines on one key ever draw the same.
    std::function<std::uint64_t()> draw_secret;
    // Needed if the keys fix the epoch. Gives counters that no other sender has: see tss/counter_file.hpp.
    std::function<std::uint64_t()> reserve_counters;
    std::uint64_t max_bad_tags = 0;                // stop the domain after this many; zero for never
    std::uint32_t psns_per_connection = 1U << 30;  // then it starts afresh, well before its PSNs can repeat
    std::vector<IpPrefix> allowed_peers;           // who may open a PDC; empty for anyone
};

struct Config : pds::Options {
    cc::ProgramPtr controller;  // null for the default
    cc::ProgramPtr paths;
    cc::LinkEstimate::Open learnt;  // for each peer; `link_gbps` or `base_rtt` is then only the first guess
    bool port_segments = false;
    Duration cancel_grace = std::chrono::milliseconds{50};  // how long a cancel waits for the target's word
    SecurityConfig security;
    Limits limits;
    Time opened{};  // by which a watching peer tells a restart
    std::uint64_t seed = 1;
    // The source of region keys, and of first PSNs under TSS. If it is empty, the seed is.
    std::function<std::uint64_t()> draw_key;
    std::function<Time()> read_clock;  // for the few steps that cannot use the time of their turn; may be empty
    bool fast_paths = true;            // off, every packet takes the general path, for a test that compares the two
};

// With its defaults filled in. Throws InputError.
Config checked(Config config);

// Whether frames without MAC addresses may be meant for this engine.
inline bool uses_ufh(const Config& config) {
    return config.profile == Profile::local || config.format.form == wire::Form::ufh32;
}

// The format of an engine's frames: keys put TSS in the place of the CRC.
inline wire::Format format_of(const Config& config) {
    using enum wire::Protection;
    wire::Format format = config.format;
    if (config.security.keys) format.protection = config.security.keys->source_ids ? tss : tss_without_source_id;
    return format;
}

}  // namespace spindrift::engine
