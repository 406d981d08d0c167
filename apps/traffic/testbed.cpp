#include "apps/traffic/testbed.hpp"

#include <fmt/core.h>

#include "apps/traffic/raw.hpp"
#include "base/error.hpp"
#include "runtime/names.hpp"
#include "wire/endpoints.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;
using settings::Progress;

constexpr int kTurnsToTakeLeave = 1000;

IpAddress ip_of(std::string_view endpoint_address) { return runtime::parse_peer(endpoint_address).ip; }

}  // namespace

Testbed::Testbed(settings::Settings settings, const std::string& peer, Duration stall)
    : node_{std::move(settings)}, far_address_{peer} {
    if (node_.has_both_ends() && !peer.empty()) {
        throw InputError{"--peer needs a port with one end here, such as --port udp or --port af_xdp:IFACE."};
    }
    if (!node_.has_both_ends() && peer.empty()) {
        throw InputError{
            "this port is one end of a link. Run `spindrift perf serve` at the other end and `spindrift perf OP "
            "--peer ADDRESS` here, or use --port ring or --port tap."};
    }
    endpoints_.push_back(node_.open_endpoint());
    if (node_.has_both_ends()) {
        endpoints_.push_back(node_.open_endpoint());
        far_address_ = endpoints_[1].address();
        server_ = std::make_unique<Server>(endpoints_[1], Server::Options{.single_client = true, .stall = stall});
    }

    try {
        client_.emplace(endpoints_[0], Client::Options{.server_address = far_address_,
                                                       .peer_timeout = node_.settings().engine.peer_timeout,
                                                       .in_process = server_.get(),
                                                       .drives_server = server_ && one_thread()});
    } catch (const Error& error) {
        throw InputError{fmt::format("--peer: {}", error.what())};
    }
    const std::vector<unsigned> cpus = server_ ? node_.cpus() : node_.chosen_cpus();
    if (!cpus.empty()) claim_.emplace(cpus);
}

// Closing waits for the peer's word, so an end that closed while nobody polled the other would wait in vain.
Testbed::~Testbed() {
    server_thread_.reset();
    for (Endpoint& endpoint : endpoints_) endpoint.shut_down();
    for (int turn = 0; turn < kTurnsToTakeLeave && server_; ++turn) {
        for (Endpoint& endpoint : endpoints_) endpoint.wait(0s);
    }
}

// Workers do the polling themselves, and need the cores.
bool Testbed::one_thread() const { return node_.cpus().size() < 2 || node_.settings().progress == Progress::worker; }

void Testbed::run(const Run& run, Tally& tally) {
    if (run.work.operation == Operation::raw) return run_raw(run, tally);
    if (server_ && !one_thread() && !server_thread_) {
        server_thread_.emplace(node_.cpus(), [this](const auto& /*stop*/) { server_->turn(kServerTurn); });
    }
    run_over_transport(*client_, run, tally);
}

void Testbed::idle() {
    server_thread_.reset();
    if (server_) server_->turn({});
    client_->poll();
}

void Testbed::run_raw(const Run& run, Tally& tally) {
    const settings::Settings& settings = node_.settings();
    const port::PortInfo& port = node_.port_info();
    if (port.slot != 0 || runtime::parse_peer(far_address_).endpoint >= wire::kEndpointsOfFirstSlot) {
        throw InputError{
            "raw frames reach only the first process at an address: give each end an --address of its own."};
    }
    const Clock clock;
    const auto room = static_cast<std::uint32_t>(port.mtu + wire::kEthernetSize - kRawHeaderBytes);
    RawInitiator::Link link{.port = node_.bare_port(0),
                            .route = {.source_mac = port.mac,
                                      .vlan = settings.engine.vlan,
                                      .source = ip_of(endpoints_[0].address()),
                                      .destination = ip_of(far_address_)},
                            .format = settings.engine.format,
                            .payload_mtu = std::min(node_.info().payload_mtu, room),
                            .peer_timeout = settings.engine.peer_timeout};

    std::optional<RawTarget> target;
    std::optional<PollingThread> target_thread;
    if (server_) {
        link.route.destination_mac = node_.port_info(1).mac;
        target.emplace(node_.bare_port(1), link.format, run.work);
        if (one_thread()) {
            link.same_thread = &*target;
        } else {
            target_thread.emplace(node_.cpus(), [&](const std::atomic<bool>& stop) { target->serve(stop); });
        }
    } else {
        const std::optional<Control> offer = client_->open(run.work, tally);
        if (!offer) return;
        link.route.destination_mac = offer->mac;
        // The server leaves the transport once its offer is acknowledged, so see that acknowledgement off.
        for (const Time until = clock.now() + 20ms; clock.now() < until;) client_->poll();
    }

    RawInitiator load{link, run.work};
    warm_up_and_measure(load, clock, run.warm_up, run.pace(), tally, [&] { return load.counters(); });
    if (!server_) load.say_finished();
}

std::string Testbed::description() const {
    const settings::Settings& settings = node_.settings();
    std::string_view cores = server_ && one_thread() ? "both ends on one thread" : "one thread per end";
    if (settings.progress == Progress::worker) cores = "worker threads";
    return fmt::format("{}; to {}; {}", node_.info().description, far_address_, cores);
}

}  // namespace spindrift::apps
