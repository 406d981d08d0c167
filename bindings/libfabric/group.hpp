#pragma once

#include <rdma/fi_collective.h>

#include "endpoint.hpp"
#include "spindrift/collective.h"

namespace spindrift::libfabric {

// An endpoint's place in one of Spindrift's groups. Joining is the group's first barrier.
class Group final : public fid_mc {
public:
    using Handle = fid_mc;
    static fi_ops fid_calls;

    Group(Endpoint& endpoint, const fid_av_set* set, void* context);

    void close();

    // These need the shared endpoint's lock.
    std::uint32_t rank_of(fi_addr_t member) const;  // throws Failure
    spindrift_status post(const spindrift_collective& collective);
    // Takes the status of the oldest collective. True if that was the join, which the event queue has then been told.
    bool take_end(spindrift_status status) noexcept;

private:
    void open();

    Use<Endpoint> endpoint_;
    SharedEndpoint& shared_;
    std::vector<fi_addr_t> members_;  // by rank
    spindrift_group* group_ = nullptr;
    std::size_t under_way_ = 0;
    bool has_joined_ = false;
};

}  // namespace spindrift::libfabric
