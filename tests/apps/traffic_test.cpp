// The measuring loop on a made-up clock, and the checks of --verify against a target that gets things wrong.
#include <gtest/gtest.h>

#include <deque>

#include "apps/traffic/checker.hpp"
#include "apps/traffic/meter.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;
using Verdict = Checker::Verdict;

// A load and its clock. Each poll takes a microsecond, and each operation ten.
struct FakeLoad {
    struct Flight {
        Time began;
        Time ends;
    };

    Time now() const { return time; }
    std::size_t post(std::span<const Time> beginnings) {
        for (const Time began : beginnings) flights.push_back({began, time + 10us});
        most_in_flight = std::max(most_in_flight, flights.size());
        return beginnings.size();
    }
    bool poll() {
        time += time == stalls_at ? Duration{10ms} : Duration{1us};
        return !flights.empty() && flights.front().ends <= time;
    }
    std::size_t reap(Time at, Tally& tally) {
        Recorder recorder{tally.latency, at};
        std::size_t count = 0;
        for (; !flights.empty() && flights.front().ends <= time; flights.pop_front(), ++count) {
            if (++ended == fails_at) {
                tally.fail("on purpose");
            } else {
                recorder.ended(flights.front().began);
            }
        }
        return count;
    }
    static bool settled() { return true; }

    Time time{};
    Time stalls_at = kNever;
    std::uint64_t fails_at = 0;
    std::deque<Flight> flights;
    std::size_t most_in_flight = 0;
    std::uint64_t ended = 0;
};

