// What libfabric added after 1.17, by value. A provider that was built on 1.17 is loaded by later libraries too.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <cstddef>
#include <cstdint>

namespace spindrift::libfabric::later {

// Libfabric refuses versions beyond its own, and what a minor version adds is asked for by hints that we refuse.
inline constexpr std::uint32_t kNewestApi = FI_VERSION(2, 0xffff);

inline constexpr std::uint32_t kAnyIpAddress = 17;  // FI_SOCKADDR_IP
inline constexpr unsigned kUnifiedProgress = 3;     // FI_PROGRESS_CONTROL_UNIFIED
inline constexpr auto kFloat16 = static_cast<fi_datatype>(16);
inline constexpr auto kBfloat16 = static_cast<fi_datatype>(17);
inline constexpr auto kDifference = static_cast<fi_op>(19);

// FI_OPT_MAX_MSG_SIZE and FI_OPT_INJECT_MSG_SIZE. Each is followed by its kin for tagged messages, RMA and atomics.
inline constexpr int kLargestSizeOptions = 12;
inline constexpr int kInjectedSizeOptions = 16;

// The end of fi_domain_attr, which is as long as the library makes it, whatever the program was built on.
struct DomainTail {
    std::uint32_t tclass;
    std::size_t max_ep_auth_key;   // from 1.20
    std::uint32_t max_group_id;    // from 2.0
    std::uint64_t max_cntr_value;  // this and the next from 2.5
    std::uint64_t max_err_cntr_value;

    static std::size_t size_in_library() {
        const std::uint32_t version = fi_version();
        if (version >= FI_VERSION(2, 5)) return sizeof(DomainTail);
        if (version >= FI_VERSION(2, 0)) return offsetof(DomainTail, max_cntr_value);
        return version >= FI_VERSION(1, 20) ? offsetof(DomainTail, max_group_id) : sizeof tclass;
    }
};
inline constexpr std::size_t kDomainTailAt = offsetof(fi_domain_attr, tclass);

// Of fi_cq_err_entry's src_addr, for programs that ask for 1.20 or later.
inline constexpr std::size_t kErrorSourceAt = offsetof(fi_cq_err_entry, err_data_size) + sizeof(std::size_t);

}  // namespace spindrift::libfabric::later
