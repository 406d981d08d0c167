#include "engine/config.hpp"

#include "base/error.hpp"
#include "base/random.hpp"
#include "wire/pdc_ids.hpp"
#include "wire/ufh16.hpp"

namespace spindrift::engine {
namespace {

constexpr std::uint32_t kMostPdcs = 16384;
constexpr std::uint32_t kMostObjects = 1 << 24;

void require(bool holds, std::string_view rule) {
    if (!holds) throw InputError{"{}; change that setting", rule};
}

}  // namespace

Config checked(Config config) {
    const Limits& limits = config.limits;
    require(config.payload_mtu >= 256 && config.payload_mtu <= 8192 && config.payload_mtu % 8 == 0,
            "payload-mtu must be a multiple of 8 from 256 to 8192, and the standard's are 1024, 2048, 4096 and 8192");
    require(config.link_gbps >= 0.001 && config.link_gbps <= 10'000, "link-gbps must be from 0.001 to 10000");
    require(config.base_rtt > Duration::zero() && config.base_rtt <= std::chrono::seconds{1},
            "base-rtt must be above zero and at most 1s");
    for (const Duration timeout :
         {config.peer_timeout, config.idle_timeout, config.cancel_grace, config.cnp_interval}) {
        require(timeout > Duration::zero() && timeout <= std::chrono::days{365},
                "peer-timeout, idle-timeout, cancel-grace and cnp-interval must be above zero and at most a year");
    }
    require(config.format.form != wire::Form::ufh32 || config.address.is_v4(),
            "encapsulation ufh32 needs an IPv4 address");
    require(config.job < 1U << 24, "job must be below 16777216");
    require(config.endpoint >= config.first_endpoint && config.endpoint - config.first_endpoint < config.endpoints &&
                config.first_endpoint + config.endpoints <= 4096,
            "an address has at most 4096 endpoints");
    require(config.profile == Profile::ip || config.endpoints <= wire::kUfh16MaxId,
            "with profile local an address has at most 4095 endpoints");
    require(config.header_bytes.value_or(1) - 1 < 1024, "header-bytes must be from 1 to 1024");
    require(limits.connections >= 1 && limits.connections <= kMostPdcs, "max-connections must be from 1 to 16384");
    for (const std::uint32_t limit :
         {limits.operations, limits.notifications, limits.regions, limits.peers, limits.packets}) {
        require(limit >= 1 && limit <= kMostObjects,
                "the limits on operations, notifications, regions, peers and packets must be from 1 to 16777216");
    }
    const auto is_free = [&](std::uint8_t dscp) {
        return dscp < 64 && dscp != config.format.trimmed_dscp && dscp != config.format.trimmed_last_hop_dscp;
    };
    require(is_free(config.control_dscp) && is_free(config.cnp_dscp),
            "control-dscp and the DSCP of CNPs must be below 64, and not one that marks a trimmed packet");
    for (const TrafficClass& each : config.classes) {
        require(is_free(each.dscp), "a class's DSCP must be below 64, and not one that marks a trimmed packet");
        require(each.max_gbps == 0 || (each.max_gbps >= 0.001 && each.max_gbps <= 10'000),
                "a class's rate limit must be from 0.001 to 10000 Gb/s, or 0 for none");
    }
    const SecurityConfig& security = config.security;
    require(security.keys ? security.draw_secret != nullptr : !config.format.secured(),
            "encryption needs both keys and a source of secrets");
    require(!security.keys || !security.keys->epoch || security.reserve_counters,
            "a key file with an epoch needs counter-file");
    require(config.peer_window >= 2 && config.peer_window <= 4096, "peer-window must be from 2 to 4096");
    require(security.keys || security.max_bad_tags == 0, "max-bad-tags needs key-file");
    require(security.psns_per_connection - 1 < 1U << 30, "a secured connection may use from 1 to 2^30 PSNs");
    config.format = format_of(config);

    if (config.controller == nullptr) config.controller = cc::controller();
    if (config.paths == nullptr) config.paths = cc::path_policy();
    require(config.controller->sender != nullptr && config.paths->path != nullptr,
            "cc must be a congestion controller, and paths a path policy");
    if (!config.draw_key) config.draw_key = [keys = Random{~config.seed}]() mutable { return keys.next(); };
    const std::uint32_t reserved_ids = config.profile == Profile::local ? wire::kUfh16MaxId : 0;
    config.limits.connections = std::min(limits.connections, wire::PdcIds::share(config.endpoints, reserved_ids));
    return config;
}

}  // namespace spindrift::engine
