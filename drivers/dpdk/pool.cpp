#include "drivers/dpdk/pool.hpp"

#include <fmt/core.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <sys/mman.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "drivers/dpdk/eal.hpp"

namespace spindrift::dpdk {
namespace {

constexpr std::size_t kHugePage = 2 << 20;
constexpr unsigned kLcoreCache = 0;  // callers are not lcores; each queue brings a cache of its own

void free_pool(rte_mempool* pool) {
    const auto lock = lock_control();
    if (const unsigned out = pool->populated_size == 0 ? 0 : rte_mempool_in_use_count(pool); out != 0) {
        log_info(fmt::format("{} buffers were not back in their pool when it closed", out));
    }
    rte_mempool_free(pool);
}

bool populate_from_ordinary_memory(rte_mempool* pool) {
    const std::size_t each = pool->header_size + pool->elt_size + pool->trailer_size;
    const std::size_t bytes = (pool->size + 1) * each;
    void* memory = std::aligned_alloc(kHugePage, RTE_ALIGN_CEIL(bytes, kHugePage));
    if (memory == nullptr) return false;
    madvise(memory, bytes, MADV_HUGEPAGE);
    const auto give_back = [](rte_mempool_memhdr* /*chunk*/, void* address) { std::free(address); };
    if (rte_mempool_populate_iova(pool, static_cast<char*>(memory), RTE_BAD_IOVA, bytes, give_back, memory) > 0)
        return true;
    std::free(memory);
    return false;
}

}  // namespace

Pool::Pool(std::uint32_t buffers, std::uint32_t frame_bytes, std::optional<int> hardware_node)
    : pool_{nullptr, free_pool} {
    const auto lock = lock_control();
    rte_pktmbuf_pool_private layout{.mbuf_data_room_size =
                                        static_cast<std::uint16_t>(RTE_PKTMBUF_HEADROOM + frame_bytes)};
    pool_.reset(rte_mempool_create_empty(
        unique_name("pool").c_str(), buffers, sizeof(rte_mbuf) + layout.mbuf_data_room_size, kLcoreCache, sizeof layout,
        hardware_node.value_or(SOCKET_ID_ANY), hardware_node ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG));
    if (pool_) {
        // A stack hands out the buffers that are still in cache, where a ring would go through them all.
        if (rte_mempool_set_ops_byname(get(), "stack", nullptr) != 0)
            rte_mempool_set_ops_byname(get(), "ring_mp_mc", nullptr);
        rte_pktmbuf_pool_init(get(), &layout);
    }
    if (!pool_ || !(hardware_node ? rte_mempool_populate_default(get()) > 0 : populate_from_ordinary_memory(get()))) {
        throw InputError{fmt::format("no memory for {} packet buffers: {}; {}, or use fewer workers", buffers,
                                     failure_reason(ENOMEM),
                                     hardware_node ? "reserve more hugepages" : "give EAL more")};
    }
    rte_mempool_obj_iter(get(), rte_pktmbuf_init, nullptr);
}

}  // namespace spindrift::dpdk
