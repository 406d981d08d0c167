#include "runtime/endpoint.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/log.hpp"
#include "tss/keygen.hpp"

namespace spindrift::runtime {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kQuickBurst = 2;  // is over too soon to be worth another reading of the clock
constexpr Duration kLongWait = 50us;
constexpr unsigned kBurstsInAQueue = 32;
constexpr std::size_t kSwapsRemembered = 16;

// Each large message needs a key, so they are drawn many to a system call.
class Secrets {
public:
    std::uint64_t operator()() {
        if (left_ == 0) {
            if (getentropy(words_.data(), sizeof words_) != 0) return tss::draw_secret();
            left_ = words_.size();
        }
        return std::exchange(words_[--left_], 0);
    }

private:
    std::array<std::uint64_t, 32> words_{};
    std::size_t left_ = 0;
};

}  // namespace

[[gnu::always_inline]] inline void Endpoint::run_timers() {
    timers_put_off_ = kNever;
    engine_->expire(now_);
}

// Gives whether a frame came or went.
[[gnu::always_inline]] inline bool Endpoint::turn() {
    deferred_calls_.attend();
    read_clock();
    std::span<const port::RxPacket> burst;
    std::size_t from_rings = 0;
    if (!shared_) {
        burst = port_->receive(now_);
    } else {
        from_rings = shared_->receive(*engine_, now_);
        if (shared_->take_change()) quiet_until_ = {};
        if (shared_->is_network_due(now_)) {
            burst = port_->receive(now_);
            if (!burst.empty()) shared_->note_network_used(now_);
            if (shared_->has_gone() && burst.size() < port::kBurst && shared_->is_network_empty(now_)) [[unlikely]]
                return take_last_frames(burst);
        }
    }
    if (burst.empty() && from_rings == 0) {
        if (now_ < quiet_until_) [[likely]]
            return false;
        run_timers();
        const bool sent = transmit();
        quiet_until_ = sent || engine_->wants_transmit() ? Time{} : engine_->next_deadline();
        if (counters_->program_faults != program_faults_seen_) [[unlikely]]
            report_program_fault();
        return sent;
    }

    const std::size_t count = burst.size() + from_rings;
    const bool long_burst = count > kQuickBurst;
    quiet_until_ = {};
    if (!burst.empty()) engine_->receive(burst, long_burst ? read_clock() : now_);
    if (long_burst) read_clock();
    const bool has_news = !long_burst && engine_->has_completion();
    if (!has_news || !engine_->may_put_off_transmit()) transmit();
    // Timers wait, for a few bursts at most, behind a completion that the application wants now, and behind frames that
    // have waited long: after those there may be answers that would stop a timer.
    const Time arrived = burst.empty() ? shared_->arrived() : burst.back().arrived;
    const bool can_wait = has_news || now_ - arrived >= kLongWait;
    // A program that polls seldom would always find such frames.
    const bool has_waited = arrived >= timers_put_off_ && now_ - timers_put_off_ >= kLongWait;
    if (!can_wait || (has_waited && count < port::kBurst) || ++late_bursts_ % kBurstsInAQueue == 0) {
        run_timers();
    } else {
        timers_put_off_ = std::min(timers_put_off_, now_);
    }
    if (!burst.empty()) port_->release();
    bell_.note_work();
    return true;
}

// The network has no more frames from the peers that have gone.
bool Endpoint::take_last_frames(std::span<const port::RxPacket> burst) {
    if (!burst.empty()) {
        engine_->receive(burst, now_);
        port_->release();
    }
    shared_->report_gone(*engine_, now_);
    quiet_until_ = {};
    bell_.note_work();
    return true;
}

[[gnu::always_inline]] inline bool Endpoint::transmit() {
    if (!engine_->wants_transmit()) return false;
    const std::span<port::TxSlot> slots = port_->lend();
    if (slots.empty()) [[unlikely]] {
        stalls_.refused(counters_->tx_packets, now_);
        return false;
    }
    const std::uint64_t before = counters_->tx_packets;
    const std::size_t count = engine_->transmit(slots, now_);
    port_->transmit(engine_->runs(), now_);
    if (shared_) {
        if (count != 0) shared_->note_network_used(now_);
        if (counters_->tx_packets != before + count) shared_->flush();
    }
    bell_.note_work();
    return counters_->tx_packets != before;
}

inline Time Endpoint::take_silence() {
    const Time since = silent_since_.load(std::memory_order_relaxed);
    if (since != kNever) silent_since_.store(kNever, std::memory_order_relaxed);
    return since;
}

