#pragma once

#include <map>
#include <set>

#include "collective/group.hpp"

namespace spindrift::collective {

// The groups of one endpoint. A turn of the caller's loop is take() for each completion, then advance(), then poll().
class Groups {
public:
    // `life` differs between two lives of an endpoint at one address.
    Groups(Verbs& verbs, std::uint64_t life) : verbs_{verbs}, life_{life} {}

    Group& open(Membership members, Time now);          // valid until it is closed; throws InputError
    bool take(const spindrift_completion& completion);  // false for one of the application's
    void advance(Time now);
    std::size_t poll(std::span<spindrift_completion> completions);
    std::size_t cancel(std::uint64_t context);
    bool owns(std::uint64_t context) const;  // whether a group's operation could have it
    bool is_taking_leave() const;
    Time next_deadline() const;
    bool empty() const { return groups_.empty(); }

private:
    Verbs& verbs_;
    std::uint64_t life_;
    std::map<std::uint32_t, Group> groups_;
    std::set<std::uint32_t> used_ids_;
};

}  // namespace spindrift::collective
