#include "collective/groups.hpp"

#include <fmt/core.h>

#include "base/error.hpp"

namespace spindrift::collective {
namespace {

constexpr std::size_t kMostGroups = 1 << 24;  // as many as a context can name

}  // namespace

// An id is never used again, so that a late message of an old group cannot be taken for one of a new group.
Group& Groups::open(Membership members, Time now) {
    if (used_ids_.size() == kMostGroups) throw InputError{"this endpoint has had 2^24 groups: open another"};
    const auto number = static_cast<std::uint32_t>(used_ids_.size());
    if (!used_ids_.insert(members.id).second) {
        throw InputError{
            fmt::format("this endpoint has had a group with the id {}: give each group a new one", members.id)};
    }
    return groups_.try_emplace(number, verbs_, std::move(members), number, life_, now).first->second;
}

bool Groups::take(const spindrift_completion& completion) {
    const std::optional<Context> context = Context::parse(completion.context);
    if (!context || completion.verb == SPINDRIFT_NOTIFICATION) return false;  // which has a random key there
    const auto found = groups_.find(context->group);
    if (found == groups_.end()) return false;
    found->second.take(*context, completion);
    return true;
}

void Groups::advance(Time now) {
    for (auto each = groups_.begin(); each != groups_.end();) {
        each->second.advance(now);
        each = each->second.gone() ? groups_.erase(each) : std::next(each);
    }
}

std::size_t Groups::poll(std::span<spindrift_completion> completions) {
    std::size_t count = 0;
    for (auto& [number, group] : groups_) count += group.poll(completions.subspan(count));
    return count;
}

std::size_t Groups::cancel(std::uint64_t context) {
    std::size_t count = 0;
    for (auto& [number, group] : groups_) count += group.cancel(context);
    return count;
}

bool Groups::owns(std::uint64_t context) const {
    const std::optional<Context> parsed = Context::parse(context);
    return parsed && groups_.contains(parsed->group);
}

bool Groups::is_taking_leave() const {
    return std::ranges::any_of(groups_, [](const auto& each) { return each.second.is_taking_leave(); });
}

Time Groups::next_deadline() const {
    Time first = kNever;
    for (const auto& [number, group] : groups_) first = std::min(first, group.next_deadline());
    return first;
}

}  // namespace spindrift::collective
