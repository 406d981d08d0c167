#include "cc/link_estimate.hpp"

#include <utility>

namespace spindrift::cc {
namespace {

constexpr int kRoundTripsInRound = 2;  // in one alone, ACKs that bunch could double a sample
constexpr std::uint8_t kRoundsToLower = 3;
constexpr double kLowestRate = 125'000;  // 1 Mb/s
constexpr double kHighestRate = 200e9;   // 1,600 Gb/s, up to which the programs' arithmetic holds
constexpr Duration kLongestBaseRtt = std::chrono::seconds{1};

}  // namespace

void LinkEstimate::end_round(const Load& load, const spindrift_cc_link& guess, spindrift_cc_link& link, Time now) {
    const Duration length = kRoundTripsInRound * std::max(load.smoothed_rtt, load.least_rtt);
    const Time start = std::exchange(round_start_, now);
    const auto bytes = static_cast<double>(std::exchange(delivered_, 0));
    const bool was_full = std::exchange(began_full_, load.fills_window) && load.fills_window;
    const bool was_congested = std::exchange(congested_, false);
    round_end_ = now + length;

    if (open_.rate && start < now) {
        const double seconds = std::chrono::duration<double>{now - start}.count();
        const auto rate = static_cast<std::uint64_t>(std::clamp(bytes / seconds, kLowestRate, kHighestRate));
        const bool has_queue = load.smoothed_rtt > 2 * Duration{link.base_rtt};
        // In a round that took much longer, a host was idle or away.
        if (was_full && has_queue && !was_congested && now - start < 2 * length) {
            take_full_round(rate, load.smoothed_rtt, link);
        } else if (!has_queue) {
            full_rounds_ = 0;
            best_rate_ = lowered_to_ = 0;
        }
        link.rate = std::max(link.rate, rate);
    }
    if (!open_.base_rtt) return;
    standing_rtt_ = std::min(standing_rtt_, load.smoothed_rtt);
    const Duration base_rtt = std::min(std::max(load.least_rtt, standing_rtt_), kLongestBaseRtt);
    link.base_rtt = std::max(guess.base_rtt, static_cast<std::uint64_t>(base_rtt.count()));
}

void LinkEstimate::take_full_round(std::uint64_t rate, Duration rtt, spindrift_cc_link& link) {
    best_rate_ = std::max(best_rate_, rate);
    if (++full_rounds_ < kRoundsToLower) return;
    const std::uint64_t best = std::exchange(best_rate_, 0);
    full_rounds_ = 0;
    const auto is_much_less_than = [best](std::uint64_t other) { return best < other / 4 * 3; };
    // A smaller window would have shortened a queue of our own, and cost no rate. So this one is another's, or the
    // route has changed, and to go on lowering would starve us.
    if (is_much_less_than(lowered_to_)) {
        standing_rtt_ = rtt;
        return;
    }
    lowered_to_ = is_much_less_than(link.rate) ? best : 0;
    link.rate = best;
}

}  // namespace spindrift::cc
