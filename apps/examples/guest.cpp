// Spindrift inside a DPDK program. The program starts EAL and owns a port; Spindrift attaches, and leaves both alone.
#include <rte_eal.h>
#include <rte_ethdev.h>

#include <array>
#include <iostream>
#include <spindrift/spindrift.hpp>

namespace {

constexpr std::uint16_t kOwnPort = 0;

rte_mempool* start_own_port(char* program) {
    std::array<std::string, 5> words{"--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "--vdev=net_ring0"};
    std::vector<char*> argv{program};
    for (std::string& word : words) argv.push_back(word.data());
    if (rte_eal_init(static_cast<int>(argv.size()), argv.data()) < 0) return nullptr;

    rte_mempool* pool = rte_pktmbuf_pool_create("own", 255, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    const rte_eth_conf plain{};
    const bool started = pool != nullptr && rte_eth_dev_configure(kOwnPort, 1, 1, &plain) == 0 &&
                         rte_eth_rx_queue_setup(kOwnPort, 0, 0, SOCKET_ID_ANY, nullptr, pool) == 0 &&
                         rte_eth_tx_queue_setup(kOwnPort, 0, 0, SOCKET_ID_ANY, nullptr) == 0 &&
                         rte_eth_dev_start(kOwnPort) == 0;
    return started ? pool : nullptr;
}

// It is the only port that the program sees, and it still loops a packet back.
bool own_port_works(rte_mempool* pool) {
    rte_mbuf* packet = rte_pktmbuf_alloc(pool);
    const bool looped = packet != nullptr && rte_eth_tx_burst(kOwnPort, 0, &packet, 1) == 1 &&
                        rte_eth_rx_burst(kOwnPort, 0, &packet, 1) == 1;
    rte_pktmbuf_free(packet);
    return looped && rte_eth_dev_count_avail() == 1;
}

// The program's own loop polls both endpoints, so Spindrift starts no thread.
bool read_remotely(rte_mempool* pool) {
    spindrift::Node node{{{"progress", "inline"}, {"linger", "0"}}};
    spindrift::Endpoint reader = node.open_endpoint();
    spindrift::Endpoint holder = node.open_endpoint();
    std::array<int, 1> answer{42};
    std::array<int, 1> copy{};
    const spindrift::Region region = holder.expose(std::as_writable_bytes(std::span{answer}), SPINDRIFT_REMOTE_READ);
    const spindrift::Remote remote = reader.import_region(region.handle());

    if (reader.post(spindrift::op::read(remote, 0, std::as_writable_bytes(std::span{copy}))) != SPINDRIFT_OK)
        return false;
    std::array<spindrift::Completion, 1> done{};
    while (reader.poll(done) == 0) holder.poll({});
    std::cout << spindrift::status_text(done[0]) << ": read " << copy[0] << '\n';
    return copy == answer && own_port_works(pool);
}

}  // namespace

int main(int /*argc*/, char** argv) {
    rte_mempool* pool = start_own_port(argv[0]);
    const bool good = pool != nullptr && read_remotely(pool) && own_port_works(pool);
    std::cout << (good ? "the program's own port still works\n" : "failed\n");
    rte_eth_dev_stop(kOwnPort);
    rte_eal_cleanup();
    return good ? 0 : 1;
}
