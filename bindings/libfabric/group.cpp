#include "group.hpp"

#include "address_set.hpp"
#include "event_queue.hpp"

namespace spindrift::libfabric {
namespace {

// FNV-1a, since every host must get the same.
void hash_in(std::uint32_t& hash, const Name& name) {
    for (const char byte : fmt::format("{} {} ", name.text(), name.life()))
        hash = (hash ^ static_cast<unsigned char>(byte)) * 0x0100'0193;
}

}  // namespace

fi_ops Group::fid_calls = fid_calls_of<Group>();

// Needs the shared endpoint's lock.
Group::Group(Endpoint& endpoint, const fid_av_set* set, void* context)
    : fid_mc{{FI_CLASS_MC, context, &fid_calls}, reinterpret_cast<fi_addr_t>(this)},
      endpoint_{endpoint},
      shared_{endpoint.shared()},
      members_{AddressSet::of(set, endpoint.addresses()).members()} {
    open();
}

void Group::open() {
    const Name& own = endpoint_->name();
    spindrift_group_options options{.size = sizeof options,
                                    .ranks = static_cast<std::uint32_t>(members_.size()),
                                    .rank = UINT32_MAX,
                                    .traffic_class = endpoint_->traffic_class()};
    std::vector<std::string> places;
    std::uint32_t roster = 0x811c'9dc5;
    for (const fi_addr_t member : members_) {
        const Name& name = endpoint_->addresses().name_of(member);
        places.push_back(shared_.placement().address_of(name));
        const bool is_own = places.back() == own.place() && name.queue() == own.queue();
        if (is_own) options.rank = static_cast<std::uint32_t>(places.size() - 1);
        if (!is_own && name.life() == 0)
            throw Failure{FI_EINVAL, "a group needs its members' names from fi_getname, and {} is not one",
                          name.text()};
        hash_in(roster, is_own ? own : name);
    }
    if (options.rank == UINT32_MAX) throw Failure{FI_EINVAL, "an endpoint joins only a set that has its own name"};

    std::vector<const char*> addresses;
    for (const std::string& place : places) addresses.push_back(place.c_str());
    options.addresses = addresses.data();
    group_ = shared_.open_group(options, roster);
}

void Group::close() {
    {
        const auto locked = shared_.lock();
        endpoint_->leave(*this);
        spindrift_group_close(std::exchange(group_, nullptr));
    }
    shared_.await(-1, [this] {
        const auto locked = shared_.lock();
        return under_way_ == 0;
    });
    delete this;
}

std::uint32_t Group::rank_of(fi_addr_t member) const {
    const auto found = std::ranges::find(members_, member);
    if (found == members_.end()) throw Failure{FI_EINVAL, "the root, address {}, is not in the group", member};
    return static_cast<std::uint32_t>(found - members_.begin());
}

spindrift_status Group::post(const spindrift_collective& collective) {
    const spindrift_status status = spindrift_group_post(group_, &collective);
    if (status == SPINDRIFT_OK) {
        if (under_way_++ == 0 && !has_joined_) shared_.begin_join();
    } else if (status != SPINDRIFT_TRY_AGAIN) {
        log(FI_LOG_WARN, spindrift_last_error());
    }
    return status;
}

bool Group::take_end(spindrift_status status) noexcept {
    --under_way_;
    const bool is_open = group_ != nullptr;
    if (status != SPINDRIFT_OK && is_open) log(FI_LOG_WARN, spindrift_group_describe(group_));
    if (std::exchange(has_joined_, true)) return false;
    shared_.end_join();
    try {
        if (is_open && status == SPINDRIFT_OK) {
            endpoint_->events().report(FI_JOIN_COMPLETE, {&fid, fid.context, 0});
        } else if (is_open) {
            endpoint_->events().report(fi_eq_err_entry{&fid, fid.context, 0, error_of(status), error_of(status)});
        }
    } catch (...) {
        report_exception();
    }
    return true;
}

}  // namespace spindrift::libfabric
