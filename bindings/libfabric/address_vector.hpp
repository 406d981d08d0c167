#pragma once

#include <map>
#include <queue>

#include "domain.hpp"

namespace spindrift::libfabric {

struct Route {
    spindrift_peer peer = 0;
    std::uint16_t queue = 0;
    Life* life = nullptr;  // null for this process, and for whoever is at the address
};

// A table, whichever type is asked for. A name that is inserted again keeps its index, and two lives of an
// endpoint have two.
class AddressVector final : public fid_av, public Shared {
public:
    using Handle = fid_av;
    static fi_ops fid_calls;

    AddressVector(Domain& domain, fi_av_attr& attributes, void* context);
    ~AddressVector();

    Domain& domain() const { return *domain_; }

    // These four need the shared endpoint's lock.
    fi_addr_t end() const { return entries_.size(); }
    const Name& name_of(fi_addr_t address) const;  // throws Failure
    const Route* route(fi_addr_t address) const {
        return address < entries_.size() && entries_[address].insertions != 0 ? &entries_[address].route : nullptr;
    }
    fi_addr_t address_of(Route route) const;

    int bind(struct fid* other, std::uint64_t flags);
    int insert(const void* names, std::size_t count, fi_addr_t* addresses, std::uint64_t flags, void* context);
    int insert_range(const char* node, std::size_t nodes, const char* service, std::size_t services,
                     fi_addr_t* addresses, std::uint64_t flags, void* context);
    int remove(fi_addr_t* addresses, std::size_t count, std::uint64_t flags);
    int look_up(fi_addr_t address, void* name, std::size_t* size);
    const char* spell(const void* name, char* buffer, std::size_t* size);

private:
    struct Entry {
        Route route;
        std::uint32_t insertions = 0;
        Name name;
    };

    int family() const { return domain_->shared().name().family(); }
    template <typename NameAt>
    int insert_each(std::size_t count, NameAt name_at, fi_addr_t* addresses, std::uint64_t flags, void* context);
    fi_addr_t add(const Name& name);
    void vacate(fi_addr_t address);

    Use<Domain> domain_;
    bool reports_events_;
    Use<EventQueue> events_;
    std::vector<Entry> entries_;
    std::priority_queue<fi_addr_t, std::vector<fi_addr_t>, std::greater<>> vacant_;
    std::multimap<std::uint64_t, fi_addr_t> by_route_;  // oldest first
};

}  // namespace spindrift::libfabric
