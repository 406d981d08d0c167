#include "cc/anomalies.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace spindrift::cc {
namespace {

using Kind = Anomaly::Kind;

// A switch that marks as packets leave its queue marks a few that never waited, so only a long run counts.
constexpr std::uint32_t kMarksInARow = 32;
constexpr int kRoundTripsPerSample = 8;
constexpr std::uint32_t kSamplesToKnowRtt = 8;
constexpr int kShiftFactor = 4;
constexpr std::uint32_t kSamplesToBePinned = 32;

double in_microseconds(Duration duration) { return std::chrono::duration<double, std::micro>{duration}.count(); }

}  // namespace

std::string_view name_of(Kind kind) {
    constexpr std::array<std::string_view, Anomaly::kKinds> kNames{"refused-cnps", "marks-without-delay", "rtt-shift",
                                                                   "minimum-window", "key-mismatch"};
    return kNames.at(static_cast<std::size_t>(kind));
}

std::string evidence_of(const Anomaly& anomaly) {
    const double observed = in_microseconds(anomaly.evidence.observed);
    const double usual = in_microseconds(anomaly.evidence.usual);
    switch (anomaly.kind) {
        case Kind::refused_cnps:
            return fmt::format("{} CNPs refused; the last {}", anomaly.count, anomaly.evidence.cause);
        case Kind::marks_without_delay:
            return fmt::format("{} marks with no queueing delay; the last took {:.1f} us, and the least is {:.1f} us",
                               anomaly.count * kMarksInARow, observed, usual);
        case Kind::rtt_shift: return fmt::format("the round trip went from {:.1f} us to {:.1f} us", usual, observed);
        case Kind::minimum_window:
            return fmt::format("the window stayed at one packet for {:.0f} us, with a round trip of {:.1f} us",
                               observed, usual);
        case Kind::key_mismatch:
            return fmt::format("{} frames dropped; the last: {}", anomaly.count, anomaly.evidence.cause);
    }
    return {};
}

void Anomalies::note(Kind kind, const IpAddress& peer, const Anomaly::Evidence& evidence, Time now) {
    auto& row = by_kind_[static_cast<std::size_t>(kind)];
    auto* found = std::ranges::find_if(row, [&](const Anomaly& each) { return each.count == 0 || each.peer == peer; });
    if (found == row.end()) found = std::ranges::min_element(row, {}, &Anomaly::last);
    if (found->count == 0 || found->peer != peer) *found = {.kind = kind, .peer = peer};
    ++found->count;
    found->last = now;
    found->evidence = evidence;
}

bool Anomalies::seen_after(Kind kind, const IpAddress& peer, Time since) const {
    return std::ranges::any_of(by_kind_[static_cast<std::size_t>(kind)], [&](const Anomaly& each) {
        return each.count > 0 && each.peer == peer && each.last >= since;
    });
}

std::vector<Anomaly> Anomalies::list() const {
    std::vector<Anomaly> all;
    for (const auto& row : by_kind_) {
        std::ranges::copy_if(row, std::back_inserter(all), [](const Anomaly& each) { return each.count > 0; });
    }
    std::ranges::sort(all, std::greater{}, &Anomaly::last);
    return all;
}

bool FlowWatch::on_mark(Anomalies& log, const IpAddress& peer, Duration rtt, Duration least_rtt, Time now) {
    if (rtt > least_rtt + least_rtt / 8) {
        marks_without_delay_ = 0;
        return false;
    }
    if (++marks_without_delay_ % kMarksInARow == 0) {
        log.note(Kind::marks_without_delay, peer, {.observed = rtt, .usual = least_rtt}, now);
    }
    return true;
}

void FlowWatch::on_sample(Anomalies& log, const IpAddress& peer, Duration rtt, bool at_minimum_window, Time now) {
    next_sample_ = now + kRoundTripsPerSample * rtt;

    if (rtt_samples_ == kSamplesToKnowRtt && (rtt > kShiftFactor * usual_rtt_ || usual_rtt_ > kShiftFactor * rtt)) {
        log.note(Kind::rtt_shift, peer, {.observed = rtt, .usual = usual_rtt_}, now);
        rtt_samples_ = 0;
    }
    // The mean of the first samples, and from then on an average that is slow beside the smoothed round trip.
    if (rtt_samples_ < kSamplesToKnowRtt) {
        usual_rtt_ += (rtt - usual_rtt_) / ++rtt_samples_;
    } else {
        usual_rtt_ += (rtt - usual_rtt_) / 32;
    }

    if (!at_minimum_window) {
        samples_at_minimum_ = 0;
    } else if (++samples_at_minimum_ == 1) {
        at_minimum_since_ = now;
    } else if (samples_at_minimum_ % kSamplesToBePinned == 0) {
        log.note(Kind::minimum_window, peer, {.observed = now - at_minimum_since_, .usual = rtt}, now);
    }
}

}  // namespace spindrift::cc
