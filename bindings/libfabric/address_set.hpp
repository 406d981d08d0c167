#pragma once

#include <rdma/fi_collective.h>

#include "address_vector.hpp"

namespace spindrift::libfabric {

// An ordered part of an address vector, from which a group takes its ranks.
class AddressSet final : public fid_av_set {
public:
    using Handle = fid_av_set;
    static fi_ops fid_calls;

    AddressSet(AddressVector& addresses, const fi_av_set_attr& attributes, void* context);

    // One that the program passes as an argument. Throws Failure unless it is a set of that vector.
    static const AddressSet& of(const fid_av_set* handle, const AddressVector& addresses);
    const std::vector<fi_addr_t>& members() const { return members_; }  // needs the shared endpoint's lock

    int unite(const fid_av_set* other);
    int intersect(const fid_av_set* other) { return erase_where(other, false); }
    int subtract(const fid_av_set* other) { return erase_where(other, true); }
    int insert(fi_addr_t address);
    int remove(fi_addr_t address);
    int get_address(fi_addr_t* address);

private:
    auto lock() const { return addresses_->domain().shared().lock(); }
    bool holds(fi_addr_t address) const { return std::ranges::find(members_, address) != members_.end(); }
    int erase_where(const fid_av_set* other, bool other_holds);

    Use<AddressVector> addresses_;
    std::vector<fi_addr_t> members_;
};

}  // namespace spindrift::libfabric
