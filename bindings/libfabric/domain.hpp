#pragma once

#include <vector>

#include "fabric.hpp"
#include "shared_endpoint.hpp"

namespace spindrift::libfabric {

class Counter;
class EventQueue;

// What peers do to regions in one way, by writing or by reading, and the counter that is bound to those regions.
struct RemoteAccesses {
    RemoteAccesses(SharedEndpoint& shared, std::uint64_t access_flag) : tally{shared}, access{access_flag} {}

    Tally tally;
    std::uint64_t access;  // FI_REMOTE_WRITE or FI_REMOTE_READ
    Counter* counter = nullptr;
};

class Domain final : public fid_domain, public Shared {
public:
    using Handle = fid_domain;
    static fi_ops fid_calls;

    Domain(Fabric& fabric, const fi_info& info, void* context);
    ~Domain();

    SharedEndpoint& shared() const { return *shared_; }
    std::uint32_t api_version() const { return fabric_->api_version; }
    bool draws_keys() const { return draws_keys_; }
    std::uint32_t class_label() const { return class_label_; }
    EventQueue* registration_events() const { return reports_registrations_ ? events_.get() : nullptr; }

    int bind(struct fid* other, std::uint64_t flags);

    // From now on a thread moves completions, for a program that sleeps on a descriptor.
    void start_pump();
    bool may_sleep() const;  // not while a counter counts peers' accesses, which end no wait

    // The rest needs the shared endpoint's lock. Regions belong to the domain and not to an endpoint, so the counter of
    // any endpoint counts the accesses to all of them.
    const RemoteAccesses& unbound(std::uint64_t access) const { return access == FI_REMOTE_WRITE ? writes_ : reads_; }
    void watch(RemoteAccesses& accesses);
    void forget(RemoteAccesses& accesses);
    void count_remote(std::uint64_t access, Counter& counter);
    void stop_counting_remote(std::uint64_t access, Counter& counter);
    void collect_remote();

private:
    struct Subscriber {
        std::uint64_t access;
        Counter* counter;
        bool operator==(const Subscriber&) const = default;
    };

    Use<Fabric> fabric_;
    SharedEndpoint::Seat shared_;
    bool draws_keys_;
    std::uint32_t class_label_;
    Use<EventQueue> events_;
    bool reports_registrations_ = false;

    RemoteAccesses writes_{*shared_, FI_REMOTE_WRITE};
    RemoteAccesses reads_{*shared_, FI_REMOTE_READ};
    std::vector<RemoteAccesses*> watched_;  // of regions that have a counter
    std::vector<Subscriber> subscribers_;
    std::jthread pump_;
};

// An object that the program binds to another of this domain. Throws Failure.
template <typename Object>
Use<Object> use_within(const Domain& domain, Object& object) {
    if (&object.domain() != &domain) throw Failure{FI_EDOMAIN, "only objects of one domain can be bound to each other"};
    return Use{object};
}

}  // namespace spindrift::libfabric
