#include "tests/model/cluster.hpp"

#include "api/api.hpp"
#include "tests/model/oracle.hpp"
#include "tss/keygen.hpp"

namespace spindrift::model {
namespace {

constexpr std::uint8_t kFirstVisitor = 32;
constexpr std::uint32_t kVisitorAddresses = 200;
constexpr std::uint32_t kRegionMemory = UINT32_MAX;  // as a borrower from the arena
constexpr Duration kAgeResolution = 2ms;  // a peer tells its age in whole milliseconds, and the answer takes time
constexpr Duration kLongestClose = 100 * kPeerTimeout;

void must(spindrift_status status) {
    if (status != SPINDRIFT_OK) throw std::runtime_error{spindrift_last_error()};
}

void open_node(Model& model, Host& host) {
    host.address = static_cast<std::uint8_t>(host.index == kVisitor ? kFirstVisitor + host.life % kVisitorAddresses
                                                                    : host.index + 1);
    settings::Settings settings;
    settings.address = IpPrefix::parse(address_text(host.address) + "/24");
    settings.progress = settings::Progress::in_line;
    settings.telemetry = false;
    settings.endpoints = host.has_doorman ? 2 : 1;
    settings.payload_mtu = model.plan.mixes_sizes ? 4096 >> host.index % 3 : model.plan.payload_mtu;
    settings.shared_memory = model.plan.shares_memory && host.index != 0;
    engine::Config& engine = settings.engine;
    engine.profile = model.plan.local ? engine::Profile::local : engine::Profile::ip;
    engine.peer_timeout = kPeerTimeout;
    engine.idle_timeout = model.plan.idle_timeout;
    engine.cancel_grace = kCancelGrace;
    engine.limits = model.plan.limits;
    engine.security.keys = model.domain;
    engine.security.draw_secret = tss::draw_secret;
    // A node that has crashed must still be closed. Its own time then races, so that nobody else's passes.
    const Clock clock{[&model, &host, gone = std::make_shared<Duration>(), readings = std::make_shared<unsigned>()] {
        // An endpoint with rings leaves its port alone until the time has moved.
        const auto& go_on = model.network.socket(host.address).on_receive;
        if (model.plan.shares_memory && go_on && ++*readings % 8 == 0) go_on();
        return model.now() + (host.node == nullptr && host.closing ? *gone += 1s : 0s);
    }};
    host.node = new spindrift_node{settings, model.network.plug(host.address), clock};
    model.network.socket(host.address).largest = *settings.payload_mtu + 160;
    if (host.has_doorman) must(spindrift_endpoint_open(host.node, &host.doorman));
}

void close_node(Model& model, Host& host) {
    model.network.socket(host.address).cut = true;
    spindrift_node_close(std::exchange(host.node, nullptr));
    host.doorman = nullptr;
    host.cut = false;
}

void check_counts(Model& model, Host& host, Key& key) {
    if (key.counter == 0) return;
    spindrift_counts counts{};
    must(spindrift_op_counter_read(host.endpoint, key.counter, &counts));
    must(spindrift_op_counter_close(host.endpoint, std::exchange(key.counter, 0)));
    check_region_count(model, key, counts.successes);
}

void take_back(Model& model, Key& key) {
    if (key.memory.empty()) return;
    check_region(model, key);
    key.exposures.back().end_op = static_cast<std::uint32_t>(model.ops.size());
    key.counter = 0;
    Arena::take_back(std::exchange(key.memory, {}));
}

// A quiet success shows only on the operation's counter.
void find_quiet_successes(Model& model, Host& host) {
    for (std::size_t index = host.quiet.size(); index-- > 0;) {
        const Op& op = *host.quiet[index];
        spindrift_counts counts{};
        must(spindrift_op_counter_read(host.endpoint, op.request.counter, &counts));
        if (counts.successes != 0)
            check_completion(model, host, {.context = op.request.context, .verb = op.request.verb});
    }
}

void poll(Model& model, Host& host, std::size_t capacity) {
    std::array<spindrift_completion, 64> completions;
    const auto through_rings = [&] {
        return host.endpoint->endpoint.control(
            [](const engine::Engine& engine, Time) { return engine.counters().shared_memory_rx_packets; });
    };
    const std::uint64_t earlier = model.plan.shares_memory ? through_rings() : 0;
    const std::size_t count = spindrift_poll(host.endpoint, completions.data(), capacity);
    if (model.plan.shares_memory && through_rings() != earlier) {
        model.network.stir();
        model.used_shared_memory = true;
    }
    const std::size_t before = host.live;
    check_flags(model, host);
    find_quiet_successes(model, host);
    for (const spindrift_completion& completion : std::span{completions}.first(count))
        check_completion(model, host, completion);
    if (count != 0 || host.live != before) model.network.stir();
    host.reaped = count < capacity;
    if (!host.reaped) return;
    host.dry_at = model.now();
    check_fences(model, host);
    if (model.now() >= host.next_audit) {
        host.next_audit = model.now() + kPeerTimeout / 8;
        check_progress(model, host);
    }
}

void close_endpoint(Model& model, Host& host) {
    const Time limit = model.now() + kLongestClose;
    Network::Socket& socket = model.network.socket(host.address);
    socket.on_receive = [&] {
        step(model);
        if (model.now() > limit) violate(model, "close_took_too_long");
    };
    spindrift_endpoint_close(host.endpoint);
    socket.on_receive = {};
}

// Those who know this host, or have watched it for a while, must hear that it went.
std::vector<Op*> watchers_of(const Model& model, const Host& watched) {
    std::vector<Op*> watchers;
    for (const Host& host : model.hosts) {
        std::ranges::copy_if(host.receives, std::back_inserter(watchers), [&](const Op* op) {
            return op->hopeless && op->to == watched.index &&
                   (op->acquainted || op->posted + kPeerTimeout / 8 < model.now()) && !troubled(model, *op);
        });
    }
    return watchers;
}

}  // namespace

void open(Model& model, Host& host) {
    trace(model, "opens", host.index);
    if (host.node == nullptr) open_node(model, host);
    must(spindrift_endpoint_open(host.node, &host.endpoint));
    if (++host.life > 1) host.down_at = model.now();
    host.reachable_at = host.dry_at = model.now();
    for (Op* receive : std::exchange(host.watchers, {})) {
        if (model.now() > receive->posted + kAgeResolution) receive->orphaned = model.now();
    }
    for (std::uint32_t to = 0; to < host.paths.size(); ++to) {
        host.paths[to] = {};
        if (to == kVisitor) continue;
        const std::string address =
            address_text(static_cast<std::uint8_t>(to + 1), to < kHosts && model.hosts[to].has_doorman);
        must(spindrift_peer_add(host.endpoint, address.c_str(), &host.paths[to].peer));
    }
    for (Key* key : host.keys) {
        if (key->chosen) expose(model, host, *key);
    }
}

void leave(Model& model, Host& host, Exit exit) {
    trace(model, exit == Exit::crash ? "crashes" : exit == Exit::close ? "closes" : "shuts down", host.index);
    std::vector<Op*> awaited = exit == Exit::close ? under_way(host) : std::vector<Op*>{};
    std::erase_if(awaited, [&](const Op* op) { return !must_survive_close(model, *op); });
    const std::vector<Op*> watchers = watchers_of(model, host);
    host.frozen = false;
    host.closing = true;
    host.down_at = model.now();

    if (exit == Exit::shut_down) {
        spindrift_endpoint_shut_down(host.endpoint);
        for (Key* key : host.keys) take_back(model, *key);
        for (int polls = 0; polls < 100 && host.live != 0; ++polls) poll(model, host, 64);
        if (host.live != 0) violate(model, "outlived_shut_down", under_way(host).front());
    }
    if (exit != Exit::crash) close_endpoint(model, host);
    if (exit == Exit::crash || host.index == kVisitor) close_node(model, host);
    host.endpoint = nullptr;
    host.closing = false;

    for (const Op* op : awaited) {
        if (!in_place(*op)) violate(model, "dropped_at_close", op);
    }
    for (Op* op : under_way(host)) abandon(model, *op);
    for (Key* key : host.keys) take_back(model, *key);
    host.ended_fences.clear();
    host.claims.clear();
    host.lingering.clear();
    host.visitors_seen.clear();
    host.watchers = watchers;
}

void expose(Model& model, Host& host, Key& key) {
    trace(model, "exposes", host.index);
    key.memory = model.arena.lend(kRegionSize, kRegionMemory);
    key.exposures.push_back({++model.exposures, static_cast<std::uint32_t>(model.ops.size()), UINT32_MAX});
    copy(background(model.exposures), key.memory);
    if (key.chosen) {
        must(spindrift_region_expose_as(host.endpoint, key.value, key.memory.data(), kRegionSize, key.rights));
    } else {
        spindrift_region region{};
        must(spindrift_region_expose(host.endpoint, key.memory.data(), kRegionSize, key.rights, &region));
        key.value = region.key;
    }
    if (!model.plan.counts_regions) return;
    must(spindrift_op_counter_open(host.endpoint, &key.counter));
    must(spindrift_region_count(host.endpoint, key.value, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE, key.counter));
}

void revoke(Model& model, Host& host, Key& key) {
    if (key.memory.empty()) return;
    trace(model, "revokes", host.index);
    must(spindrift_region_revoke(host.endpoint, key.value));
    check_counts(model, host, key);
    take_back(model, key);
}

std::size_t post(Model& model, std::span<Op* const> ops) {
    Host& host = model.hosts[ops.front()->from];
    std::array<spindrift_op, 16> requests;
    for (std::size_t index = 0; index < ops.size(); ++index) requests.at(index) = ops[index]->request;
    spindrift_status status = SPINDRIFT_OK;
    const std::size_t accepted = spindrift_post(host.endpoint, requests.data(), ops.size(), &status);
    for (Op* op : ops.first(accepted)) {
        note_post(model, *op);
        trace(model, "posts", host.index, op);
    }
    if (accepted != 0) model.network.stir();
    if (accepted < ops.size()) check_refusal(model, *ops[accepted], status);
    for (Op* op : ops.subspan(accepted)) withdraw(model, *op);
    return accepted;
}

void withdraw(Model& model, Op& op) {
    if (op.request.counter != 0) must(spindrift_op_counter_close(model.hosts[op.from].endpoint, op.request.counter));
    Arena::take_back(op.buffer);
    Arena::take_back(op.pieces);
}

void cancel(Model& model, Op& op) {
    Host& host = model.hosts[op.from];
    op.cancelled = std::min(op.cancelled, model.now());
    trace(model, "cancels", host.index, &op);
    host.reaped = false;
    spindrift_cancel(host.endpoint, op.request.context);
}

std::vector<Op*> under_way(const Host& host) {
    std::vector<Op*> ops = host.receives;
    for (const Path& path : host.paths) ops.insert(ops.end(), path.live.begin(), path.live.end());
    return ops;
}

void step(Model& model) {
    model.network.advance(kLongestStep);
    const Time now = model.now();
    for (Host& host : model.hosts) {
        if (host.endpoint == nullptr || host.closing) host.down_at = now;
        if (host.frozen || host.cut) host.silent_at = now;
        if (host.frozen) host.frozen_at = now;
        (host.reaps == 0 || !host.runs() ? host.hoarded_at : host.reaping_at) = now;
        if (host.node != nullptr && (host.endpoint != nullptr || host.has_doorman) && host.silent_at != now)
            host.reachable_at = now;
        // A host that falls far behind its port is as good as silent.
        const auto& queue = model.network.socket(host.address).frames;
        if (!queue.empty() && now - queue.front().arrives > kPeerTimeout / 32 && host.runs()) host.silent_at = now;
    }
    for (Host& host : model.hosts) {
        if (host.doorman != nullptr && !host.frozen && !host.closing) spindrift_poll(host.doorman, nullptr, 0);
        if (host.runs()) poll(model, host, host.reaps);
    }
}

}  // namespace spindrift::model
