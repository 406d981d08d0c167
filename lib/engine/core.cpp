#include "engine/core.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "engine/pod.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

constexpr std::uint32_t kMostPdcs = 16384;
constexpr std::uint32_t kMostObjects = 1 << 24;
constexpr std::uint32_t kQueuedReplies = 2048;

void require(bool holds, std::string_view rule) {
    if (!holds) throw InputError{fmt::format("{}; change that setting", rule)};
}

std::uint32_t ids_reserved_by(const Config& config) { return config.profile == Profile::local ? local::kLastId : 0; }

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
    require(config.endpoint < config.endpoints && config.endpoints <= 4096, "an address has at most 4096 endpoints");
    require(config.profile == Profile::ip || config.endpoints <= local::kLastId,
            "with profile local an address has at most 4095 endpoints");
    require(config.header_bytes.value_or(1) - 1 < 1024, "header-bytes must be from 1 to 1024");
    require(limits.connections >= 1 && limits.connections <= kMostPdcs, "max-connections must be from 1 to 16384");
    for (const std::uint32_t limit :
         {limits.operations, limits.notifications, limits.regions, limits.peers, limits.packets}) {
        require(limit >= 1 && limit <= kMostObjects,
                "the limits on operations, notifications, regions, peers and packets must be from 1 to 16777216");
    }
    for (const std::uint8_t dscp : {config.control_dscp, config.cnp_dscp}) {
        require(dscp < 64 && dscp != config.format.trimmed_dscp && dscp != config.format.trimmed_last_hop_dscp,
                "control-dscp and the DSCP of CNPs must be below 64, and not one that marks a trimmed packet");
    }
    for (const TrafficClass& each : config.classes) {
        require(each.dscp < 64 && each.dscp != config.format.trimmed_dscp &&
                    each.dscp != config.format.trimmed_last_hop_dscp,
                "a class's DSCP must be below 64, and not one that marks a trimmed packet");
        require(each.max_gbps == 0 || (each.max_gbps >= 0.001 && each.max_gbps <= 10'000),
                "a class's rate limit must be from 0.001 to 10000 Gb/s, or 0 for none");
    }
    const SecurityConfig& security = config.security;
    require(security.keys ? security.draw_secret != nullptr : !config.format.secured(),
            "encryption needs both keys and a source of secrets");
    require(security.keys || security.max_bad_tags == 0, "max-bad-tags needs key-file");
    require(security.psns_per_connection - 1 < 1U << 30, "a secured connection may use from 1 to 2^30 PSNs");
    config.format = format_of(config);

    if (config.controller == nullptr) config.controller = cc::controller();
    if (config.paths == nullptr) config.paths = cc::path_policy();
    require(config.controller->sender != nullptr && config.paths->path != nullptr,
            "cc must be a congestion controller, and paths a path policy");
    if (!config.draw_key) config.draw_key = [keys = Random{~config.seed}]() mutable { return keys.next(); };
    config.limits.connections =
        std::min(limits.connections, wire::PdcIds::share(config.endpoints, ids_reserved_by(config)));
    return config;
}

namespace {

FreshStarts fresh_starts_for(const Config& config, std::uint64_t salt) {
    std::optional<tss::Key> secret;
    if (config.security.keys) {
        secret.emplace();
        for (std::size_t at = 0; at < sizeof *secret; at += 8) store_be(secret->data() + at, config.draw_key());
    }
    return {secret, salt, config.limits.connections, std::max(config.peer_timeout / 8, 4 * config.base_rtt)};
}

spindrift_cc_link link_of(const Config& config) {
    const wire::Framer framer{{.source = config.address, .destination = config.address}, config.format};
    const std::uint32_t headers = framer.nominal_size(wire::Request::kSize + wire::StandardRequest::kSize);
    return {.rate = static_cast<std::uint64_t>(config.link_gbps * 1e9 / 8),
            .base_rtt = static_cast<std::uint64_t>(config.base_rtt.count()),
            .mtu = config.payload_mtu + config.header_bytes.value_or(headers),
            .payload = config.payload_mtu,
            .trimming = config.trimming ? 1U : 0U};
}

ses::Settings ses_settings_of(const Config& config) {
    // A read takes a round trip to ask and another to be acknowledged, behind a window that is already queued.
    const double packets_per_rtt =
        config.link_gbps / 8 * static_cast<double>(config.base_rtt.count()) / config.payload_mtu;
    const std::uint32_t reserve = std::max(config.limits.operations / 8, 64U);
    return {.job = config.job,
            .endpoint = config.endpoint,
            .payload_mtu = config.payload_mtu,
            .operations = config.limits.operations + reserve,
            .reserve = reserve,
            .peers = config.limits.peers,
            .connections = config.limits.connections,
            .packets = config.limits.packets,
            .reads_per_pdc =
                static_cast<std::uint32_t>(std::clamp<double>(4 * packets_per_rtt, 256, pds::kWindowPsns / 2.0)),
            .cancel_grace = config.cancel_grace,
            .peer_timeout = config.peer_timeout,
            .unexpected_bytes = config.limits.unexpected_bytes,
            .opened = config.opened};
}

}  // namespace

Core::Core(Config settings)
    : config{checked(std::move(settings))},
      random{config.seed},
      ids{config.endpoint, config.endpoints, ids_reserved_by(config), random.next()},
      salt{random.next()},
      security{config.security.keys ? std::make_unique<Security>(config, salt) : nullptr},
      congestion{link_of(config), counters, random},
      controllers{config.controller},
      path_policies{config.paths},
      credit{congestion, config.controller},
      sent_pages{config.limits.connections, config.limits.packets},
      response_pages{config.limits.connections, config.limits.packets},
      ses_settings{ses_settings_of(config)},
      timelines{config.explain ? std::make_unique<ses::Timelines>(ses_settings.operations +
                                                                  ses::Initiator::internal_room(ses_settings))
                               : nullptr},
      completions{ses_settings.operations, config.limits.notifications},
      regions{config.limits.regions, ses_settings.operations, config.draw_key},
      receives{ses_settings.operations, completions},
      initiator{ses_settings, regions, completions, counters, timelines.get()},
      target{ses_settings, regions, receives, completions},
      messages{ses_settings, initiator, completions, counters, salt},
      backlog_timers{
          std::min(config.limits.peers, ses_settings.operations + ses::Initiator::internal_room(ses_settings))},
      peers{config.limits.peers, salt},
      path_tables{std::min(config.limits.path_tables, config.limits.connections)},
      cccs{config.limits.connections},
      pdcs{config.limits.connections},
      by_opening{config.limits.connections},
      ended{config.limits.connections},
      starts{fresh_starts_for(config, ~salt)},
      scheduler{config},
      replies{kQueuedReplies},
      ccc_timers{config.limits.connections},
      recovery_timers{config.limits.connections},
      idle_timers{config.limits.connections},
      cnp_timers{config.limits.connections},
      admission{config, salt},
      pod_host{config.profile == Profile::local ? std::make_unique<PodHost>(*this) : nullptr},
      pod{pod_host ? &pod_host->pod : nullptr} {
    renumbering.reserve(pds::SendWindow::kDefaultRange);
}

Core::~Core() = default;

}  // namespace spindrift::engine
