#include "runtime/node.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "port/capture.hpp"
#include "port/faults.hpp"
#include "port/neighbour_port.hpp"
#include "runtime/directory.hpp"
#include "runtime/plan.hpp"
#include "runtime/worker.hpp"
#include "settings/cpus.hpp"
#include "tss/cipher.hpp"
#include "tss/counter_file.hpp"
#include "tss/key_file.hpp"
#include "tss/keygen.hpp"
#include "tss/locked.hpp"

namespace spindrift::runtime {
namespace {

cc::ProgramPtr load_program(std::string_view setting, cc::ProgramPtr (*load)(std::string_view),
                            const std::string& choice) {
    try {
        return load(choice);
    } catch (const InputError& error) {
        throw InputError{"{}: {}", setting, error.what()};
    }
}

Idler::Policy idle_policy(const settings::Settings& settings, bool crowded) {
    Idler::Policy policy;
    policy.naps = settings.idle == settings::Idle::sleep ||
                  (settings.idle == settings::Idle::automatic && settings.progress == settings::Progress::automatic);
    if (crowded) policy.spin = std::chrono::microseconds{2};
    return policy;
}

constexpr Duration kUsualLinger = std::chrono::milliseconds{100};

// The first end stands for the link, so that a frame meets each fault, and the capture, once.
void add_faults_and_capture(port::LinkEnd& first, const settings::Settings& settings, Time now) {
    const auto capture = settings.capture.empty() ? nullptr : port::open_capture(settings.capture, now);
    Faults faults = settings.faults;
    for (std::unique_ptr<port::Port>& queue : first.queues) {
        if (faults.any()) queue = port::with_faults(std::move(queue), faults, first.info.mtu + port::kLinkHeaderBytes);
        if (capture) queue = port::with_capture(std::move(queue), capture);
        ++faults.seed;
    }
}

}  // namespace

settings::Settings load_files(settings::Settings settings) {
    if (!settings.engine.controller) settings.engine.controller = load_program("cc", cc::controller, settings.cc);
    if (!settings.engine.paths) settings.engine.paths = load_program("paths", cc::path_policy, settings.paths);
    if (engine::SecurityConfig& security = settings.engine.security; !settings.key_file.empty() && !security.keys) {
        tss::require_cipher();
        security.keys = tss::read_key_file(settings.key_file);
        security.draw_secret = tss::draw_secret;
        if (security.keys->has_few_nonces()) {
            const std::string path =
                settings.counter_file.empty() ? settings.key_file + ".counter" : settings.counter_file;
            security.reserve_counters = std::bind_front(tss::reserve_counters, path);
        }
    }
    return settings;
}

Node::Node(const settings::Settings& settings, port::Link link, const Clock& clock) : settings_{load_files(settings)} {
    for (std::size_t number = 0; number < link.size(); ++number) {
        auto& [info, queues] = link[number];
        const IpPrefix address = address_of_end(settings_, link, number);
        End& end =
            ends_.emplace_back(End{info, address, engine_config(settings_, info, address.address), queues.at(0).get()});
        if (end.config.profile == engine::Profile::local && end.config.pod.empty()) end.config.pod = {address};
        if (!info.peer_mac && !info.kernel_answers) {
            port::require_address_free(queues, {address.address, info.mac, end.config.vlan}, clock);
        }
    }
    const std::vector<unsigned> cpus = settings::polling_cpus(settings_, port_info(0).numa_node);
    if (!settings_.stats_dir.empty()) prepare_stats_dir(settings_.stats_dir);
    add_faults_and_capture(link[0], settings_, clock.now());
    for (std::size_t end = 0; end < ends(); ++end) {
        ends_[end].routers = std::make_unique<port::RouterGroup>(config(end).address, config(end).first_endpoint,
                                                                 std::move(link[end].queues), config(end).endpoints);
        ends_[end].routers->on_handed = [this] { bell_.note_work(); };
    }

    const bool has_workers = settings_.progress == settings::Progress::worker;
    const bool crowded = polling_threads() + (has_workers ? 1 : 0) > settings::caller_cpus().size();
    const Idler::Policy idle = idle_policy(settings_, crowded);
    // Faults and a capture must see every frame.
    const bool shares_memory = settings_.shared_memory && !settings_.faults.any() && settings_.capture.empty();
    for (std::uint16_t number = 0; number < config(0).endpoints; ++number) {
        for (std::size_t end = 0; end < ends(); ++end) {
            Endpoint::Options options{config(end), has_workers, idle, crowded};
            const port::PortInfo& info = port_info(end);
            options.config.endpoint = static_cast<std::uint16_t>(config(end).first_endpoint + number);
            options.has_life = info.chose_address || info.slot != 0;
            options.port_wakes =
                info.in_process || (ends_[end].routers->queues.size() == 1 && ends_[end].bare_port->descriptor() >= 0);
            if (shares_memory) options.shared_memory_network = info.shared_memory_network;
            auto endpoint = std::make_unique<Endpoint>(std::move(options), bell_, clock);
            endpoint->attach(port_for(*endpoint, ends_[end]));
            seats_.push_back({end, std::move(endpoint), ends_[end].routers->endpoints[number].open});
        }
    }

    const auto unless = [](bool learnt) { return learnt ? " until learnt" : ""; };
    description_ = fmt::format("{}; payload {} B, {} Gb/s{}, base RTT {}{}", port_info(0).description,
                               config(0).payload_mtu, config(0).link_gbps, unless(config(0).learnt.rate),
                               format_duration(config(0).base_rtt), unless(config(0).learnt.base_rtt));
    if (config(0).format.secured()) description_ += "; encrypted";
    if (config(0).profile == engine::Profile::local) description_ += "; profile local";
    log_info(description_);
    if (settings_.progress != settings::Progress::in_line) start_threads(cpus, idle, clock);
}

Node::~Node() {
    for (Endpoint* endpoint : shut_down()) close_endpoint(*endpoint);
    for (std::jthread& thread : threads_) thread.request_stop();
}

std::vector<Endpoint*> Node::shut_down() {
    std::vector<Endpoint*> open;
    for (const Seat& seat : seats_) {
        if (seat.open) open.push_back(seat.endpoint.get());
    }
    Endpoint::flush(open, settings_.linger.value_or(Duration::max()));
    for (Endpoint* endpoint : open) endpoint->shut_down();
    return open;
}

std::unique_ptr<port::Port> Node::port_for(Endpoint& endpoint, const End& end) const {
    auto router = std::make_unique<port::Router>(*end.routers, endpoint.config().endpoint - end.config.first_endpoint,
                                                 [&endpoint](Bytes frame) { return endpoint.owner_of(frame); });
    if (end.info.peer_mac && !end.info.relayed) return router;
    const auto note_too_big = [&endpoint](const wire::TooBig& report) {
        endpoint.note_too_big(report.destination, report.mtu);
    };
    return port::with_neighbours(std::move(router), {.address = end.address,
                                                     .gateway = settings_.gateway,
                                                     .mac = end.info.mac,
                                                     .vlan = end.config.vlan,
                                                     .format = end.config.format,
                                                     .mtu = end.info.mtu,
                                                     .answers = !end.info.kernel_answers && !end.info.relayed,
                                                     .on_too_big = note_too_big});
}

// Workers that would have no core of their own serve both ends of their queue pair instead.
std::size_t Node::polling_threads() const {
    const std::size_t one_for_each = ends() * settings_.workers;
    const bool paired =
        settings_.progress == settings::Progress::worker && one_for_each + 1 > settings::caller_cpus().size();
    return paired ? settings_.workers : one_for_each;
}

void Node::start_threads(const std::vector<unsigned>& cpus, Idler::Policy idle, const Clock& clock) {
    const bool pinned = settings_.progress == settings::Progress::worker;
    std::vector<std::vector<Endpoint*>> shares(polling_threads());
    const std::size_t together = ends() * settings_.workers / shares.size();
    for (std::size_t i = 0; i < seats_.size(); ++i)
        shares[i / together % shares.size()].push_back(seats_[i].endpoint.get());
    for (const std::vector<Endpoint*>& share : shares) {
        Worker worker{pinned ? Worker::Role::worker : Worker::Role::helper, share, idle, clock};
        threads_.emplace_back([worker = std::move(worker), pinned, cpus](const std::stop_token& stop) mutable {
            pthread_setname_np(pthread_self(), pinned ? "spindrift-work" : "spindrift-help");
            const settings::CpuClaim claim{cpus, pinned};
            worker.run(stop);
        });
    }
}

Endpoint* Node::open_endpoint() {
    const std::scoped_lock lock{seating_};
    const auto seat = std::ranges::find_if(seats_, [](const Seat& each) { return !each.open; });
    if (seat == seats_.end()) return nullptr;
    seat->endpoint->open();
    if (config(0).format.secured() && !tss::keys_are_locked())
        log_warning("some keys are not locked in memory, and may reach the swap device: raise ulimit -l");
    seat->open = true;
    list_endpoint(*seat->endpoint, &ends_[seat->end], description_);
    return seat->endpoint.get();
}

void Node::load_keys(const std::string& path) {
    if (!config(0).format.secured()) throw InputError{"this node does not encrypt: open it with the setting key-file"};
    const tss::DomainPtr keys = tss::read_key_file(path.empty() ? settings_.key_file : path);
    const std::scoped_lock lock{seating_};
    for (const Seat& seat : seats_) seat.endpoint->set_keys(keys);
}

void Node::close_endpoint(Endpoint& endpoint) {
    Endpoint::flush(std::array{&endpoint}, settings_.linger.value_or(Duration::max()));
    unlist_endpoint(endpoint);
    const CounterValues counters = endpoint.close(settings_.linger.value_or(kUsualLinger));
    if (!settings_.stats_dir.empty()) add_to_stats_file(settings_.stats_dir, counters);
    const std::scoped_lock lock{seating_};
    std::ranges::find(seats_, &endpoint, [](const Seat& seat) { return seat.endpoint.get(); })->open = false;
}

}  // namespace spindrift::runtime
