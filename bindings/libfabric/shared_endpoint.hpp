#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "lives.hpp"
#include "object.hpp"
#include "placement.hpp"
#include "spindrift/collective.h"
#include "spindrift/messages.h"

namespace spindrift::libfabric {

class Endpoint;

// Held for a few hundred instructions, and nearly always uncontended.
class BriefLock {
public:
    bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
    void lock() {
        while (!try_lock()) std::this_thread::yield();
    }
    void unlock() { held_.store(false, std::memory_order_release); }

private:
    std::atomic<bool> held_{false};
};

int error_of(spindrift_status status);  // positive
void check(spindrift_status status);    // throws Failure, with Spindrift's last error

// The process's one Spindrift endpoint, which all domains share. Each libfabric endpoint is a message queue of it.
// Polling it hands each completion to the endpoint that it belongs to, so any queue's reader serves all.
class SharedEndpoint {
public:
    struct Leave {
        void operator()(SharedEndpoint* shared) const;
    };
    using Seat = std::unique_ptr<SharedEndpoint, Leave>;
    // The first domain opens the node, and the last one to leave closes it. Throws Failure.
    static Seat join(const fi_info& info);
    // For a program that exits with a domain open: its peers still get their ACKs, and stats-dir its counts.
    static void close_at_exit() noexcept;

    SharedEndpoint(const SharedEndpoint&) = delete;
    SharedEndpoint& operator=(const SharedEndpoint&) = delete;
    ~SharedEndpoint();

    spindrift_endpoint* transport() const { return transport_; }
    const Placement& placement() const { return placement_; }
    const Name& name() const { return placement_.name(); }
    std::size_t largest_datagram() const { return largest_datagram_; }

    // Guards the state of every object in every domain. Polling and waiting are done without it.
    [[nodiscard]] std::unique_lock<BriefLock> lock() { return std::unique_lock{state_}; }
    Endpoint*& endpoint_at(std::uint16_t queue) { return endpoints_[queue % SPINDRIFT_QUEUES]; }
    std::uint16_t free_port();  // throws Failure
    Lives& lives() { return lives_; }
    void cancel_receives_from(const Life& life);
    // Keeps a closed endpoint until what it injected has ended.
    void adopt(Endpoint* closed);
    Shared& debts() { return debts_; }  // closing waits for its users

    // The members agree on its id by `roster`, a hash of their names, and how many groups they have formed before.
    spindrift_group* open_group(spindrift_group_options options, std::uint32_t roster);  // throws Failure
    bool is_kept_for_groups(std::uint16_t queue) const { return queue >= kFirstGroupQueue && !groups_formed_.empty(); }

    // A thread sends what was held for an answer, and sees joins through, since the program may make no further call.
    void begin_join() {
        ++joins_;
        wake_courier();
    }
    void end_join() { --joins_; }
    void start_courier();
    void wake_courier() {
        ++courier_calls_;
        courier_calls_.notify_one();
    }

    void poll();

    // Makes progress until the condition holds. A negative timeout is none. The thread sleeps until a completion or
    // wake_waiters() while `may_sleep` holds, and otherwise only naps, since nothing announces a peer's write or a
    // quiet success.
    template <typename Condition, typename MaySleep>
    bool await(int timeout_ms, Condition holds, MaySleep may_sleep) {
        using namespace std::chrono;
        const auto start = steady_clock::now();
        for (nanoseconds waited{};; waited = steady_clock::now() - start) {
            const std::uint32_t seen = news_;
            if (holds()) return true;
            const nanoseconds left = timeout_ms >= 0 ? milliseconds{timeout_ms} - waited : hours{1};
            if (left < nanoseconds{}) return false;
            wait(may_sleep() ? left : std::min<nanoseconds>(waited / 8, milliseconds{1}), seen);
        }
    }
    template <typename Condition>
    bool await(int timeout_ms, Condition holds) {
        return await(timeout_ms, holds, [] { return false; });
    }
    void wake_waiters();  // needs the lock

private:
    static constexpr std::uint16_t kFirstGroupQueue = SPINDRIFT_QUEUES - 2;

    explicit SharedEndpoint(const fi_info& info);
    void wait(std::chrono::nanoseconds longest, std::uint32_t seen);
    void count_news() { news_.store(news_.load(std::memory_order_relaxed) + 1, std::memory_order_release); }
    void deliver(std::size_t count);
    void run_courier(const std::stop_token& stop);
    std::size_t unsent() const { return lives_.held() + debts_.users(); }
    void finish_unsent();
    bool seize();

    BriefLock polling_;  // guards the next two, and keeps completions in order
    unsigned empty_polls_ = 0;
    std::array<spindrift_completion, 32> completions_{};
    BriefLock state_;
    spindrift_endpoint* transport_ = nullptr;
    std::atomic<std::uint32_t> news_{0};  // changes, under the lock, with all that may end a wait
    bool has_waiter_ = false;
    std::condition_variable_any waiter_is_back_;

    pid_t process_ = getpid();
    Placement placement_;
    std::unique_ptr<spindrift_node, decltype(&spindrift_node_close)> node_{nullptr, spindrift_node_close};
    std::size_t largest_datagram_ = 0;
    std::uint16_t next_queue_ = 0;
    std::array<Endpoint*, SPINDRIFT_QUEUES> endpoints_{};
    Lives lives_{*this};
    Shared debts_;
    std::vector<std::unique_ptr<Endpoint>> closed_;
    std::map<std::uint32_t, std::uint32_t> groups_formed_;  // by roster
    std::atomic<std::size_t> joins_{0};
    std::atomic<std::uint32_t> courier_calls_{0};
    std::jthread courier_;
};

// One of Spindrift's counters.
class Tally {
public:
    explicit Tally(SharedEndpoint& shared) : shared_{shared} {
        check(spindrift_op_counter_open(shared.transport(), &counter_));
    }
    Tally(const Tally&) = delete;
    Tally& operator=(const Tally&) = delete;
    ~Tally() {
        if (shared_.transport() != nullptr) spindrift_op_counter_close(shared_.transport(), counter_);
    }

    spindrift_op_counter counter() const { return counter_; }

    std::uint64_t take_successes() {
        spindrift_counts counts{};
        spindrift_op_counter_read(shared_.transport(), counter_, &counts);
        return counts.successes - std::exchange(taken_, counts.successes);
    }

private:
    SharedEndpoint& shared_;
    spindrift_op_counter counter_ = 0;
    std::uint64_t taken_ = 0;
};

// For the user who has not turned libfabric's log on, about a fault that only the user can mend.
void tell_user(std::string_view line);

}  // namespace spindrift::libfabric
