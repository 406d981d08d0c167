#include "memory_region.hpp"

#include "endpoint.hpp"
#include "event_queue.hpp"
#include "limits.hpp"

namespace spindrift::libfabric {
namespace {

unsigned rights_of(std::uint64_t access) {
    return ((access & FI_REMOTE_READ) != 0 ? SPINDRIFT_REMOTE_READ : 0) |
           ((access & FI_REMOTE_WRITE) != 0 ? SPINDRIFT_REMOTE_WRITE : 0);
}

int register_described(Domain& domain, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** handle) {
    fid_mr*& opened = required(handle);
    auto region = std::make_unique<MemoryRegion>(domain, required(attributes), flags);
    if (EventQueue* const events = domain.registration_events()) {
        events->report(FI_MR_COMPLETE, {&region->fid, attributes->context, 0});
    }
    opened = region.release();
    return 0;
}

int register_vector(Domain& domain, const iovec* pieces, std::size_t count, std::uint64_t access, std::uint64_t offset,
                    std::uint64_t key, std::uint64_t flags, fid_mr** region, void* context) {
    const fi_mr_attr attributes{pieces, count, access, offset, key, context};
    return register_described(domain, &attributes, flags, region);
}

int register_buffer(Domain& domain, const void* buffer, std::size_t length, std::uint64_t access, std::uint64_t offset,
                    std::uint64_t key, std::uint64_t flags, fid_mr** region, void* context) {
    const iovec piece{const_cast<void*>(buffer), length};
    return register_vector(domain, &piece, 1, access, offset, key, flags, region, context);
}

}  // namespace

fi_ops_mr registration_calls{sizeof registration_calls, entry<register_buffer>, entry<register_vector>,
                             entry<register_described>};

fi_ops MemoryRegion::fid_calls = fid_calls_of<MemoryRegion>();

MemoryRegion::MemoryRegion(Domain& domain, const fi_mr_attr& attributes, std::uint64_t flags)
    : fid_mr{{FI_CLASS_MR, attributes.context, &fid_calls}, this, attributes.requested_key}, domain_{domain} {
    require_flags_within(flags, FI_RMA_EVENT, "fi_mr_reg");
    if (attributes.iov_count > 1) throw Failure{FI_EINVAL, "a region is one piece of memory: mr_iov_limit is 1"};
    if (attributes.offset != 0) throw Failure{FI_EINVAL, "a region's offset must be 0"};
    const unsigned rights = rights_of(attributes.access);
    if (rights == 0) return;
    expose(attributes.iov_count != 0 ? required(attributes.mr_iov) : iovec{}, rights);
    exposed_ = true;
    count_on(domain.unbound(FI_REMOTE_WRITE));
    count_on(domain.unbound(FI_REMOTE_READ));
}

MemoryRegion::~MemoryRegion() {
    if (exposed_) spindrift_region_revoke(domain_->shared().transport(), flip_key(key));
    const auto locked = domain_->shared().lock();
    for (Binding& binding : bindings_) domain_->forget(binding.accesses);
}

MemoryRegion::Binding::Binding(SharedEndpoint& shared, std::uint64_t access, Use<Counter> bound)
    : counter{std::move(bound)}, accesses{shared, access} {
    accesses.counter = counter.get();
}

void MemoryRegion::expose(const iovec& memory, unsigned rights) {
    spindrift_endpoint* const transport = domain_->shared().transport();
    if (!domain_->draws_keys()) {
        if (key >= flip_key(0)) throw Failure{FI_EKEYREJECTED, "a key must be less than {:#x}", flip_key(0)};
        const spindrift_status status =
            spindrift_region_expose_as(transport, flip_key(key), memory.iov_base, memory.iov_len, rights);
        if (status == SPINDRIFT_TRY_AGAIN)
            throw Failure{FI_ENOKEY, "another region of this process has the key {:#x}", key};
        return check(status);
    }
    spindrift_region region{};
    check(spindrift_region_expose(transport, memory.iov_base, memory.iov_len, rights, &region));
    key = flip_key(region.key);
}

void MemoryRegion::count_on(const RemoteAccesses& accesses) {
    if (!exposed_) return;
    spindrift_region_count(domain_->shared().transport(), flip_key(key), rights_of(accesses.access),
                           accesses.tally.counter());
}

int MemoryRegion::bind(struct fid* other, std::uint64_t flags) {
    if (try_object_of<Endpoint>(other) != nullptr) return 0;  // every endpoint of the domain reaches it already
    auto* const counter = try_object_of<Counter>(other);
    if (counter == nullptr) throw Failure{FI_EINVAL, "a region takes a counter or an endpoint"};
    require_flags_within(flags, FI_REMOTE_WRITE | FI_REMOTE_READ, "fi_mr_bind");

    const auto locked = domain_->shared().lock();
    if (std::ranges::any_of(bindings_, [&](const Binding& each) { return (each.accesses.access & flags) != 0; })) {
        throw Failure{FI_EINVAL, "this region has a counter for those accesses already"};
    }
    for (const std::uint64_t access : {FI_REMOTE_WRITE, FI_REMOTE_READ}) {
        if ((flags & access) == 0) continue;
        Binding& binding = bindings_.emplace_back(domain_->shared(), access, use_within(*domain_, *counter));
        domain_->watch(binding.accesses);
        count_on(binding.accesses);
    }
    return 0;
}

int MemoryRegion::control(int command, void* /*argument*/) {
    return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;  // no page is pinned, so none goes stale
}

}  // namespace spindrift::libfabric
