#pragma once

#include <map>
#include <set>

#include "base/error.hpp"
#include "collective/group.hpp"

namespace spindrift::collective {

// The groups of one endpoint. A turn of the caller's loop is take() for each completion, then advance(), then poll().
class Groups {
public:
    // `life` differs between two lives of an endpoint at one address.
    Groups(Verbs& verbs, std::uint64_t life) : verbs_{verbs}, life_{life} {}

    // Valid until it is closed; throws InputError.
    // An id is never used again, so that a late message of an old group cannot be taken for one of a new group.
    Group& open(Membership members, Time now) {
        if (used_ids_.size() == kMostGroups) throw InputError{"this endpoint has had 2^24 groups: open another"};
        const auto number = static_cast<std::uint32_t>(used_ids_.size());
        if (!used_ids_.insert(members.id).second) {
            throw InputError{"this endpoint has had a group with the id {}: give each group a new one", members.id};
        }
        return groups_.try_emplace(number, verbs_, std::move(members), number, life_, now).first->second;
    }

    // False for one of the application's.
    bool take(const spindrift_completion& completion) {
        const std::optional<Context> context = Context::parse(completion.context);
        if (!context || completion.verb == SPINDRIFT_NOTIFICATION) return false;  // which has a random key there
        const auto found = groups_.find(context->group);
        if (found == groups_.end()) return false;
        found->second.take(*context, completion);
        return true;
    }

    void advance(Time now) {
        for (auto each = groups_.begin(); each != groups_.end();) {
            each->second.advance(now);
            each = each->second.gone() ? groups_.erase(each) : std::next(each);
        }
    }

    std::size_t poll(std::span<spindrift_completion> completions) {
        std::size_t count = 0;
        for (auto& [number, group] : groups_) count += group.poll(completions.subspan(count));
        return count;
    }

    std::size_t cancel(std::uint64_t context) {
        std::size_t count = 0;
        for (auto& [number, group] : groups_) count += group.cancel(context);
        return count;
    }

    // Whether a group's operation could have it.
    bool owns(std::uint64_t context) const {
        const std::optional<Context> parsed = Context::parse(context);
        return parsed && groups_.contains(parsed->group);
    }

    // Whether only a completion or a deadline can give them anything to do.
    bool is_idle() const {
        return std::ranges::all_of(groups_, [](const auto& each) { return each.second.is_idle(); });
    }

    bool has_completion() const {
        return std::ranges::any_of(groups_, [](const auto& each) { return each.second.has_completion(); });
    }

    bool is_taking_leave() const {
        return std::ranges::any_of(groups_, [](const auto& each) { return each.second.is_taking_leave(); });
    }

    Time next_deadline() const {
        Time first = kNever;
        for (const auto& [number, group] : groups_) first = std::min(first, group.next_deadline());
        return first;
    }

    bool empty() const { return groups_.empty(); }

private:
    static constexpr std::size_t kMostGroups = 1 << 24;  // as many as a context can name

    Verbs& verbs_;
    std::uint64_t life_;
    std::map<std::uint32_t, Group> groups_;
    std::set<std::uint32_t> used_ids_;
};

}  // namespace spindrift::collective
