#include "collective/group.hpp"

#include <fmt/core.h>

namespace spindrift::collective {
namespace {

constexpr std::uint32_t kMostRuns = 8;
constexpr std::uint32_t kOperationsOfRuns = 4096;  // a quarter of what an endpoint holds by default
constexpr std::uint32_t kOperationsPerRank = 12;   // in one run: four messages, and the lanes of Direct
constexpr Duration kSinkTime = std::chrono::seconds{30};
constexpr Duration kAbortPatience = std::chrono::milliseconds{100};
enum SinkLane : std::uint8_t { kFromRanks, kResults, kNotices };

std::deque<Channel> make_channels(const Membership& members, Verbs& verbs, Outbox& outbox, std::uint32_t group) {
    const auto ranks = static_cast<std::uint32_t>(members.peers.size());
    const std::uint32_t runs = std::clamp(kOperationsOfRuns / (kOperationsPerRank * ranks), 1U, kMostRuns);
    std::deque<Channel> channels;
    for (std::uint8_t number = 0; number <= runs; ++number)
        channels.emplace_back(members, verbs, outbox, group, number);
    return channels;
}

}  // namespace

Group::Group(Verbs& verbs, Membership members, std::uint32_t number, std::uint64_t life, Time now)
    : members_{std::move(members)},
      outbox_{kOperationsOfRuns + 2 * kMaxSlots},
      channels_{make_channels(members_, verbs, outbox_, number)},
      runs_{channels_.begin(), channels_.end() - 1},
      formation_{control(), life, now},
      queue_(SPINDRIFT_GROUP_DEPTH),
      told_(members_.peers.size()) {
    listen();
}

void Group::listen() { control().post(Role::abort, receive_any(own_tag(Topic::abort, members_.id), kEitherLastWord)); }

bool Group::post(const spindrift_collective& collective, Time now) {
    Task task = check(collective, members_.rank, control().ranks());
    if (posted_ - polled_ == queue_.size()) return false;
    const auto left = static_cast<std::uint64_t>((kNever - now).count());
    const Time deadline = collective.timeout_ns == 0 ? kNever : now + Duration{std::min(collective.timeout_ns, left)};
    posted(posted_++) = {std::move(task), collective.context, deadline, SPINDRIFT_OK};
    first_deadline_ = std::min(first_deadline_, deadline);
    stirred_ = true;
    return true;
}

std::size_t Group::cancel(std::uint64_t context) {
    std::size_t count = 0;
    for (std::uint64_t number = ended_; number < posted_; ++number) count += posted(number).context == context ? 1 : 0;
    if (count != 0) fail({SPINDRIFT_CANCELLED, "a collective was cancelled"});
    return count;
}

void Group::close(Time now) {
    if (ended_ < posted_) fail({SPINDRIFT_CANCELLED, "the group was closed"});
    closed_ = stirred_ = true;
    sinks_end_ = now + kSinkTime;
    if (failure_) return;
    failure_ = {SPINDRIFT_CLOSED, {}};
    control().cancel_all();
    control().for_each_other([&](std::uint32_t rank) { say_last_word(rank, Topic::farewell, posted_); });
    formation_.leave();
    sinking_ = parts_in_peace_ = true;
    post_sink(kFromRanks);
}

void Group::say_last_word(std::uint32_t rank, Topic topic, std::uint64_t value, unsigned flags) {
    if (told_[rank]) return;
    told_[rank] = true;
    control().post(Role::send, send_to(members_.peers[rank], own_tag(topic, members_.id), {}, value, flags));
}

// A farewell is answered at once, so that its sender knows that nothing more will come.
void Group::take_last_word(const spindrift_completion& completion) {
    const std::optional<std::uint32_t> rank = rank_of(completion.peer);
    if (!rank) return;
    ++heard_;
    if (failure_ || completion.tag != own_tag(Topic::farewell, members_.id)) return;
    say_last_word(*rank, Topic::farewell, UINT64_MAX);
    if (completion.value >= limit_) return;
    limit_ = completion.value;
    leaver_ = completion.peer;
}

bool Group::is_taking_leave() const {
    return closed_ && heard_ < members_.peers.size() && channels_.back().pending(Role::send) != 0;
}

bool Group::gone() const {
    return closed_ && polled_ == posted_ &&
           std::ranges::all_of(channels_, [](const Channel& channel) { return channel.pending() == 0; });
}

void Group::take(const Context& context, const spindrift_completion& completion) {
    if (context.channel >= channels_.size() || !channels_[context.channel].end(context)) return;
    stirred_ = true;
    const bool is_last_word = completion.verb == SPINDRIFT_MESSAGE_RECEIVE && completion.status == SPINDRIFT_OK &&
                              (completion.tag & ~kEitherLastWord) == own_tag(Topic::abort, members_.id);
    if (is_last_word) take_last_word(completion);
    if (context.role == Role::sink) {
        const bool took_one = completion.status == SPINDRIFT_OK || completion.status == SPINDRIFT_TOO_LONG;
        if (took_one && sinking_) post_sink(context.lane);
    } else if (failure_) {
        return;
    } else if (context.role == Role::seat || context.role == Role::join) {
        if (completion.status != SPINDRIFT_OK) return formation_.lose_reducer();
        if (context.role == Role::seat) formation_.take_seat(completion.value);
    } else if (completion.status != SPINDRIFT_OK) {
        // A rank that has closed need not stay for our answer.
        const std::optional<std::uint32_t> rank = rank_of(completion.peer);
        const bool was_answer =
            context.role == Role::send && &channels_[context.channel] == &control() && rank && told_[*rank];
        if (!was_answer) fail_operation(completion);
    } else if (is_last_word && completion.tag == own_tag(Topic::farewell, members_.id)) {
        listen();
    } else if (context.role == Role::result) {
        ++formation_.uplink()->answered;
        runs_[context.channel].take_result(completion.length);
    } else if (context.role == Role::abort || context.role == Role::notice) {
        const spindrift_status status = failure_in(completion.value & UINT32_MAX);
        const std::uint64_t leaver = (completion.value >> 32) - 1;
        if (status == kGroupGone) {
            quitter_ = completion.peer;
        } else if (!reported_ && leaver < members_.peers.size()) {
            reported_ = {status, fmt::format("rank {} has closed the group", leaver)};
        } else if (!reported_) {
            reported_ = {status,
                         fmt::format("{} gave up: {}", name_of(completion.peer), spindrift_status_text(status))};
        }
    }
}

void Group::fail_operation(const spindrift_completion& completion) {
    const auto status = static_cast<spindrift_status>(completion.status);
    if (status == SPINDRIFT_CLOSED) return fail({status, "the endpoint was closed"});
    if (status == SPINDRIFT_BAD_KEY) {
        quitter_ = completion.peer;
        lost_bulk_ = true;
        return;
    }
    fail({status, fmt::format("{}: {}", name_of(completion.peer), spindrift_status_text(status))});
}

void Group::advance(Time now) {
    if (now >= next_deadline()) stirred_ = true;
    do {
        if (std::exchange(stirred_, false)) {
            if (!failure_ && !lost_bulk_ && ended_ < limit_) work(now);
            if (!failure_ && ended_ >= limit_ && ended_ < posted_)
                fail({SPINDRIFT_PEER_RESET, name_of(leaver_) + " has closed the group"});
            if (!failure_ && reported_) fail(*reported_);
            if (!failure_ && quitter_) await_abort(now);
            if (!failure_ && now >= first_deadline_) fail({SPINDRIFT_TIMED_OUT, "a collective's deadline passed"});
            if (now >= sinks_end_) {
                sinks_end_ = kNever;
                stop_sinking();
                // A rank that never opened the group may have no room for these.
                for (Channel& channel : channels_) channel.cancel(Role::send);
            }
            if (parts_in_peace_ && sinking_ && heard_ >= members_.peers.size()) stop_sinking();
            if (failure_) end_failed();
        }
        if (const auto refused = outbox_.flush(control().verbs)) take(*Context::parse(refused->context), *refused);
    } while (stirred_);
}

// Some rank has taken back its buffers or its seat. If it failed, its abort says why, so that all end with one status.
void Group::await_abort(Time now) {
    abort_due_ = std::min(abort_due_, now + kAbortPatience);
    if (now >= abort_due_)
        fail(
            {SPINDRIFT_PEER_RESET, name_of(*quitter_) + " no longer has the group: a rank closed it, or it restarted"});
}

void Group::work(Time now) {
    if (!formation_.formed()) {
        if (auto failure = formation_.advance(now)) return fail(std::move(*failure));
        if (!formation_.formed()) return;
    }
    Uplink* const uplink = formation_.uplink();
    for (; started_ < std::min(posted_, limit_) && started_ - ended_ < runs_.size(); ++started_) {
        Task& task = posted(started_).task;
        task.algorithm = available_algorithm(task, control().ranks(), uplink != nullptr, members_.layout);
        if (auto failure = run_of(started_).start(task, started_, uplink)) return fail(std::move(*failure));
    }
    bool may_send = uplink != nullptr;
    for (std::uint64_t number = ended_; number < started_; ++number) {
        if (auto failure = run_of(number).advance()) return fail(std::move(*failure));
        may_send = may_send && run_of(number).send_chunks(*uplink);
    }
    for (; ended_ < started_ && run_of(ended_).finished(); ++ended_) {
        if (!run_of(ended_).has_whole_result())
            return fail({SPINDRIFT_REMOTE_ERROR, "the reducer's result is too short"});
        run_of(ended_).revoke();
        stirred_ = true;
    }
    if (!stirred_) return;
    first_deadline_ = kNever;
    for (std::uint64_t number = ended_; number < posted_; ++number) {
        first_deadline_ = std::min(first_deadline_, posted(number).deadline);
    }
}

Time Group::next_deadline() const {
    return failure_ ? sinks_end_ : std::min({first_deadline_, formation_.deadline(), abort_due_});
}

void Group::fail(Failure failure) {
    if (failure_) return;
    failure_ = std::move(failure);
    stirred_ = sinking_ = true;
    for (Run& run : runs_) run.revoke();
    for (Channel& channel : channels_) channel.cancel_all();
    // This may overtake the farewell that caused it, so it names the rank that left.
    const std::optional<std::uint32_t> leaver = ended_ >= limit_ ? rank_of(leaver_) : std::nullopt;
    const std::uint64_t word = (leaver ? std::uint64_t{*leaver + 1} << 32 : 0) | failure_->status;
    control().for_each_other([&](std::uint32_t rank) { say_last_word(rank, Topic::abort, word, SPINDRIFT_INJECT); });
    formation_.leave();
    post_sink(kFromRanks);
    if (formation_.uplink() == nullptr) return;
    post_sink(kResults);
    post_sink(kNotices);
}

void Group::stop_sinking() {
    sinking_ = false;
    control().cancel(Role::sink);
}

// Messages that nobody takes would hold the endpoint's memory for ever.
void Group::post_sink(std::uint32_t lane) {
    spindrift_op sink = receive_any(own_tag(Topic::meet, members_.id), kAnyBetweenRanks);
    if (lane != kFromRanks) {
        const Uplink& uplink = *formation_.uplink();
        const auto cid = static_cast<std::uint32_t>(uplink.seat.cid);
        sink = receive_from(uplink.peer, lane == kResults ? IncInfo{.cid = cid}.tag() : own_tag(Topic::notice, cid), {},
                            0);
        sink.ignore = lane == kResults ? IncInfo::kAllButCid : 0;
    }
    control().post(Role::sink, sink, lane);
}

void Group::end_failed() {
    for (; ended_ < posted_; ++ended_) {
        if (ended_ < started_ && channels_[ended_ % runs_.size()].holds_buffers()) return;
        posted(ended_).status = failure_->status;
    }
}

std::size_t Group::poll(std::span<spindrift_completion> completions) {
    std::size_t count = 0;
    for (; count < completions.size() && polled_ < ended_; ++polled_) {
        const Posted& ended = posted(polled_);
        completions[count++] = {.context = ended.context,
                                .value = ended.task.algorithm,
                                .status = static_cast<std::uint16_t>(ended.status),
                                .verb = SPINDRIFT_COLLECTIVE};
    }
    return count;
}

std::optional<std::uint32_t> Group::rank_of(spindrift_peer peer) const {
    for (std::uint32_t rank = 0; rank < members_.peers.size(); ++rank) {
        if (rank != members_.rank && members_.peers[rank] == peer) return rank;
    }
    return std::nullopt;
}

std::string Group::name_of(spindrift_peer peer) const {
    if (const std::optional<std::uint32_t> rank = rank_of(peer)) return fmt::format("rank {}", *rank);
    return peer == members_.reducer ? "the reducer" : "an endpoint outside the group";
}

std::string Group::describe() const { return failure_ ? "failed: " + failure_->why : formation_.describe(); }

}  // namespace spindrift::collective
