// The one measuring loop, for the transport and for the bare port alike.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "apps/frame/interrupt.hpp"
#include "apps/traffic/breakdown.hpp"
#include "base/histogram.hpp"
#include "base/time.hpp"

namespace spindrift::apps {

using NamedCounters = std::map<std::string, std::uint64_t>;

inline double seconds_in(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

// What came of some operations.
struct Tally {
    Histogram latency;  // in nanoseconds, of those that succeeded
    std::uint64_t errors = 0;
    std::uint64_t mismatches = 0;
    std::string first_error;
    std::chrono::system_clock::time_point started_at;  // of the measured time
    Duration elapsed{0};
    std::vector<std::uint64_t> by_interval;  // how many succeeded in each, if the pace has an interval
    NamedCounters counters;
    Breakdown breakdown;  // with --explain

    std::uint64_t count() const { return latency.count(); }
    double per_second() const { return count() == 0 ? 0 : static_cast<double>(count()) / seconds_in(elapsed); }
    // Not a number if nothing succeeded.
    double percentile(double share) const {
        return count() == 0 ? NAN : static_cast<double>(latency.percentile(share));
    }
    bool clean() const { return errors == 0 && mismatches == 0; }
    void fail(std::string_view why, std::uint64_t operations = 1) {
        if (errors == 0) first_error = why;
        errors += operations;
    }
    void count_in_interval(std::size_t interval, std::uint64_t operations) {
        if (by_interval.size() <= interval) by_interval.resize(interval + 1);
        by_interval[interval] += operations;
    }
    void add_faults_of(const Tally& other) {
        if (other.errors > 0) fail(other.first_error, other.errors);
        mismatches += other.mismatches;
    }
};

// Records operations that ended at one time. Those that also began together cost one update of the histogram.
class Recorder {
public:
    Recorder(Histogram& latency, Time now) : latency_{latency}, now_{now} {}
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    ~Recorder() { flush(); }

    void ended(Time began) {
        if (began != began_) {
            flush();
            began_ = began;
            run_ = 0;
        }
        ++run_;
    }

private:
    void flush() { latency_.record(std::max(now_ - began_, Duration{0}).count(), run_); }

    Histogram& latency_;
    Time now_;
    Time began_{};
    std::uint64_t run_ = 0;
};

struct Pace {
    Duration duration;
    std::uint32_t depth;
    double rate = 0;       // operations per second; zero for as fast as they complete
    Duration interval{0};  // for Tally::by_interval
};

inline constexpr std::size_t kMeterBatch = 64;

template <typename T>
concept Load = requires(T load, std::span<const Time> beginnings, Time now, Tally& tally) {
    // Starts an operation for each time, or for the first few, and gives their number.
    { load.post(beginnings) } -> std::same_as<std::size_t>;
    // Makes progress, and says whether reap() has anything to do.
    { load.poll() } -> std::same_as<bool>;
    // Records what the last poll found, and gives the number of operations that ended.
    { load.reap(now, tally) } -> std::same_as<std::size_t>;
    // False while it is still checking operations that have ended.
    { load.settled() } -> std::same_as<bool>;
};

// Keeps `depth` operations in flight until the time is up, one fails or the user interrupts; then lets them end.
// The first batch always goes. One reading of the clock ends a batch of operations and begins the next.
template <Load Operations, typename Clock>
void measure(Operations& load, Clock& clock, const Pace& pace, Tally& tally) {
    const std::uint64_t earlier_errors = tally.errors;
    const double spacing = pace.rate > 0 ? 1e9 / pace.rate : 0;
    std::array<Time, kMeterBatch> beginnings{};
    std::uint64_t posted = 0;
    std::uint64_t counted = tally.count();
    std::size_t in_flight = 0;
    bool posting = true;
    const Time start = clock.now();
    Time now = start;

    // At a fixed rate an operation begins when it is due, so that a stall counts against all that it delays.
    const auto take_due = [&](std::size_t room) {
        for (std::size_t i = 0; i < room; ++i) {
            beginnings[i] = start + Duration{static_cast<std::int64_t>(static_cast<double>(posted + i) * spacing)};
            if (beginnings[i] > now) return i;
        }
        return room;
    };

    while (posting || in_flight > 0 || !load.settled()) {
        std::size_t room = posting ? std::min(pace.depth - in_flight, kMeterBatch) : 0;
        if (spacing > 0) {
            room = take_due(room);
        } else {
            std::fill_n(beginnings.begin(), room, now);
        }
        if (room > 0) {
            const std::size_t accepted = load.post({beginnings.data(), room});
            posted += accepted;
            in_flight += accepted;
        }

        const bool news = load.poll();
        if (!news && in_flight == pace.depth) continue;
        now = clock.now();
        if (news) in_flight -= load.reap(now, tally);
        if (pace.interval > Duration{0}) [[unlikely]] {
            tally.count_in_interval((tally.elapsed + (now - start)) / pace.interval, tally.count() - counted);
            counted = tally.count();
        }
        posting = posting && now - start < pace.duration && tally.errors == earlier_errors && !interrupted();
    }
    tally.elapsed += now - start;
}

// Measures after a warm-up, of which only the faults count, and takes `read_counters()` over the same interval.
// If the warm-up fails, the counters are those of the warm-up.
template <Load Operations, typename Clock, typename ReadCounters>
void warm_up_and_measure(Operations& load, Clock& clock, Duration warm_up, const Pace& pace, Tally& tally,
                         ReadCounters read_counters) {
    NamedCounters before = read_counters();
    Tally cold;
    if (warm_up > Duration{0}) measure(load, clock, {warm_up, pace.depth, pace.rate}, cold);
    tally.add_faults_of(cold);
    if (cold.errors == 0) {
        before = read_counters();
        if (tally.elapsed == Duration{0}) tally.started_at = std::chrono::system_clock::now();
        measure(load, clock, pace, tally);
    }
    for (const auto& [name, value] : read_counters()) tally.counters[name] += value - before.at(name);
}

}  // namespace spindrift::apps