engine::Posted Endpoint::post_through_worker(std::span<const spindrift_op> operations, std::uint64_t withheld) {
    const std::uint64_t polled = queues_->polled() - withheld;
    const engine::Posted queued = queues_->post(operations, polled);
    bell_.note_work();
    if (queued.status != SPINDRIFT_TRY_AGAIN || !queues_->is_at_limit()) return queued;
    return control([&](engine::Engine& engine, Time now) {
        submit_waiting();
        const engine::Posted rest = queues_->post_directly(engine, operations.subspan(queued.accepted), polled, now);
        return engine::Posted{queued.accepted + rest.accepted, rest.status};
    });
}

engine::Posted Endpoint::post(std::span<const spindrift_op> operations, std::uint64_t withheld) {
    take_silence();  // an answer is on its way
    if (queues_) return post_through_worker(operations, withheld);
    const std::scoped_lock lock{lock_};
    const engine::Posted posted = withheld == 0
                                      ? engine_->post(operations, read_clock())
                                      : engine_->post(operations, {engine_->polled() - withheld}, read_clock());
    quiet_until_ = {};
    if (!engine_->may_put_off_transmit()) transmit();
    bell_.note_work();
    return posted;
}

// Leaves in `completions` only those that it filled.
[[gnu::always_inline]] inline Endpoint::Turn Endpoint::poll_into(std::span<spindrift_completion>& completions) {
    const std::scoped_lock lock{lock_};
    polls_.store(polls() + 1, std::memory_order_relaxed);
    const bool worked = turn();
    completions = completions.first(engine_->poll(completions));
    if (!completions.empty()) {
        quiet_until_ = {};
        bell_.note_work();
    }
    return {worked, now_, quiet_until_};
}

// The worker may be asleep with completions that found no room.
inline std::size_t Endpoint::poll_worker(std::span<spindrift_completion> completions) {
    const std::size_t count = queues_->poll(completions);
    if (count != 0) bell_.note_work();
    return count;
}
[[gnu::always_inline]] inline std::size_t Endpoint::poll_once(std::span<spindrift_completion> completions) {
    if (!queues_) {
        poll_into(completions);
        return completions.size();
    }
    const std::size_t count = poll_worker(completions);
    if (count == 0 && options_.crowded) std::this_thread::yield();
    return count;
}

std::size_t Endpoint::poll(std::span<spindrift_completion> completions) {
    const std::size_t count = poll_once(completions);
    Readiness* const readiness = readiness_.load(std::memory_order_acquire);
    return count == 0 && readiness != nullptr && !completions.empty() ? poll_and_clear(*readiness, completions) : count;
}

[[gnu::noinline]] std::size_t Endpoint::poll_and_clear(Readiness& readiness,
                                                       std::span<spindrift_completion> completions) {
    SleepPlan plan{.may_be_long = readiness.clear()};
    if (queues_) {
        completions = completions.first(poll_worker(completions));
    } else {
        plan.until = poll_into(completions).next_deadline;
        prepare_to_sleep(plan);
    }
    if (!completions.empty()) readiness.set();
    const Time now = clock_.now();
    readiness.set_after(std::min(plan.until, now + (plan.may_be_long ? Idler::kLongestSleep : Idler::kLongestNap)) -
                        now);
    return completions.size();
}

std::vector<pollfd> Endpoint::descriptors() const {
    std::vector<pollfd> all;
    for (const int each : {descriptor_, shared_ ? shared_->descriptor() : -1}) {
        if (each >= 0) all.push_back({each, POLLIN, 0});
    }
    return all;
}

int Endpoint::readiness_descriptor() {
    const std::scoped_lock lock{lock_};
    if (!owned_readiness_) {
        owned_readiness_ = std::make_unique<Readiness>(bell_, queues_ ? std::vector<pollfd>{} : descriptors());
        readiness_ = owned_readiness_.get();
    }
    return owned_readiness_->descriptor();
}

void Endpoint::prepare_to_sleep(SleepPlan& plan) {
    const std::scoped_lock lock{lock_};
    if (!engine_) return;
    std::ranges::copy(descriptors(), std::back_inserter(plan.descriptors));
    plan.may_be_long &= options_.port_wakes && port_->drained();
    plan.until = std::min(plan.until, port_->prepare_to_sleep());
    if (shared_) shared_->prepare_to_sleep(plan);
}

void Endpoint::interrupt() {
    ++interrupts_;
    bell_.ring();
}

