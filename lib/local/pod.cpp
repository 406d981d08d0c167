#include "local/pod.hpp"

namespace spindrift::local {
namespace {

constexpr std::uint32_t kQueuedReplies = 1024;
constexpr std::uint16_t kDynamicPorts = 0xc000;

}  // namespace

Pod::Pod(Config chosen, const Shared& shared, Host& owner)
    : Shared{shared},
      config{std::move(chosen)},
      host{owner},
      random{config.seed},
      salt{random.next()},
      first_id{1 + settings.endpoint * (std::uint32_t{kLastId} / config.endpoints)},
      own_short_address{short_address(config.route.source)},
      shared_packets{settings.packets / 8},
      by_id(kLastId / config.endpoints),
      pdcs{std::min(settings.connections, static_cast<std::uint32_t>(by_id.size()))},
      by_peer{pdcs.capacity()},
      sent{shared_packets + pdcs.capacity()},
      answers{shared_packets + pdcs.capacity()},
      replies{kQueuedReplies},
      recovery_timers{pdcs.capacity()},
      idle_timers{pdcs.capacity()} {
    next_id = random.below(static_cast<std::uint32_t>(by_id.size()));
}

// Frames to our own address never reach the port, and gain nothing from short headers.
bool Pod::contains(const IpAddress& peer) const {
    const auto holds_it = [&](const IpPrefix& prefix) { return prefix.contains(peer); };
    return peer != config.route.source && (config.peers.empty() || std::ranges::any_of(config.peers, holds_it));
}

Carrier Pod::carrier_to(const IpAddress& peer) const {
    if (config.format.form == wire::Form::ufh32) return Carrier::ufh32;
    if (!config.port_carries_ufh) return Carrier::ip;
    const bool near = in_block_of(config.route.source, short_address(peer)) == peer;
    if (near && !config.format.secured()) return Carrier::ufh16;
    return peer.is_v4() ? Carrier::ufh32 : Carrier::ip;
}

wire::Format Pod::format_of(Carrier carrier) const {
    wire::Format format = config.format;
    format.csig = wire::CsigForm::off;
    if (carrier == Carrier::ufh32) format.form = wire::Form::ufh32;
    return format;
}

Path Pod::path_to(const IpAddress& peer, Carrier carrier) {
    wire::Route route = config.route;
    route.destination = peer;
    return {carrier, route, format_of(carrier), static_cast<std::uint16_t>(kDynamicPorts | random.next())};
}

}  // namespace spindrift::local
