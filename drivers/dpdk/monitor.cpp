#include "drivers/dpdk/monitor.hpp"

#include <pthread.h>
#include <rte_timer.h>

#include <condition_variable>
#include <numeric>

#include "base/error.hpp"
#include "base/log.hpp"
#include "drivers/dpdk/eal.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr Duration kInterval = 50ms;
constexpr Duration kBetweenResets = 250ms;
constexpr Duration kLongestClockReading = 10us;
constexpr std::array kEvents{RTE_ETH_EVENT_INTR_RESET, RTE_ETH_EVENT_ERR_RECOVERING, RTE_ETH_EVENT_RECOVERY_SUCCESS,
                             RTE_ETH_EVENT_RECOVERY_FAILED};

std::optional<std::uint64_t> drops_of(const Device& device) {
    rte_eth_stats counts{};
    if (rte_eth_stats_get(device.port(), &counts) != 0) return std::nullopt;
    return counts.imissed + counts.rx_nombuf + counts.ierrors + counts.oerrors;
}

// Of every lcore, since DPDK picks one for a timer that is set from outside them.
void run_timers() {
    const auto lock = lock_control();
    std::array<unsigned, RTE_MAX_LCORE> lcores{};
    std::iota(lcores.begin(), lcores.end(), 0);
    rte_timer_alt_manage(0, lcores.data(), lcores.size(), [](rte_timer* timer) { timer->f(timer, timer->arg); });
}

void pause(const std::stop_token& stop, Duration length) {
    std::mutex alone;
    std::unique_lock lock{alone};
    std::condition_variable_any{}.wait_for(lock, stop, length, [] { return false; });
}

}  // namespace

Monitor::Monitor(const Device& device, NicState& state, std::function<void()> restart)
    : device_{device}, state_{state}, restart_{std::move(restart)} {
    const auto lock = lock_control();
    for (const rte_eth_event_type event : kEvents) rte_eth_dev_callback_register(device_.port(), event, on_event, this);
}

void Monitor::start() {
    const auto lock = lock_control();
    drops_seen_ = drops_of(device_).value_or(0);
    look();
    thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
}

Monitor::~Monitor() {
    thread_ = {};
    for (const rte_eth_event_type event : kEvents) {
        while (rte_eth_dev_callback_unregister(device_.port(), event, on_event, this) == -EAGAIN)
            std::this_thread::yield();
    }
}

// On the driver's thread, which may not reset the NIC. One that has recovered by itself has still lost its rules.
int Monitor::on_event(std::uint16_t /*port*/, rte_eth_event_type event, void* monitor, void* /*unused*/) {
    auto& self = *static_cast<Monitor*>(monitor);
    self.driver_recovers_ = event == RTE_ETH_EVENT_ERR_RECOVERING;
    self.needs_reset_ = true;
    return 0;
}

void Monitor::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "spindrift-nic");
    // ena reports a reset from a timer, which only an lcore can run. A program that starts EAL runs its own timers.
    const bool runs_timers = device_.driver() == "net_ena" && eal_is_ours() && rte_thread_register() == 0;
    for (pause(stop, kInterval); !stop.stop_requested(); pause(stop, kInterval)) {
        if (runs_timers) run_timers();
        if (!needs_reset_) {
            look();
            continue;
        }
        state_.link_up = false;
        if (!driver_recovers_) recover(stop);
    }
    if (runs_timers) rte_thread_unregister();
}

void Monitor::look() {
    const auto lock = lock_control();
    state_.link_up = device_.link_up();
    if (const std::optional<std::uint64_t> drops = drops_of(device_)) {
        state_.dropped += *drops - std::min(*drops, drops_seen_);
        drops_seen_ = *drops;
    }
    if (state_.timestamps) read_clock();
}

void Monitor::read_clock() {
    NicState::ClockMap reading;
    const Time before = clock_.now();
    if (rte_eth_read_clock(device_.port(), &reading.ticks) != 0) return;
    const Duration spent = clock_.now() - before;
    if (spent > kLongestClockReading) return;  // the thread lost its core
    reading.time = before + spent / 2;
    if (last_reading_.ticks != 0 && reading.ticks > last_reading_.ticks) {
        reading.tick_ns = static_cast<double>((reading.time - last_reading_.time).count()) /
                          static_cast<double>(reading.ticks - last_reading_.ticks);
    }
    const std::scoped_lock lock{state_.clock_lock};
    state_.clock = last_reading_ = reading;
    ++state_.clock_version;
}

// A virtual function's reset fails for as long as its physical function is away.
void Monitor::recover(const std::stop_token& stop) {
    log_warning(device_.name() + " was reset, and carries nothing until it has started again");
    for (SpinLock& gate : state_.gates) gate.lock();
    for (bool first = true; !stop.stop_requested(); first = false) {
        try {
            needs_reset_ = false;
            const auto lock = lock_control();
            const int result = rte_eth_dev_reset(device_.port());
            device_.check(result == -ENOTSUP ? rte_eth_dev_stop(device_.port()) : result, "reset");
            restart_();
            last_reading_ = {};
            drops_seen_ = drops_of(device_).value_or(0);
            ++state_.resets;
            for (SpinLock& gate : state_.gates) gate.unlock();
            return;
        } catch (const InputError& error) {
            if (first) log_warning(std::string{error.what()} + "; still trying");
        }
        pause(stop, kBetweenResets);
    }
}

}  // namespace spindrift::dpdk