// The helper keeps away during a long sleep, and so has to hear of its early end.
void Endpoint::nap(Idler& idler, Time now, Time until) {
    SleepPlan plan{until};
    if (!queues_) prepare_to_sleep(plan);
    const Time end = idler.end_of_nap(now, plan);
    const bool is_long = end - now > Idler::kLongestNap;
    if (is_long) asleep_until_ = end;
    if (!idler.nap(end - now, plan) || !is_long) return;
    asleep_until_ = Time{};
    bell_.ring(false);
}

std::size_t Endpoint::wait(std::span<spindrift_completion> completions, Duration& left, std::uint32_t seen) {
    const Duration timeout = left;
    Idler idler{options_.idle, bell_, take_silence()};
    for (Time end = kNever;;) {
        std::span<spindrift_completion> filled = completions;
        Turn turn;
        if (queues_) {
            filled = filled.first(poll_worker(filled));
            turn.now = clock_.now();
        } else {
            turn = poll_into(filled);
        }
        if (end == kNever) end = turn.now + std::min(timeout, kNever - turn.now - 1ns);
        left = std::max(end - turn.now, 0ns);
        if (!filled.empty()) return filled.size();
        if (interrupts_.load(std::memory_order_relaxed) != seen) return 0;
        if (turn.worked) {
            idler.worked();
        } else if (idler.wants_nap(turn.now) && turn.now < end) {
            nap(idler, turn.now, std::min(end, turn.next_deadline));
        }
        if (turn.now >= end) {
            if (idler.idle_since() != kNever && timeout > 0ns)
                silent_since_.store(idler.idle_since(), std::memory_order_relaxed);
            return 0;
        }
    }
}

// A helper does not queue for the lock. On a crowded host it would take turns with the application, and each change
// of hands would wait for the scheduler.
std::optional<Endpoint::Turn> Endpoint::serve(bool waits) {
    const auto lock = waits ? std::unique_lock{lock_} : std::unique_lock{lock_, std::try_to_lock};
    if (!lock || !engine_) return std::nullopt;
    const bool had_completion = engine_->has_completion();
    bool worked = turn();
    if (queues_) {
        worked |= queues_->deliver(*engine_);
        for (std::size_t run = 0; run < port::kBurst && queues_->submit(*engine_, now_); ++run) worked = true;
        worked |= transmit();
        if (worked) quiet_until_ = {};
    }
    if (worked || engine_->has_completion() != had_completion) bell_.note_work();
    return Turn{worked, now_, quiet_until_};
}

void Endpoint::submit_waiting() {
    while (queues_ && queues_->submit(*engine_, now_)) {
    }
}

bool Endpoint::cancel(std::uint64_t context) {
    return control([&](engine::Engine& engine, Time now) {
        submit_waiting();
        const bool found = engine.cancel(context, now);
        transmit();
        return found;
    });
}

bool Endpoint::remove_peer(spindrift_peer peer) {
    return control([&](engine::Engine& engine, Time now) {
        submit_waiting();
        return engine.remove_peer(peer, now);
    });
}

void Endpoint::set_keys(tss::DomainPtr keys) {
    const std::scoped_lock lock{lock_};
    if (engine_) engine_->set_keys(*keys);
    options_.config.security.keys = std::move(keys);
}

void Endpoint::open() {
    engine::Config config = options_.config;
    config.seed = tss::draw_secret();  // keeps this life's sequence numbers apart from the last one's
    config.draw_key = Secrets{};
    config.read_clock = [this] { return clock_.now(); };
    config.opened = clock_.now();
    config.life = options_.has_life ? static_cast<std::uint32_t>(1 + tss::draw_secret() % wire::kLifeMask) : 0;
    std::unique_ptr<SharedRoutes> shared;
    if (!options_.shared_memory_network.empty()) {
        shared = std::make_unique<SharedRoutes>(options_.shared_memory_network, config);
        config.on_network_peer = [this](const engine::PeerAddress& peer) { shared_->seek(peer, now_); };
    }
    engine::Engine engine{std::move(config)};
    auto queues = options_.has_worker ? std::make_unique<WorkerQueues>(options_.config.limits.operations) : nullptr;

    const std::scoped_lock lock{lock_};
    counters_ = &engine_.emplace(std::move(engine)).counters();
    queues_ = std::move(queues);
    shared_ = std::move(shared);
    options_.config.life = engine_->config().life;
    asleep_until_ = Time{};
    bell_.ring(false);
    quiet_until_ = {};
    program_faults_seen_ = 0;
    stalls_ = {};
    port_->add_counters(port_counters_at_open_ = {});
}

