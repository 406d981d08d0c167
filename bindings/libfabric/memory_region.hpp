#pragma once

#include <list>

#include "counter.hpp"

namespace spindrift::libfabric {

extern fi_ops_mr registration_calls;

// Memory for peers is a region of Spindrift's, addressed from zero. Memory for local use needs nothing.
class MemoryRegion final : public fid_mr {
public:
    using Handle = fid_mr;
    static fi_ops fid_calls;

    MemoryRegion(Domain& domain, const fi_mr_attr& attributes, std::uint64_t flags);
    MemoryRegion(const MemoryRegion&) = delete;
    MemoryRegion& operator=(const MemoryRegion&) = delete;
    ~MemoryRegion();

    int bind(struct fid* other, std::uint64_t flags);
    int control(int command, void* argument);

private:
    struct Binding {
        Binding(SharedEndpoint& shared, std::uint64_t access, Use<Counter> bound);

        Use<Counter> counter;
        RemoteAccesses accesses;
    };

    void expose(const iovec& memory, unsigned rights);
    void count_on(const RemoteAccesses& accesses);

    Use<Domain> domain_;
    bool exposed_ = false;
    std::list<Binding> bindings_;
};

}  // namespace spindrift::libfabric
