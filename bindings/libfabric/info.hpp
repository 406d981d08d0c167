#pragma once

#include <rdma/fabric.h>

#include <cstdint>

namespace spindrift::libfabric {

// fi_getinfo. It starts nothing: every libfabric program calls it, whichever provider it wants.
int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags, const fi_info* hints,
             fi_info** info) noexcept;

// For an fi_info that comes back in fi_domain or fi_endpoint, perhaps changed. Throws Failure.
void require_offered(const fi_info& info, std::uint32_t version);

}  // namespace spindrift::libfabric
