#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace spindrift::testing {

// What differs between real drivers, as their source shows it.
struct Traits {
    std::uint16_t queues = 8;          // that it advertises
    std::uint16_t sending_queues = 8;  // the others take frames, and send none
    bool wants_power_of_two = false;   // of queues, as vmxnet3 does
    bool hashes_udp = true;
    bool takes_rss_key = true;
    bool offers_timestamps = false;
    bool has_clock = false;
    bool chains = false;  // uses only a power of two of each buffer, as e1000 does
    bool hoards = false;  // fills two receive rings, and frees sent buffers only to make room, as vmxnet3 does
    bool reports_from_timer = false;  // its resets, as ena does
    bool refuses_promiscuous = false;
    bool isolates = true;
    // If set, the kernel keeps this interface, as with mlx5. The NIC's side of it is the other end of a veth pair.
    std::string interface;
    std::string interface_peer;
};

// A DPDK driver for one imaginary NIC, behind the real ethdev calls. Like ena it learns its MTU only from
// rte_eth_dev_set_mtu(), and like a virtual function it drops the VLANs that it was not told of. It can be opened once.
class TestNic {
public:
    struct Seen {
        std::uint64_t rx_offloads = 0;
        std::uint64_t rss_types = 0;
        std::uint16_t mtu = 1500;
        bool promiscuous = false;
        std::vector<std::uint64_t> bytes_by_queue = std::vector<std::uint64_t>(8);
        std::vector<std::vector<std::byte>> for_kernel;
        std::set<std::string> callers;  // the names of the threads that have read its link, counters or clock
        unsigned clock_readings = 0;
        unsigned resets_tried = 0;
        unsigned bursts_while_stopped = 0;
    };

    explicit TestNic(Traits traits = {});
    TestNic(const TestNic&) = delete;
    TestNic& operator=(const TestNic&) = delete;
    ~TestNic();

    std::string port() const;  // for the setting
    void cable(TestNic& other);
    void arrive(Bytes frame);  // from the wire
    void set_link(bool up);
    void set_queues(std::uint16_t advertised);
    // It goes deaf, forgets all that it was told, and raises RTE_ETH_EVENT_INTR_RESET. So many resets then fail.
    void lose_state(unsigned failing_resets);
    Seen seen() const;
    void forget_callers();

    struct State;

private:
    std::unique_ptr<State> state_;
};

}  // namespace spindrift::testing
