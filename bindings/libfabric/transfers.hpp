// The data transfer calls. Each only puts its arguments in the form that an Endpoint takes.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "endpoint.hpp"

namespace spindrift::libfabric {

extern fi_ops_msg message_calls;
extern fi_ops_tagged tagged_calls;
extern fi_ops_rma rma_calls;
extern fi_ops_atomic atomic_calls;
extern fi_ops_collective collective_calls;

int query_atomic(Domain& domain, fi_datatype type, fi_op operation, fi_atomic_attr* attributes, std::uint64_t flags);
int query_collective(Domain& domain, fi_collective_op kind, fi_collective_attr* attributes, std::uint64_t flags);

inline constexpr std::uint64_t kInjected = FI_INJECT | kSilent;

}  // namespace spindrift::libfabric
