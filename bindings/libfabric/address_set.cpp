#include "address_set.hpp"

namespace spindrift::libfabric {
namespace {

// Every set serves every collective.
constexpr std::uint64_t kUses = FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLTOALL_SET | FI_ALLREDUCE_SET |
                                FI_ALLGATHER_SET | FI_REDUCE_SCATTER_SET | FI_REDUCE_SET | FI_SCATTER_SET |
                                FI_GATHER_SET;

fi_ops_av_set calls{.size = sizeof calls,
                    .set_union = entry<&AddressSet::unite>,
                    .intersect = entry<&AddressSet::intersect>,
                    .diff = entry<&AddressSet::subtract>,
                    .insert = entry<&AddressSet::insert>,
                    .remove = entry<&AddressSet::remove>,
                    .addr = entry<&AddressSet::get_address>};

}  // namespace

fi_ops AddressSet::fid_calls = fid_calls_of<AddressSet>();

AddressSet::AddressSet(AddressVector& addresses, const fi_av_set_attr& attributes, void* context)
    : fid_av_set{{FI_CLASS_AV_SET, context, &fid_calls}, &calls}, addresses_{addresses} {
    require_flags_within(attributes.flags, FI_UNIVERSE | kUses, "fi_av_set");
    if (attributes.comm_key_size != 0) throw Failure{FI_EINVAL, "a set takes no comm_key: name its members"};
    const bool takes_all = (attributes.flags & FI_UNIVERSE) != 0;
    const fi_addr_t first = takes_all ? 0 : attributes.start_addr;
    const fi_addr_t last = takes_all ? FI_ADDR_NOTAVAIL : attributes.end_addr;
    const std::uint64_t stride = takes_all ? 1 : attributes.stride;
    if (first == FI_ADDR_NOTAVAIL && last == FI_ADDR_NOTAVAIL) return;
    if (first > last || stride == 0)
        throw Failure{FI_EINVAL, "a set needs start_addr <= end_addr and a stride, or FI_ADDR_NOTAVAIL for both"};

    const auto locked = lock();
    for (fi_addr_t address = first; address <= last && address < addresses.end(); ++address) {
        if ((address - first) % stride == 0 && addresses.route(address) != nullptr) members_.push_back(address);
    }
}

const AddressSet& AddressSet::of(const fid_av_set* handle, const AddressVector& addresses) {
    const auto* const set = try_object_of<AddressSet>(const_cast<struct fid*>(&required(handle).fid));
    if (set == nullptr || set->addresses_.get() != &addresses)
        throw Failure{FI_EINVAL, "this set belongs to another address vector"};
    return *set;
}

int AddressSet::unite(const fid_av_set* other) {
    const auto locked = lock();
    for (const fi_addr_t address : of(other, *addresses_).members_) {
        if (!holds(address)) members_.push_back(address);
    }
    return 0;
}

int AddressSet::erase_where(const fid_av_set* other, bool other_holds) {
    const auto locked = lock();
    const AddressSet& set = of(other, *addresses_);
    std::vector<fi_addr_t> kept = members_;  // the other may be this one
    std::erase_if(kept, [&](fi_addr_t address) { return set.holds(address) == other_holds; });
    members_ = std::move(kept);
    return 0;
}

int AddressSet::insert(fi_addr_t address) {
    const auto locked = lock();
    if (addresses_->route(address) == nullptr) throw Failure{FI_EINVAL, "the address vector has no entry {}", address};
    if (holds(address)) throw Failure{FI_EINVAL, "the set has address {} already", address};
    members_.push_back(address);
    return 0;
}

int AddressSet::remove(fi_addr_t address) {
    const auto locked = lock();
    if (std::erase(members_, address) == 0) throw Failure{FI_EINVAL, "the set has no address {}", address};
    return 0;
}

// A join needs only the set, so this is never looked up.
int AddressSet::get_address(fi_addr_t* address) {
    required(address) = reinterpret_cast<fi_addr_t>(this);
    return 0;
}

}  // namespace spindrift::libfabric
