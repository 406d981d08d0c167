#include "address_vector.hpp"

#include <climits>
#include <span>

#include "address_set.hpp"
#include "event_queue.hpp"

namespace spindrift::libfabric {
namespace {

std::uint64_t key_of(Route route) { return std::uint64_t{route.peer} << 16 | route.queue; }

// "10.0.0.9" is followed by "10.0.0.10", and "host09" by "host10".
std::string node_after(const std::string& node) {
    if (const std::optional<Name> numeric = Name::from_numeric(node)) return numeric->next_host().host();
    const std::size_t digits_at = node.find_last_not_of("0123456789") + 1;
    const std::size_t digits = node.size() - digits_at;
    if (digits == 0 || digits > 18) throw Failure{FI_EINVAL, "node '{}' does not end in a number to count on", node};
    return fmt::format("{}{:0{}}", node.substr(0, digits_at), std::stoull(node.substr(digits_at)) + 1, digits);
}

int insert_service(AddressVector& vector, const char* node, const char* service, fi_addr_t* address,
                   std::uint64_t flags, void* context) {
    return vector.insert_range(node, 1, service, 1, address, flags, context);
}

int open_set(AddressVector& vector, fi_av_set_attr* attributes, fid_av_set** set, void* context) {
    fid_av_set*& opened = required(set);
    opened = new AddressSet{vector, required(attributes), context};
    return 0;
}

fi_ops_av calls{.size = sizeof calls,
                .insert = entry<&AddressVector::insert>,
                .insertsvc = entry<insert_service>,
                .insertsym = entry<&AddressVector::insert_range>,
                .remove = entry<&AddressVector::remove>,
                .lookup = entry<&AddressVector::look_up>,
                .straddr = entry<&AddressVector::spell>,
                .av_set = entry<open_set>};

}  // namespace

fi_ops AddressVector::fid_calls = fid_calls_of<AddressVector>();

AddressVector::AddressVector(Domain& domain, fi_av_attr& attributes, void* context)
    : fid_av{{FI_CLASS_AV, context, &fid_calls}, &calls},
      domain_{domain},
      reports_events_{(attributes.flags & FI_EVENT) != 0} {
    if (attributes.name != nullptr) throw Failure{FI_ENOSYS, "address vectors are not shared: give no name"};
    require_flags_within(attributes.flags, FI_EVENT | FI_SYMMETRIC, "fi_av_open");
    if (attributes.type == FI_AV_UNSPEC) attributes.type = FI_AV_TABLE;
}

AddressVector::~AddressVector() {
    const auto locked = domain_->shared().lock();
    while (!by_route_.empty()) vacate(by_route_.begin()->second);
}

int AddressVector::bind(struct fid* other, std::uint64_t flags) {
    require_flags_within(flags, 0, "fi_av_bind");
    auto* const events = try_object_of<EventQueue>(other);
    if (events == nullptr || events_) throw Failure{FI_EINVAL, "an address vector takes one event queue"};
    events_ = Use{*events};
    return 0;
}

const Name& AddressVector::name_of(fi_addr_t address) const {
    if (route(address) == nullptr) throw Failure{FI_EINVAL, "the address vector has no entry {}", address};
    return entries_[address].name;
}

// The latest entry that may mean the process that is there now.
fi_addr_t AddressVector::address_of(Route route) const {
    for (auto [first, each] = by_route_.equal_range(key_of(route)); each != first;) {
        const Life* const life = entries_[(--each)->second].route.life;
        if (life == nullptr || !life->replaced) return each->second;
    }
    return FI_ADDR_NOTAVAIL;
}

fi_addr_t AddressVector::add(const Name& name) {
    SharedEndpoint& shared = domain_->shared();
    Route route{.queue = name.queue()};
    check(spindrift_peer_add(shared.transport(), shared.placement().address_of(name).c_str(), &route.peer));
    const bool is_of_another = name.life() != 0 && name.life() != shared.name().life();
    if (is_of_another) shared.poll();  // an unread greeting from an earlier life would seem to replace this one

    const auto locked = shared.lock();
    if (is_of_another) shared.start_courier();
    // A name without a life shares an index with one that has, unless that life is over.
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    for (auto [each, last] = by_route_.equal_range(key_of(route)); each != last; ++each) {
        const Life* const known = entries_[each->second].route.life;
        if (known == nullptr || (is_of_another ? known->number == name.life() : !known->ended && !known->replaced))
            address = each->second;
        if (known != nullptr && known->number == name.life()) break;
    }
    if (address == FI_ADDR_NOTAVAIL) {
        if (vacant_.empty()) {
            entries_.emplace_back();
            vacant_.push(entries_.size() - 1);
        }
        address = by_route_.emplace(key_of(route), vacant_.top())->second;
        entries_[address] = {route, 0, name};
        vacant_.pop();
    }
    Entry& entry = entries_[address];
    if (is_of_another && entry.route.life == nullptr) {
        entry.route.life = &shared.lives().use(route.peer, name.life());
        entry.name = name;
    }
    ++entry.insertions;
    return address;
}

void AddressVector::vacate(fi_addr_t address) {
    const Route& route = entries_[address].route;
    auto each = by_route_.lower_bound(key_of(route));
    while (each->second != address) ++each;
    by_route_.erase(each);
    if (route.life != nullptr) domain_->shared().lives().release(*route.life);
}

template <typename NameAt>
int AddressVector::insert_each(std::size_t count, NameAt name_at, fi_addr_t* addresses, std::uint64_t flags,
                               void* context) {
    require_flags_within(flags, FI_MORE | (reports_events_ ? 0 : FI_SYNC_ERR), "fi_av_insert");
    if (reports_events_ && !events_) throw Failure{FI_ENOEQ, "with FI_EVENT, bind an event queue before inserting"};
    if (count > INT_MAX) throw Failure{FI_EINVAL, "one call inserts at most {} names", INT_MAX};
    int* const errors = (flags & FI_SYNC_ERR) != 0 ? &required(static_cast<int*>(context)) : nullptr;

    unsigned inserted = 0;
    bool told = false;
    for (std::size_t i = 0; i < count; ++i) {
        fi_addr_t address = FI_ADDR_NOTAVAIL;
        int error = 0;
        try {
            address = add(name_at(i));
            ++inserted;
        } catch (const Failure& failure) {
            error = -report_exception();
            if (error == FI_EHOSTUNREACH && !std::exchange(told, true)) tell_user(failure.what());
        }
        if (addresses != nullptr) addresses[i] = address;
        if (errors != nullptr) errors[i] = error;
        if (error != 0 && reports_events_) events_->report(fi_eq_err_entry{&fid, context, i, error, error});
    }
    if (!reports_events_) return static_cast<int>(inserted);
    events_->report(FI_AV_COMPLETE, {&fid, context, inserted});
    return 0;
}

int AddressVector::insert(const void* names, std::size_t count, fi_addr_t* addresses, std::uint64_t flags,
                          void* context) {
    const std::size_t size = Name::size_of(family());
    const auto name_at = [&](std::size_t i) {
        const std::optional<Name> name = Name::from_bytes(&required(static_cast<const char*>(names)) + i * size, size);
        if (!name || name->family() != family()) throw Failure{FI_EINVAL, "name {} is not of the domain's format", i};
        return *name;
    };
    return insert_each(count, name_at, addresses, flags, context);
}

int AddressVector::insert_range(const char* node, std::size_t nodes, const char* service, std::size_t services,
                                fi_addr_t* addresses, std::uint64_t flags, void* context) {
    std::string host = &required(node);
    if (nodes > 1) node_after(host);  // fails before anything is inserted
    if (nodes > INT_MAX || services > UINT16_MAX)
        throw Failure{FI_EINVAL, "the range of nodes or services is too long"};
    const auto name_at = [&](std::size_t i) {
        if (i != 0 && i % services == 0) host = node_after(host);
        Name name = Name::resolve(host.c_str(), service, family(), 0);
        const std::size_t port = name.port() + i % services;
        if (port > UINT16_MAX) throw Failure{FI_EINVAL, "service {} is not a port", port};
        name.set_port(static_cast<std::uint16_t>(port));
        return name;
    };
    return insert_each(nodes * services, name_at, addresses, flags, context);
}

int AddressVector::remove(fi_addr_t* addresses, std::size_t count, std::uint64_t flags) {
    require_flags_within(flags, 0, "fi_av_remove");
    const auto locked = domain_->shared().lock();
    int result = 0;
    for (const fi_addr_t address : std::span{addresses, count}) {
        if (route(address) == nullptr) {
            result = -FI_EINVAL;
        } else if (--entries_[address].insertions == 0) {
            vacate(address);
            vacant_.push(address);
        }
    }
    return result;
}

int AddressVector::look_up(fi_addr_t address, void* name, std::size_t* size) {
    const auto locked = domain_->shared().lock();
    name_of(address).copy_to(name, required(size));
    return 0;
}

const char* AddressVector::spell(const void* name, char* buffer, std::size_t* size) {
    const std::optional<Name> known =
        Name::from_bytes(&required(static_cast<const char*>(name)), Name::size_of(family()));
    const std::string text = known ? known->text() : "";
    hand_over(text.c_str(), buffer, std::exchange(required(size), text.size() + 1));
    return buffer;
}

}  // namespace spindrift::libfabric
