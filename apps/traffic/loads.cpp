#include "apps/traffic/loads.hpp"

#include <numeric>

#include "api/api.hpp"
#include "apps/traffic/checker.hpp"

namespace spindrift::apps {
namespace {

// Operations that nobody checks. Each carries the time it began as its context, so nothing is looked up.
class PlainLoad {
public:
    PlainLoad(Client& client, const Work& work, const Remote& remote)
        : client_{client}, memory_{work.cycle_bytes()}, cycle_{work} {
        batch_.fill(make_op(work, remote, 0, memory_.bytes().first(work.size)));
    }

    std::size_t post(std::span<const Time> beginnings) {
        Cycle cycle = cycle_;
        for (std::size_t i = 0; i < beginnings.size(); ++i, cycle.advance()) {
            // An atomic ignores its buffer, and a send its offset.
            batch_[i].buffer = memory_.data() + cycle.offset();
            batch_[i].offset = cycle.offset();
            batch_[i].context = nanoseconds_of(beginnings[i]);
        }
        cycle_ = cycle;
        return post_some(client_.endpoint(), {batch_.data(), beginnings.size()});
    }

    bool poll() { return !(found_ = client_.poll()).empty(); }

    std::size_t reap(Time now, Tally& tally) {
        Recorder recorder{tally.latency, now};
        for (const Completion& done : found_) {
            if (done.status == SPINDRIFT_OK) [[likely]] {
                recorder.ended(*began(done));
            } else {
                tally.fail(status_text(done));
            }
        }
        return found_.size();
    }

    std::span<const Completion> found() const { return found_; }
    static std::optional<Time> began(const Completion& done) {
        return time_at(static_cast<std::int64_t>(done.context));
    }
    static bool settled() { return true; }
    static std::uint64_t mismatches_at_end(const Control& /*report*/) { return 0; }

private:
    Client& client_;
    Buffer memory_;
    Cycle cycle_;
    std::array<Op, kMeterBatch> batch_{};
    std::span<const Completion> found_;
};

// Operations whose outcome is checked. An operation is timed to its own completion, but keeps its slot until it has
// been judged.
class VerifiedLoad {
public:
    VerifiedLoad(Client& client, const Work& work, const Remote& remote)
        : client_{client}, checker_{work, remote, client.local_region()}, slots_(work.depth), free_(work.depth) {
        std::iota(free_.rbegin(), free_.rend(), 0);
    }

    std::size_t post(std::span<const Time> beginnings) {
        const std::size_t count = std::min(beginnings.size(), free_.size());
        for (const Time began : beginnings.first(count)) {
            const std::uint32_t slot = free_.back();
            free_.pop_back();
            slots_[slot] = {began, false};
            outbox_.add(with_context(checker_.start(slot), slot));
        }
        return count;
    }

    bool poll() {
        outbox_.flush(client_.endpoint());
        return !(found_ = client_.poll()).empty();
    }

    std::size_t reap(Time now, Tally& tally) {
        Recorder recorder{tally.latency, now};
        std::size_t ended = 0;
        for (const Completion& done : found_) {
            const auto slot = static_cast<std::uint32_t>(done.context);
            const bool was_read_back = std::exchange(slots_.at(slot).ended, true);
            ended += was_read_back ? 0 : 1;
            if (done.status != SPINDRIFT_OK) {
                tally.fail(status_text(done));
                free_.push_back(slot);
                continue;
            }
            if (!was_read_back) recorder.ended(slots_[slot].began);
            const Checker::Verdict verdict = checker_.judge(slot, done);
            if (verdict == Checker::Verdict::needs_read_back) {
                outbox_.add(with_context(checker_.read_back(slot), slot));
            } else {
                tally.mismatches += verdict == Checker::Verdict::wrong ? 1 : 0;
                free_.push_back(slot);
            }
        }
        return ended;
    }

    std::span<const Completion> found() const { return found_; }
    // Nothing for a read that only checks a write.
    std::optional<Time> began(const Completion& done) const {
        const Slot& slot = slots_.at(done.context);
        return slot.ended ? std::nullopt : std::optional{slot.began};
    }
    bool settled() const { return free_.size() == slots_.size(); }
    std::uint64_t mismatches_at_end(const Control& report) const { return checker_.mismatches_at_end(report); }

private:
    struct Slot {
        Time began;
        bool ended;
    };

    Client& client_;
    Checker checker_;
    std::vector<Slot> slots_;
    std::vector<std::uint32_t> free_;
    Outbox outbox_;
    std::span<const Completion> found_;
};

// Either kind, with the engine's account of each operation.
template <typename Operations>
class Explained : public Operations {
public:
    Explained(Client& client, const Work& work, const Remote& remote)
        : Operations{client, work, remote}, endpoint_{client.endpoint().get()->endpoint} {
        while (fetch(kMeterBatch) > 0) {  // those of the handshake
        }
    }

    std::size_t reap(Time now, Tally& tally) {
        const std::span<const Completion> found = this->found();
        fetch(std::ranges::count(found, SPINDRIFT_OK, &Completion::status));
        const ses::Explanation* next = explanations_.data();
        for (const Completion& done : found) {
            if (done.status != SPINDRIFT_OK) continue;
            const ses::Explanation& explanation = *next++;
            if (const std::optional<Time> began = this->began(done)) tally.breakdown.record(explanation, *began, now);
        }
        return Operations::reap(now, tally);
    }

private:
    std::size_t fetch(std::size_t count) {
        return endpoint_.control([&](engine::Engine& engine, Time /*now*/) {
            return engine.explain({explanations_.data(), count});
        });
    }

    runtime::Endpoint& endpoint_;
    std::array<ses::Explanation, kMeterBatch> explanations_{};
};

// Whether the operations failed, so that another session is worth a try.
template <typename Operations>
bool run_session(Client& client, const Run& run, Tally& tally) {
    const std::optional<Control> offer = client.open(run.work, tally);
    if (!offer) return false;
    const std::uint64_t earlier_errors = tally.errors;
    Operations load{client, run.work, client.endpoint().import_region(offer->region)};
    const Clock clock;
    warm_up_and_measure(load, clock, run.warm_up, run.pace(), tally, [&] { return client.endpoint().counters(); });
    if (tally.errors > earlier_errors) return true;
    if (const std::optional<Control> report = client.close(*offer, tally)) {
        tally.mismatches += load.mismatches_at_end(*report);
    }
    return false;
}

}  // namespace

void run_over_transport(Client& client, Run run, Tally& tally) {
    auto session = run.work.verify ? run_session<VerifiedLoad> : run_session<PlainLoad>;
    if (client.endpoint().get()->endpoint.config().explain) {
        session = run.work.verify ? run_session<Explained<VerifiedLoad>> : run_session<Explained<PlainLoad>>;
    }
    const Clock clock;
    const Time end = clock.now() + run.duration;
    while (session(client, run, tally) && !interrupted() && clock.now() < end) {
        run.duration = end - clock.now();
        run.warm_up = {};
    }
}

}  // namespace spindrift::apps
