#pragma once

#include <deque>
#include <mutex>

#include "base/clock.hpp"
#include "base/spin_lock.hpp"
#include "runtime/deferred_calls.hpp"
#include "runtime/readiness.hpp"
#include "runtime/shared_routes.hpp"
#include "runtime/stall_watch.hpp"
#include "runtime/statistics.hpp"
#include "runtime/worker_queues.hpp"
#include "spindrift/spindrift.h"

namespace spindrift::runtime {

// An engine, its port, and the loop that joins them. The loop is the same whoever turns it: the application inside
// poll(), a helper thread, or a worker. Each holds the lock for one turn, so that control calls fit between turns.
// The object lasts as long as its node; the engine, from open() to close().
class alignas(kCacheLine) Endpoint {
public:
    struct Options {
        engine::Config config;
        bool has_worker = false;
        Idler::Policy idle;
        bool crowded = false;               // there are more polling threads than cores
        bool has_life = false;              // Spindrift chose its address
        bool port_wakes = false;            // every frame makes its descriptor readable, or comes from this node
        std::string shared_memory_network;  // empty for no shared memory
    };

    Endpoint(Options options, Bell& bell, Clock clock)
        : bell_{bell}, clock_{std::move(clock)}, options_{std::move(options)} {}
    void attach(std::unique_ptr<port::Port> port) {
        descriptor_ = port->descriptor();
        port_ = std::move(port);
    }

    void open();  // throws InputError
    void shut_down();
    // Serves these until their peers have taken, or have stopped taking, what the application cannot wait for.
    static void flush(std::span<Endpoint* const> endpoints, Duration longest);
    CounterValues close(Duration longest_linger);  // gives the final counts

    // `withheld` says that the program has not yet seen the last so many of the completions that were polled.
    engine::Posted post(std::span<const spindrift_op> operations, std::uint64_t withheld = 0);
    std::size_t poll(std::span<spindrift_completion> completions);
    // It also ends once interrupts() differs from `seen`. Takes the time that has passed off `left`.
    std::size_t wait(std::span<spindrift_completion> completions, Duration& left, std::uint32_t seen);
    std::uint32_t interrupts() const { return interrupts_; }
    void interrupt();
    int readiness_descriptor();  // throws std::system_error
    bool cancel(std::uint64_t context);
    bool remove_peer(spindrift_peer peer);

    // What a turn tells the thread that took it.
    struct Turn {
        bool worked = false;
        Time now{};
        Time next_deadline = kNever;

        void add(const Turn& next) {
            *this = {worked || next.worked, next.now, std::min(next_deadline, next.next_deadline)};
        }
    };
    std::optional<Turn> serve(bool waits = true);  // nothing if the endpoint is closed, or in use and it may not wait
    std::uint64_t polls() const { return polls_.load(std::memory_order_relaxed); }
    Time asleep_until() const { return asleep_until_; }  // in a long sleep inside wait(), or kNever while it is closed
    void prepare_to_sleep(SleepPlan& plan);              // for whoever turns the loop
    Bell& bell() const { return bell_; }

    // Runs an action on the engine between two turns.
    template <typename Action>
    auto control(Action&& action) {
        const std::scoped_lock lock{lock_};
        quiet_until_ = {};
        bell_.note_work();
        return action(*engine_, read_clock());
    }
    // The same for a brief action that only reads. It runs on the polling thread, which therefore never waits for it.
    template <typename Action>
    void observe(Action&& action) {
        deferred_calls_.run(lock_, [&] { action(std::as_const(*engine_), clock_.now()); });
    }
    const StallWatch& stalls() const { return stalls_; }  // within observe()
    // For this endpoint's port, during a turn.
    void note_too_big(const IpAddress& peer, std::uint32_t mtu) { engine_->note_too_big(peer, mtu, now_); }
    std::optional<std::uint16_t> owner_of(Bytes frame) { return engine_->owner_of(frame); }

    void set_keys(tss::DomainPtr keys);  // also for when it next opens; throws InputError

    void swap_program(spindrift_program_kind kind, const IpPrefix& peers, cc::ProgramPtr program);
    bool roll_back_program(spindrift_program_kind kind);
    void set_faults(const Faults& faults);  // needs Faults::adjustable
    CounterValues counters();
    const engine::Config& config() const { return options_.config; }

private:
    struct Swap {
        IpPrefix peers;
        cc::ProgramPtr earlier;
    };

    Time read_clock() { return now_ = std::max(now_, clock_.now()); }
    Time take_silence();
    bool turn();
    bool take_last_frames(std::span<const port::RxPacket> burst);
    void run_timers();
    std::size_t poll_worker(std::span<spindrift_completion> completions);
    std::size_t poll_once(std::span<spindrift_completion> completions);
    std::size_t poll_and_clear(Readiness& readiness, std::span<spindrift_completion> completions);
    void nap(Idler& idler, Time now, Time until);
    std::vector<pollfd> descriptors() const;
    bool transmit();
    Turn poll_into(std::span<spindrift_completion>& completions);
    void submit_waiting();
    engine::Posted post_through_worker(std::span<const spindrift_op> operations, std::uint64_t withheld);
    void report_program_fault();
    cc::ProgramPtr set_program(spindrift_program_kind kind, const IpPrefix& peers, cc::ProgramPtr program);

    // Written on every turn.
    SpinLock lock_;
    std::atomic<std::uint64_t> polls_{0};  // by the application; tells the helper to keep away
    Time now_{};
    Time quiet_until_{};  // until then the engine has nothing to do, unless a frame or a call comes
    unsigned late_bursts_ = 0;
    Time timers_put_off_ = kNever;
    std::uint64_t program_faults_seen_ = 0;
    const Counters* counters_ = nullptr;
    std::optional<engine::Engine> engine_;
    std::unique_ptr<SharedRoutes> shared_;
    DeferredCalls deferred_calls_;

    // Only read on every turn, and with a worker also by the application.
    alignas(kCacheLine) std::unique_ptr<port::Port> port_;
    std::unique_ptr<WorkerQueues> queues_;
    int descriptor_ = -1;
    std::atomic<Time> silent_since_{kNever};  // left by a wait that timed out, so that the next need not spin again
    std::atomic<Time> asleep_until_{kNever};
    std::atomic<std::uint32_t> interrupts_{0};
    std::atomic<Readiness*> readiness_{nullptr};
    Bell& bell_;
    Clock clock_;
    Options options_;

    port::PortCounters port_counters_at_open_;
    std::unique_ptr<Readiness> owned_readiness_;
    StallWatch stalls_;
    std::mutex swapping_;
    std::array<std::deque<Swap>, 2> swaps_;  // by kind, oldest first
};

}  // namespace spindrift::runtime
