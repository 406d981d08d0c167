#pragma once

#include <cstdint>
#include <memory>
#include <optional>

struct rte_mempool;

namespace spindrift::dpdk {

// Packet buffers. A NIC's come from EAL's hugepages on its NUMA node. A virtual port's come from ordinary memory,
// which leaves the 64 MB of an EAL without hugepages to whoever started it.
class Pool {
public:
    Pool(std::uint32_t buffers, std::uint32_t frame_bytes, std::optional<int> hardware_node);  // throws InputError

    rte_mempool* get() const { return pool_.get(); }

private:
    std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> pool_;
};

}  // namespace spindrift::dpdk