void Endpoint::shut_down() {
    control([this](engine::Engine& engine, Time now) {
        submit_waiting();
        engine.shut_down(now);
    });
}

// Together, since they may be each other's peers.
void Endpoint::flush(std::span<Endpoint* const> endpoints, Duration longest) {
    if (endpoints.empty()) return;
    const Duration patience = endpoints.front()->config().peer_timeout;
    const Time start = endpoints.front()->clock_.now();
    Time progress = start;
    Time next_look = start;
    std::int64_t remained = INT64_MAX;
    for (Idler idler{{.naps = true}, endpoints.front()->bell_};;) {
        const bool looks = endpoints.front()->clock_.now() >= next_look;
        Turn all;
        bool unseen = false;
        std::int64_t remaining = 0;
        for (Endpoint* endpoint : endpoints) {
            all.add(*endpoint->serve());
            endpoint->control([&](const engine::Engine& engine, Time /*now*/) {
                endpoint->submit_waiting();
                unseen |= engine.has_unseen_work();
                if (looks) remaining += engine.remaining_work();
            });
        }
        if (!unseen) return;
        if (looks) {
            next_look = all.now + patience / 16;
            if (remaining < std::exchange(remained, remaining)) progress = all.now;
        }
        if ((looks && all.now - progress > patience) || all.now - start >= longest)
            return log_warning(
                "an endpoint is closing with injected or quiet operations that their peers have not taken");
        all.worked ? idler.worked() : idler.rest(all.now, std::min(next_look, all.next_deadline));
    }
}

CounterValues Endpoint::close(Duration longest_linger) {
    shut_down();
    const Time end = clock_.now() + longest_linger;
    // A peer whose last ACK was lost will ask again, so there is reason to stay while any connection remains.
    const auto is_done = [this](const engine::Engine& engine, Time /*now*/) {
        return !engine.closing() && !engine.wants_transmit() && engine.usage().connections == 0 && port_->drained();
    };
    for (Idler idler{{.naps = true}, bell_};;) {
        const Turn turn = *serve();
        if (control(is_done) || turn.now >= end) break;
        turn.worked ? idler.worked() : idler.rest(turn.now, std::min(end, turn.next_deadline));
    }
    const CounterValues final_counts = counters();
    const std::scoped_lock lock{lock_};
    if (counters_->program_faults != program_faults_seen_) report_program_fault();
    engine_.reset();
    queues_.reset();
    readiness_ = nullptr;
    owned_readiness_.reset();
    shared_.reset();
    asleep_until_ = kNever;
    swaps_ = {};
    return final_counts;
}

void Endpoint::set_faults(const Faults& faults) {
    const std::scoped_lock lock{lock_};
    port_->set_faults(faults);
}

CounterValues Endpoint::counters() {
    CounterValues values{};
    observe([&](const engine::Engine& engine, Time /*now*/) {
        port::PortCounters port;
        port_->add_counters(port);
        values = values_of(engine.counters(), port, port_counters_at_open_);
    });
    return values;
}

// One line for the first fault, and then one each time that their number has doubled.
void Endpoint::report_program_fault() {
    const std::uint64_t earlier = std::exchange(program_faults_seen_, counters_->program_faults);
    if (std::bit_width(earlier) == std::bit_width(program_faults_seen_)) return;
    const cc::ProgramPtr program = engine_->last_faulted_program();
    log_warning(
        fmt::format("congestion program '{}' faulted or stalled, and the default has taken over (program_faults is {})",
                    program ? program->name : "", program_faults_seen_));
}

cc::ProgramPtr Endpoint::set_program(spindrift_program_kind kind, const IpPrefix& peers, cc::ProgramPtr program) {
    return control([&](engine::Engine& engine, Time now) { return engine.set_program(kind, peers, program, now); });
}

void Endpoint::swap_program(spindrift_program_kind kind, const IpPrefix& peers, cc::ProgramPtr program) {
    const std::scoped_lock lock{swapping_};
    std::deque<Swap>& swaps = swaps_.at(kind);
    swaps.push_back({peers, set_program(kind, peers, std::move(program))});
    if (swaps.size() > kSwapsRemembered) swaps.pop_front();
}

bool Endpoint::roll_back_program(spindrift_program_kind kind) {
    const std::scoped_lock lock{swapping_};
    std::deque<Swap>& swaps = swaps_.at(kind);
    if (swaps.empty()) return false;
    set_program(kind, swaps.back().peers, swaps.back().earlier);
    swaps.pop_back();
    return true;
}

}  // namespace spindrift::runtime