TEST(Meter, KeepsTheDepthInFlightAndTimesEachOperation) {
    FakeLoad load;
    Tally tally;
    measure(load, load, {.duration = 1ms, .depth = 4}, tally);
    EXPECT_EQ(load.most_in_flight, 4U);
    EXPECT_EQ(tally.count(), 400U);
    EXPECT_EQ(tally.elapsed, 1ms);
    EXPECT_EQ(tally.latency.percentile(0.5), 10'000U);
    EXPECT_EQ(tally.latency.max(), 10'000U);
}

TEST(Meter, AtAFixedRateChargesAStallToEveryOperationThatItDelays) {
    for (const double rate : {0.0, 10'000.0}) {
        FakeLoad load{.stalls_at = Time{5'005us}};
        Tally tally;
        measure(load, load, {.duration = 100ms, .depth = 1, .rate = rate}, tally);
        EXPECT_GE(tally.latency.max(), 10'000'000U);
        if (rate == 0) {
            EXPECT_LT(tally.latency.percentile(0.999), 11'000U);
        } else {
            EXPECT_EQ(tally.count(), 1000U);
            EXPECT_GT(tally.latency.percentile(0.95), 4'000'000U);
        }
    }
}

TEST(Meter, CountsEachOperationInTheIntervalInWhichItEnded) {
    FakeLoad load{.stalls_at = Time{5'005us}};
    Tally tally;
    measure(load, load, {.duration = 19'900us, .depth = 1, .interval = 4ms}, tally);
    EXPECT_EQ(tally.by_interval, (std::vector<std::uint64_t>{399, 101, 0, 100, 391}));
    EXPECT_EQ(tally.count(), 991U);
}

TEST(Meter, StopsPostingAtAFailureAndLetsTheRestEnd) {
    FakeLoad load{.fails_at = 6};
    Tally tally;
    measure(load, load, {.duration = 1s, .depth = 4}, tally);
    EXPECT_EQ(tally.errors, 1U);
    EXPECT_EQ(tally.count(), 7U);
    EXPECT_TRUE(load.flights.empty());
}

TEST(Meter, LeavesTheWarmUpOutOfCountAndCountersAlike) {
    FakeLoad load;
    Tally tally;
    warm_up_and_measure(load, load, 1ms, {.duration = 2ms, .depth = 1}, tally, [&] {
        return NamedCounters{{"ended", load.ended}};
    });
    EXPECT_EQ(load.ended, 300U);
    EXPECT_EQ(tally.count(), 200U);
    EXPECT_EQ(tally.counters.at("ended"), 200U);
}

TEST(Meter, KeepsTheCountersOfAWarmUpThatFails) {
    FakeLoad load{.fails_at = 6};
    Tally tally;
    warm_up_and_measure(load, load, 1ms, {.duration = 2ms, .depth = 1}, tally, [&] {
        return NamedCounters{{"ended", load.ended}};
    });
    EXPECT_EQ(tally.errors, 1U);
    EXPECT_EQ(tally.counters.at("ended"), 6U);
}

Completion success(const Op& operation, std::uint64_t value = 0) { return {.value = value, .verb = operation.verb}; }

TEST(Checker, FindsOneWrongBitAndAWriteThatNeverLanded) {
    const Work work{Operation::write, 1000, 2, true};
    const Buffer target{work.slot_bytes()};
    Checker checker{work, {}, target.data()};
    const Op write = checker.start(1);
    std::memcpy(target.data() + write.offset, write.buffer, write.length);
    EXPECT_EQ(checker.judge(1, success(write)), Verdict::right);
    target.bytes().back() ^= std::byte{1};
    EXPECT_EQ(checker.judge(1, success(write)), Verdict::wrong);
    target.bytes().back() ^= std::byte{1};
    EXPECT_EQ(checker.judge(1, success(checker.start(1))), Verdict::wrong);
}

TEST(Checker, ReadsBackWhatItWroteToAnotherProcess) {
    Checker checker{{Operation::write, 100, 1, true}, {}, nullptr};
    const Op write = checker.start(0);
    ASSERT_EQ(checker.judge(0, success(write)), Verdict::needs_read_back);
    const Op read = checker.read_back(0);
    EXPECT_EQ(checker.judge(0, success(read)), Verdict::wrong);
    std::memcpy(read.buffer, write.buffer, write.length);
    EXPECT_EQ(checker.judge(0, success(read)), Verdict::right);
}

TEST(Checker, WantsEachFetchedValueExactlyOnce) {
    Checker checker{{Operation::fetch_add, 8, 4, true}, {}, nullptr};
    Op add{};
    for (std::uint32_t slot = 0; slot < 4; ++slot) add = checker.start(slot);
    EXPECT_EQ(checker.judge(0, success(add, 2)), Verdict::right);
    EXPECT_EQ(checker.judge(1, success(add, 2)), Verdict::wrong);
    EXPECT_EQ(checker.judge(1, success(add, 4)), Verdict::wrong);
    EXPECT_EQ(checker.judge(1, success(add, 0)), Verdict::right);
    EXPECT_EQ(checker.judge(2, success(add, 0)), Verdict::wrong);
    EXPECT_EQ(checker.mismatches_at_end({}), 1U);
    EXPECT_EQ(checker.judge(2, success(add, 1)), Verdict::right);
    EXPECT_EQ(checker.mismatches_at_end({}), 0U);
}

TEST(Checker, FindsASwapThatIgnoresItsComparison) {
    for (const bool compares : {true, false}) {
        Checker checker{{Operation::cswap, 8, 1, true}, {}, nullptr};
        std::uint64_t word = 0;
        bool all_right = true;
        for (int i = 0; i < 8; ++i) {
            const Op swap = checker.start(0);
            all_right &= checker.judge(0, success(swap, word)) == Verdict::right;
            if (!compares || word == swap.compare) word = swap.value;
        }
        EXPECT_EQ(all_right, compares);
    }
}

TEST(Checker, FindsAMessageThatWasLostOrRepeated) {
    Checker checker{{Operation::send, 10, 1, true}, {}, nullptr};
    const Op send = checker.start(0);
    checker.judge(0, success(send));
    Control report;
    for (const unsigned mismatches : {1U, 0U, 1U}) {
        EXPECT_EQ(checker.mismatches_at_end(report), mismatches);
        report.received.add(Pattern::window_of({static_cast<const std::byte*>(send.buffer), send.length}));
    }
}

TEST(Control, TakesOnlyWholeMessagesWithFieldsInRange) {
    Control hello{.session = 7, .work = {Operation::send, Work::kMaxSize, Work::kMaxDepth, true}};
    const Control::Wire wire = hello.encode();
    EXPECT_EQ(Control::decode(wire).value().encode(), wire);
    EXPECT_FALSE(Control::decode(Bytes{wire}.first(wire.size() - 1)));
    EXPECT_FALSE(Control::decode(Control::Wire{}));
    for (const Work& work : {Work{.operation = Operation{6}}, Work{.size = Work::kMaxSize + 1}, Work{.depth = 0}}) {
        hello.work = work;
        EXPECT_FALSE(Control::decode(hello.encode()));
    }
}

}  // namespace
}  // namespace spindrift::apps
