#include "runtime/shared_routes.hpp"

#include <fmt/core.h>

namespace spindrift::runtime {
namespace {

shm::Config links_config(std::string_view network, const engine::Config& config) {
    const wire::Format& format = config.format;
    return {.scope = fmt::format("{}/{}.{}.{}", network, format.udp_port, static_cast<int>(format.form),
                                 static_cast<int>(format.protection)),
            .self = {{config.address, config.endpoint}, config.life},
            .admit = [v4 = config.address.is_v4(), allowed = config.security.allowed_peers](const shm::Identity& peer) {
                return peer.address.ip.is_v4() == v4 && pds::Settings::is_among(allowed, peer.address.ip);
            }};
}

}  // namespace

SharedRoutes::SharedRoutes(std::string_view network, const engine::Config& config)
    : self_{config.address, config.endpoint}, links_{links_config(network, config)}, arrived_{config.opened} {}

// The router serves the other endpoints of this process.
void SharedRoutes::seek(const engine::PeerAddress& peer, Time now) {
    if (peer.ip != self_.ip || wire::slot_of_endpoint(peer.endpoint) != wire::slot_of_endpoint(self_.endpoint))
        links_.connect({peer.ip, peer.endpoint}, now);
}

void SharedRoutes::follow(std::span<const shm::Change> changes, engine::Engine& engine, Time now) {
    for (const auto& [state, peer, link] : changes) {
        if (link == nullptr) continue;
        const engine::PeerAddress address{.ip = peer.address.ip, .endpoint = peer.address.endpoint, .life = peer.life};
        engine.set_ring(address, state == shm::State::attached ? &link->writer : nullptr, now);
        if (state != shm::State::gone || peer.life == 0) continue;
        gone_.push_back(address);
        gone_at_ = now;
        short_bursts_ = 0;
    }
    changed_ = true;
}

void SharedRoutes::report_gone(engine::Engine& engine, Time now) {
    for (const engine::PeerAddress& peer : std::exchange(gone_, {})) engine.note_gone(peer, now);
}

void SharedRoutes::prepare_to_sleep(SleepPlan& plan) {
    links_.awake();  // so that the next turn reads the sockets
    const std::optional<Time> until = links_.prepare_to_sleep();
    plan.until = until && !has_gone() ? std::min(plan.until, *until) : Time{};
    network_due_ = {};
}

}  // namespace spindrift::runtime
