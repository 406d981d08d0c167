// The least that DPDK can do on a net_ring pair, sharing no code with Spindrift: the floor, unless `perf raw` is
// faster. One core per side, 98 header bytes, one copy in and one copy out of a 1 MiB buffer, bursts of 32, no
// protocol.
//
//   minimal_loop ping|stream PAYLOAD-BYTES SECONDS
#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr std::size_t kHeaderBytes = 98;
constexpr std::size_t kLargestPayload = 4096;
constexpr std::size_t kBufferBytes = 1 << 20;
constexpr std::uint16_t kBurst = 32;
constexpr unsigned kRingSlots = 256;
// A pool hands out its buffers in turn, so a larger one would cycle through more memory than the caches hold.
constexpr unsigned kPoolBuffers = 1023;
constexpr unsigned kPoolCache = 256;

void require(bool condition, const char* what) {
    if (!condition) rte_exit(2, "minimal_loop: %s\n", what);
}

class alignas(RTE_CACHE_LINE_SIZE) Side {
public:
    Side(const char* name, rte_ring* in, rte_ring* out, rte_mempool* pool) : pool_{pool} {
        const int port = rte_eth_from_rings(name, &in, 1, &out, 1, 0);
        port_ = static_cast<std::uint16_t>(port);
        const rte_eth_conf defaults{};
        require(port >= 0 && rte_eth_dev_configure(port_, 1, 1, &defaults) == 0 &&
                    rte_eth_rx_queue_setup(port_, 0, kRingSlots, 0, nullptr, pool) == 0 &&
                    rte_eth_tx_queue_setup(port_, 0, kRingSlots, 0, nullptr) == 0 && rte_eth_dev_start(port_) == 0,
                "cannot start a ring port");
    }

    void send(std::uint16_t count, std::size_t payload) {
        while (rte_pktmbuf_alloc_bulk(pool_, burst_.data(), count) != 0) {  // until the other side frees some
        }
        for (std::uint16_t i = 0; i < count; ++i) {
            char* frame = rte_pktmbuf_append(burst_[i], static_cast<std::uint16_t>(kHeaderBytes + payload));
            std::memcpy(frame, header_.data(), kHeaderBytes);
            std::memcpy(frame + kHeaderBytes, next_place(payload), payload);
        }
        for (std::uint16_t sent = 0; sent < count;) {
            sent += rte_eth_tx_burst(port_, 0, &burst_[sent], static_cast<std::uint16_t>(count - sent));
        }
    }

    std::uint16_t receive() {
        const std::uint16_t count = rte_eth_rx_burst(port_, 0, burst_.data(), kBurst);
        for (std::uint16_t i = 0; i < count; ++i) {
            const std::size_t payload = burst_[i]->data_len - kHeaderBytes;
            std::memcpy(next_place(payload), rte_pktmbuf_mtod_offset(burst_[i], char*, kHeaderBytes), payload);
        }
        if (count > 0) rte_pktmbuf_free_bulk(burst_.data(), count);
        return count;
    }

private:
    char* next_place(std::size_t payload) {
        if (offset_ + payload > kBufferBytes) offset_ = 0;
        return buffer_.data() + std::exchange(offset_, offset_ + payload);
    }

    rte_mempool* pool_;
    std::uint16_t port_ = 0;
    std::size_t offset_ = 0;
    std::array<char, kHeaderBytes> header_{};
    std::array<rte_mbuf*, kBurst> burst_{};
    std::vector<char> buffer_ = std::vector<char>(kBufferBytes, 1);
};

struct Target {
    Side side;
    bool answers;
    alignas(RTE_CACHE_LINE_SIZE) std::atomic<bool> stop{false};
};

int serve(void* argument) {
    Target& target = *static_cast<Target*>(argument);
    while (!target.stop.load(std::memory_order_relaxed)) {
        if (target.side.receive() > 0 && target.answers) target.side.send(1, 0);
    }
    return 0;
}

// The first two CPUs of the caller's mask, as EAL's --lcores takes them.
std::string two_cores() {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    std::vector<std::string> cpus;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &mask)) cpus.push_back(std::to_string(cpu));
    }
    require(cpus.size() >= 2, "needs two CPUs");
    return "--lcores=0@" + cpus[0] + ",1@" + cpus[1];
}

void start_eal() {
    std::vector<std::string> words{"minimal_loop", two_cores(),      "--no-huge",        "--no-pci",
                                   "--no-shconf",  "--no-telemetry", "--log-level=*:err"};
    std::vector<char*> arguments(words.size());
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    require(rte_eal_init(static_cast<int>(arguments.size()), arguments.data()) >= 0, "cannot start EAL");
}

}  // namespace

int main(int count, char** arguments) {
    require(count == 4, "usage: minimal_loop ping|stream PAYLOAD-BYTES SECONDS");
    const bool ping = std::strcmp(arguments[1], "ping") == 0;
    const std::size_t payload = std::strtoul(arguments[2], nullptr, 10);
    const double seconds = std::strtod(arguments[3], nullptr);
    require(payload <= kLargestPayload && seconds > 0, "the payload is at most 4096 bytes, and the time above zero");

    start_eal();
    rte_mempool* pool = rte_pktmbuf_pool_create("pool", kPoolBuffers, kPoolCache, 0,
                                                RTE_PKTMBUF_HEADROOM + kHeaderBytes + kLargestPayload, 0);
    rte_ring* there = rte_ring_create("there", kRingSlots, 0, RING_F_SP_ENQ | RING_F_SC_DEQ);
    rte_ring* back = rte_ring_create("back", kRingSlots, 0, RING_F_SP_ENQ | RING_F_SC_DEQ);
    require(pool != nullptr && there != nullptr && back != nullptr, "out of memory");
    Side initiator{"initiator", back, there, pool};
    Target target{{"target", there, back, pool}, ping};
    rte_eal_remote_launch(serve, &target, 1);

    const auto hertz = static_cast<double>(rte_get_tsc_hz());
    std::vector<std::uint64_t> round_trips(1 << 20);  // the latest ones
    std::uint64_t turns = 0;
    const std::uint64_t start = rte_rdtsc();
    std::uint64_t now = start;
    for (const std::uint64_t end = start + static_cast<std::uint64_t>(seconds * hertz); now < end; ++turns) {
        initiator.send(ping ? 1 : kBurst, payload);
        while (ping && initiator.receive() == 0) {
        }
        const std::uint64_t before = std::exchange(now, rte_rdtsc());
        round_trips[turns % round_trips.size()] = now - before;
    }
    target.stop = true;
    rte_eal_mp_wait_lcore();

    round_trips.resize(std::min<std::size_t>(turns, round_trips.size()));
    std::ranges::sort(round_trips);
    const double rate = static_cast<double>(turns * (ping ? 1 : kBurst)) * hertz / static_cast<double>(now - start);
    const auto nanoseconds_at = [&](std::size_t per_mille) {
        return static_cast<double>(round_trips[round_trips.size() * per_mille / 1000]) * 1e9 / hertz;
    };
    std::printf(R"({"ops_per_s": %.0f, "gbit_per_s": %.3f)", rate, rate * static_cast<double>(payload) * 8e-9);
    if (ping) std::printf(R"(, "latency_ns": {"p50": %.0f, "p999": %.0f})", nanoseconds_at(500), nanoseconds_at(999));
    std::puts("}");
    return rte_eal_cleanup();
}
