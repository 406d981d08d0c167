#pragma once

#include <rte_ethdev.h>

#include <functional>
#include <thread>

#include "base/clock.hpp"
#include "drivers/dpdk/device.hpp"
#include "drivers/dpdk/nic_state.hpp"

namespace spindrift::dpdk {

// The one thread that makes a running NIC's control calls. It reads the link, the drops and the clock, and brings the
// NIC back after a reset.
class Monitor {
public:
    // `restart` sets a stopped NIC up as it was, or throws InputError. Resets are noted from here on.
    Monitor(const Device& device, NicState& state, std::function<void()> restart);
    Monitor(const Monitor&) = delete;
    Monitor& operator=(const Monitor&) = delete;
    ~Monitor();

    void start();  // once the NIC runs

private:
    static int on_event(std::uint16_t port, rte_eth_event_type event, void* monitor, void* unused);
    void run(const std::stop_token& stop);
    void look();
    void read_clock();
    void recover(const std::stop_token& stop);

    const Device& device_;
    NicState& state_;
    const std::function<void()> restart_;
    const Clock clock_;
    std::uint64_t drops_seen_ = 0;
    NicState::ClockMap last_reading_;
    std::atomic<bool> needs_reset_{false};
    std::atomic<bool> driver_recovers_{false};
    std::jthread thread_;
};

}  // namespace spindrift::dpdk
