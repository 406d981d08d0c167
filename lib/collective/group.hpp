#pragma once

#include <deque>

#include "collective/formation.hpp"

namespace spindrift::collective {

// One rank's end of a group: its collectives in the order of posting, of which the oldest few are under way.
// It has no clock, thread or lock. Completions go in through take(), and advance() then does what they allow.
class Group {
public:
    Group(Verbs& verbs, Membership members, std::uint32_t number, std::uint64_t life, Time now);
    Group(const Group&) = delete;
    Group& operator=(const Group&) = delete;

    // False if too many are posted. Throws InputError.
    [[nodiscard]] bool post(const spindrift_collective& collective, Time now);
    std::size_t cancel(std::uint64_t context);
    void close(Time now);

    void take(const Context& context, const spindrift_completion& completion);
    void advance(Time now);
    std::size_t poll(std::span<spindrift_completion> completions);
    Time next_deadline() const;

    bool formed() const { return formation_.formed(); }
    bool failed() const { return failure_.has_value(); }
    bool gone() const;  // closed, with nothing left to end or to poll
    bool is_idle() const { return ended_ == posted_ && outbox_.empty(); }
    bool has_completion() const { return polled_ < ended_; }
    bool is_taking_leave() const;  // closed, and a rank that may still be there lacks our last word
    std::string describe() const;

private:
    // Numbers only grow, and each passes these in turn: posted_, started_, ended_, polled_.
    struct Posted {
        Task task;
        std::uint64_t context;
        Time deadline;
        spindrift_status status;
    };

    Posted& posted(std::uint64_t number) { return queue_[number % queue_.size()]; }
    Run& run_of(std::uint64_t number) { return runs_[number % runs_.size()]; }
    Channel& control() { return channels_.back(); }

    void work(Time now);
    void await_abort(Time now);
    void end_failed();
    void fail(Failure failure);
    void fail_operation(const spindrift_completion& completion);
    void listen();
    void take_last_word(const spindrift_completion& completion);
    void say_last_word(std::uint32_t rank, Topic topic, std::uint64_t value, unsigned flags = 0);
    void stop_sinking();
    void post_sink(std::uint32_t lane);
    std::optional<std::uint32_t> rank_of(spindrift_peer peer) const;
    std::string name_of(spindrift_peer peer) const;

    const Membership members_;
    Outbox outbox_;
    std::deque<Channel> channels_;  // one for each run, and one for the group itself
    std::deque<Run> runs_;
    Formation formation_;

    std::vector<Posted> queue_;
    std::uint64_t posted_ = 0, started_ = 0, ended_ = 0, polled_ = 0;
    Time first_deadline_ = kNever;
    bool stirred_ = true;  // something has happened since the last advance()

    std::optional<Failure> reported_;  // by another; what has ended here by then still succeeds
    std::optional<spindrift_peer> quitter_;
    std::uint64_t limit_ = UINT64_MAX;  // the first collective that a rank which has closed did not post
    spindrift_peer leaver_ = 0;
    std::vector<bool> told_;   // by rank: it has been sent our last word
    std::uint32_t heard_ = 1;  // ranks whose last word has come, and ourselves
    bool lost_bulk_ = false;   // a read or a write was refused, so no run may go on
    Time abort_due_ = kNever;
    std::optional<Failure> failure_;
    bool closed_ = false;
    bool parts_in_peace_ = false;  // it was closed before any failure
    bool sinking_ = false;         // a failed or closed group takes and drops what still comes for it
    Time sinks_end_ = kNever;
};

}  // namespace spindrift::collective
