#include "tests/model/scenario.hpp"

#include "tests/model/cluster.hpp"
#include "tests/model/generator.hpp"
#include "tests/model/host_calls.hpp"
#include "tests/model/oracle.hpp"
#include "tss/keygen.hpp"

namespace spindrift::model {
namespace {

constexpr int kMostEpisodes = 2000;
constexpr Duration kLongestEpisode = 3 * kPeerTimeout;
constexpr Duration kPatience = 12 * kPeerTimeout;  // for anything to end, once all is well

// The chances are for each turn of a host.
struct Episode {
    Mix mix;
    std::uint32_t operations;
    std::uint32_t longest_pause;  // between turns, in nanoseconds
    double cancel, revoke, leave, silence, hoard;
    bool receives;
};

template <typename T>
T one_of(Random& random, std::initializer_list<T> choices) {
    return std::data(choices)[random.below(static_cast<std::uint32_t>(choices.size()))];
}

template <typename T>
T& any_in(Random& random, const std::vector<T*>& all) {
    return *all[random.below(static_cast<std::uint32_t>(all.size()))];
}

Plan draw_plan(Random& random) {
    Plan plan{.local = random.chance(0.3),
              .keyed = random.chance(0.2),
              .replays = random.chance(0.3),
              .counts_regions = random.chance(0.2),
              .few_connections = random.chance(0.4),
              .payload_mtu = one_of(random, {256U, 256U, 1024U, 4096U}),
              .idle_timeout = one_of<Duration>(random, {1ms, 4ms, 10ms})};
    engine::Limits& limits = plan.limits;
    limits.operations = one_of(random, {8U, 16U, 32U, 64U});
    limits.notifications = plan.local ? 16 : one_of(random, {1U, 4U, 16U});
    limits.regions = one_of(random, {2U, 3U});
    limits.peers = kResidents + kGhosts + kSparePeers;
    limits.connections = plan.few_connections ? one_of(random, {4U, 6U, 8U, 16U}) : 320;
    limits.path_tables = 2;
    limits.packets = one_of(random, {64U, 256U, 1024U});
    limits.unexpected_bytes = 0;
    return plan;
}

Episode draw_episode(Model& model) {
    Random& random = model.random;
    const auto sometimes = [&](double often, double most) {
        return random.chance(often) ? most * random.fraction() : 0;
    };
    model.network.faults = {.loss = sometimes(0.3, 0.05),
                            .duplicate = sometimes(0.3, 0.1),
                            .reorder = sometimes(0.3, 0.1),
                            .corrupt = sometimes(0.2, 0.02),
                            .replay = model.plan.replays ? 0.001 + sometimes(0.5, 0.2) : 0};
    Episode episode{.mix = draw_mix(random),
                    .operations = 50 + random.below(800),
                    .cancel = sometimes(0.4, 0.3),
                    .revoke = sometimes(0.3, 0.05),
                    .leave = sometimes(0.15, 0.02),
                    .silence = sometimes(0.1, 0.02),
                    .hoard = sometimes(0.15, 0.05)};
    episode.receives = !episode.mix.floods && random.chance(0.9);
    if (episode.mix.floods) episode.operations = 60;
    if (random.chance(0.15)) {
        episode.longest_pause = 1U << (18 + random.below(5));
        episode.operations = 100;
        episode.leave *= 4;
    }
    return episode;
}

Key& new_key(Model& model, bool has_all_rights) {
    const unsigned rights = has_all_rights ? 3 : one_of(model.random, {1U, 2U, 3U, 3U, 3U, 3U});
    return model.keys.emplace_back(Key{model.keys.size() + 1, model.random.chance(0.6), rights});
}

// Replaces keys whose ranges are used up, and gives revoked ones out again.
void tend_keys(Model& model, Host& host) {
    for (Key*& key : host.keys) {
        const bool full = key->used > kRegionSize / 2 && key->under_way == 0;
        if (full || (key->memory.empty() && !key->chosen)) {
            revoke(model, host, *key);
            key = &new_key(model, &key == host.keys.data());
        }
        if (key->memory.empty()) expose(model, host, *key);
    }
}

void set_silence(Model& model, Host& host, bool frozen, bool cut) {
    if (host.frozen != frozen || host.cut != cut)
        trace(model, frozen ? "freezes" : cut ? "is cut" : "is back", host.index);
    host.frozen = frozen;
    host.cut = cut && host.node != nullptr;
    if (frozen || cut) host.silent_at = model.now();
    model.network.socket(host.address).cut = host.cut;
}

void post_receives(Model& model, Host& host, const Mix& mix) {
    const auto has_room = [&] { return host.live < model.plan.limits.operations; };
    if (!host.claims.empty() && has_room()) redeem_claim(model, host);
    std::erase_if(host.owed, [&](const Op* op) { return !is_owed(model, *op); });
    for (std::size_t tries = std::min<std::size_t>(host.owed.size(), 6); tries > 0 && has_room(); --tries) {
        const Op& send = any_in(model.random, host.owed);
        const auto takes_it = [&](const Op* receive) { return fits(*receive, send); };
        if (send.is_send() && std::ranges::count_if(host.receives, takes_it) < 2) post_receive_for(model, send, mix);
    }
}

void take_turn(Model& model, Host& host, const Episode& episode) {
    Random& random = model.random;
    if (host.endpoint == nullptr) return random.chance(0.1) ? open(model, host) : void();
    if (host.frozen || host.cut ? random.chance(0.01) : random.chance(episode.silence)) {
        const bool was_silent = host.frozen || host.cut;
        const bool freezes = random.chance(0.5) || (model.plan.shares_memory && host.index != 0);  // no cable to cut
        set_silence(model, host, !was_silent && freezes, !was_silent && !freezes);
    }
    if (host.frozen) return;
    if (random.chance(episode.hoard)) {
        host.reaps = one_of<std::size_t>(random, {0, 0, 1, 64});
        if (host.reaps == 0) host.hoarded_at = model.now();
        trace(model, host.reaps == 0 ? "stops reaping" : "reaps", host.index);
    }
    if (random.chance(0.5)) tend_keys(model, host);
    if (!host.keys.empty() && random.chance(episode.revoke)) {
        Key& key = any_in(random, host.keys);
        revoke(model, host, key);
        if (key.chosen && random.chance(0.7)) expose(model, host, key);
    }
    if (episode.receives) post_receives(model, host, episode.mix);
    if (host.live < model.plan.limits.operations || random.chance(0.1)) post_some(model, host, episode.mix);
    if (host.live != 0 && random.chance(episode.cancel)) cancel(model, any_in(random, under_way(host)));
    if (random.chance(episode.leave * (host.index == kVisitor ? 4 : 1))) {
        leave(model, host, one_of(random, {Exit::crash, Exit::shut_down, Exit::close}));
        if (random.chance(0.5)) open(model, host);
    }
}

void wait(Model& model, Duration time) {
    for (const Time end = model.now() + time; model.now() < end;) step(model);
}

void play(Model& model, const Episode& episode) {
    Random& random = model.random;
    for (const Host& host : model.hosts) model.network.socket(host.address).burst = one_of(random, {1, 4, 32, 32, 32});
    const std::uint64_t enough = model.posted + episode.operations;
    for (const Time end = model.now() + kLongestEpisode; model.posted < enough && model.now() < end;) {
        for (Host& host : model.hosts) {
            if (random.chance(host.index == kVisitor ? 0.2 : 0.6)) take_turn(model, host, episode);
        }
        wait(model, Duration{1 + random.below(episode.longest_pause)});
    }
    // Long enough for whatever is stuck to show.
    const bool hoarded = std::ranges::count(model.hosts, 0U, &Host::reaps) != 0;
    if (episode.mix.floods || random.chance(hoarded ? 0.5 : 0.15)) wait(model, kLongestEpisode);
}

// Posts the receives that are still needed. Gives something that has yet to end or to arrive, if there is any.
const Op* serve(Model& model, Host& host, bool stuck) {
    std::erase_if(host.owed, [&](const Op* op) { return !is_owed(model, *op); });
    const auto has_room = [&] { return host.live < model.plan.limits.operations; };
    bool needs_room = !host.claims.empty();
    if (needs_room && has_room()) redeem_claim(model, host);
    for (const Op* send : host.owed) {
        const auto takes_it = [&](const Op* receive) { return fits(*receive, *send); };
        if (!send->is_send() || std::ranges::any_of(host.receives, takes_it)) continue;
        needs_room = true;
        if (!has_room() || !post_wildcard_for(model, *send)) break;
    }
    for (Op* receive : host.receives) {
        const auto is_for_it = [&](const Op* send) { return send->is_send() && fits(*receive, *send); };
        const bool will_fail = receive->orphaned != kNever && model.now() < receive->orphaned + kLongestEpisode;
        if (receive->cancelled == kNever && !will_fail && std::ranges::none_of(host.owed, is_for_it))
            cancel(model, *receive);
    }
    // Hosts that are full of sends to each other have no room for the receives: the program's own deadlock.
    if (stuck && needs_room && !has_room()) cancel(model, any_in(model.random, under_way(host)));

    for (const Path& path : host.paths) {
        if (!path.live.empty()) return path.live.front();
    }
    if (!host.receives.empty()) return host.receives.front();
    return !host.owed.empty() ? host.owed.front() : !host.claims.empty() ? host.claims.front() : nullptr;
}

// Of several that are stuck, the least is the likeliest to hold up the others.
auto blame(const Op& op) { return std::tuple{!op.live(), op.is_receive(), op.id}; }

// Ends the troubles, and lets every operation end. Gives false if one does not.
bool settle(Model& model) {
    trace(model, "settles", 0);
    for (Host& host : model.hosts) {
        set_silence(model, host, false, false);
        host.reaps = 64;
        if (host.endpoint == nullptr) open(model, host);
    }
    Time last_end = model.now();
    for (std::size_t live = 0;; step(model)) {
        std::size_t now_live = 0;
        for (const Host& host : model.hosts) now_live += host.live;
        if (now_live < live) last_end = model.now();
        const Op* waiting = nullptr;
        live = 0;
        for (Host& host : model.hosts) {
            const Op* own = serve(model, host, model.now() - last_end > kLongestStep);
            if (own != nullptr && (waiting == nullptr || blame(*own) < blame(*waiting))) waiting = own;
            live += host.live;
        }
        if (waiting == nullptr) return true;
        if (model.now() - last_end > kPatience || model.now() - waiting->posted > 20 * kPatience) {
            violate(model, waiting->live() ? "never_ended" : "never_delivered", waiting);
            return false;
        }
    }
}

}  // namespace

Result run_seed(std::uint64_t seed, std::uint64_t operations) {
    seed_entropy(seed);
    Model model{seed};
    model.plan = draw_plan(model.random);
    model.plan.shares_memory = seed % 3 == 0;
    model.plan.mixes_sizes = seed % 5 == 0 && !model.plan.local;
    if (model.plan.keyed) model.domain = std::make_shared<tss::Domain>(tss::make_domain(tss::Mode::cluster));
    for (std::uint32_t index = 0; index < kHosts; ++index) {
        model.hosts[index].index = index;
        model.hosts[index].has_doorman = model.random.chance(0.15);
    }
    for (Host& host : model.hosts) {
        open(model, host);
        while (host.index != kVisitor && host.keys.size() < model.plan.limits.regions) {
            host.keys.push_back(&new_key(model, host.keys.empty()));
            expose(model, host, *host.keys.back());
        }
    }

    for (int count = 0; count < kMostEpisodes && model.posted < operations; ++count) {
        play(model, draw_episode(model));
        if (!settle(model)) break;
        for (const Host& host : model.hosts) check_visitor_ids(model, host);
        // After a rest nobody has an excuse.
        const auto in_aftermath = [&](const Host& host) {
            return std::max(host.down_at, host.silent_at) + model.aftermath() >= model.now();
        };
        if (std::ranges::any_of(model.hosts, in_aftermath) && model.random.chance(0.7))
            wait(model, model.aftermath() + kLongestStep);
    }

    for (Host& host : model.hosts) leave(model, host, Exit::crash);
    if (model.plan.shares_memory && !model.plan.local && !model.used_shared_memory) violate(model, "shared_no_memory");
    check_roots(model);
    check_match_order(model);
    if (const auto borrower = model.arena.find_late_write()) {
        const bool is_op = *borrower < model.ops.size();
        violate(model, is_op ? "buffer_used_after_end" : "landed_after_revoke",
                is_op ? &model.ops[*borrower] : nullptr);
    }
    return {model.posted, std::move(model.violations)};
}

}  // namespace spindrift::model
