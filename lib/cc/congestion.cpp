#include "cc/congestion.hpp"

namespace spindrift::cc {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kLargestWindow = 64 << 20;
constexpr std::uint64_t kLowestRate = 125'000;  // 1 Mb/s
constexpr Duration kShortestTimer = 100ns;
constexpr Duration kLongestTimer = 1h;

// Runs save processor time, and cost the path policy its fine control. So a flow has none up to a rate that a core
// manages without them. Beyond that, a run is the excess of a short time, and a window still takes several paths.
constexpr std::uint64_t kBytesWithoutRuns = 12'500;  // in that time: 1 Gb/s
constexpr Duration kLongestRun = 100us;
constexpr std::uint64_t kLeastRunsInWindow = 4;

// A held context with nothing in flight hears nothing more, so one lost credit would stop it for good. It gets to send
// one packet now and then. A controller that still holds it after this long, and this many answers, has stalled.
constexpr int kRoundTripsToRelease = 64;
constexpr Duration kLongestRelease = 50ms;
constexpr Duration kStalledAfter = 250ms;
constexpr int kReleasesToStall = 4;

template <typename Context>
void prepare(Context& context, const Program& program, CongestionHost& host) {
    context = {.link = context.link};
    context.random = host.random.next();
    std::ranges::copy(program.parameters, context.parameters);
}

}  // namespace

Congestion::Congestion(CongestionHost& host, ProgramPtr controller, ProgramPtr paths, Time now)
    : round_trip_{Duration{host.link.base_rtt}, host.link.trimming != 0}, host_{host} {
    set_route(true);
    set_controller(std::move(controller), now);
    set_paths(std::move(paths), now);
}

void Congestion::set_route(bool by_network) {
    adapts_ = by_network && (host_.learnt.rate || host_.learnt.base_rtt || host_.port_segments);
    estimate_ = LinkEstimate{host_.learnt};
    sender_.link = path_.link = host_.link;
    run_left_ = run_bytes_ = 0;
    run_packets_ = 1;
}

void Congestion::size_runs() {
    if (!host_.port_segments) return;
    const auto round_trip = static_cast<std::uint64_t>(std::max(round_trip_.smoothed(), kLongestRun).count());
    const std::uint64_t in_time = window_ * kLongestRun.count() / round_trip;
    run_bytes_ = static_cast<std::uint32_t>(
        std::min(in_time - std::min(in_time, kBytesWithoutRuns), window_ / kLeastRunsInWindow));
    run_packets_ = static_cast<std::uint8_t>(std::clamp<std::uint64_t>(run_bytes_ / host_.link.mtu, 1, UINT8_MAX));
}

void Congestion::adapt(Signal& signal, Time now) {
    estimate_.note_delivered(signal.bytes);
    if ((signal.flags & SPINDRIFT_CC_MARKED) != 0) estimate_.note_congestion();
    if (!estimate_.is_due(now)) return;
    const bool fills_window = 2 * (in_flight_ + signal.bytes) >= window_ && pacer_.rate() == 0 && !held_;
    spindrift_cc_link& link = sender_.link;
    estimate_.end_round({fills_window, round_trip_.least(), round_trip_.smoothed()}, host_.link, link, now);
    if (link.rate == path_.link.rate && link.base_rtt == path_.link.base_rtt) return;
    path_.link = link;
    round_trip_.set_base(Duration{link.base_rtt}, link.trimming != 0);
    signal.flags |= SPINDRIFT_CC_NEW_LINK;
}

void Congestion::set_controller(ProgramPtr program, Time now) {
    controller_ = std::move(program);
    prepare(sender_, *controller_, host_);
    sender_.sharing = 1;
    sent_ = 0;
    credit_base_ = credit_;
    releases_ = 0;
    tell_controller({.kind = SPINDRIFT_CC_START}, now);
}

void Congestion::set_paths(ProgramPtr program, Time now) {
    paths_ = std::move(program);
    path_hook_ = paths_->path;
    prepare(path_, *paths_, host_);
    path_.window = window_;
    path_.min_rtt = sender_.min_rtt;
    tell_paths({.kind = SPINDRIFT_CC_START}, now);
}

void Congestion::tell_controller(const Signal& signal, Time now) {
    describe(sender_.event, signal, now);
    sender_.in_flight = in_flight_;
    sender_.sent = sent_;
    path_.min_rtt = sender_.min_rtt = static_cast<std::uint64_t>(round_trip_.least().count());
    if (controller_->sender(&sender_) == 0) [[unlikely]] {
        replace_controller(now);
    }
    read_controls(now);
}

void Congestion::read_controls(Time now) {
    path_.window = window_ = std::clamp(sender_.window, host_.link.mtu, kLargestWindow);
    const bool paced = sender_.rate != 0 && sender_.rate < path_.link.rate;
    pacer_.set_rate(paced ? std::max(sender_.rate, kLowestRate) : 0);
    if (adapts_) size_runs();

    resume_hold();
    if (!held_) {
        release_at_ = kNever;
        releases_ = 0;
    }

    if (sender_.timer == 0) {
        timer_ = kNever;
    } else if (sender_.timer != static_cast<std::uint64_t>(nanoseconds_of(timer_))) {
        const auto latest = static_cast<std::uint64_t>(nanoseconds_of(now + kLongestTimer));
        timer_ = std::max(time_at(static_cast<std::int64_t>(std::min(sender_.timer, latest))), now + kShortestTimer);
        sender_.timer = static_cast<std::uint64_t>(nanoseconds_of(timer_));
    }
}

void Congestion::replace_controller(Time now) {
    if (controller_ == host_.fallback_controller) return;
    host_.note_fault(controller_);
    set_controller(host_.fallback_controller, now);
}

void Congestion::replace_paths(Time now) {
    if (paths_ == host_.fallback_paths) return;
    host_.note_fault(paths_);
    set_paths(host_.fallback_paths, now);
}

void Congestion::on_missing(const Signal& signal, Time now) {
    if (signal.kind == SPINDRIFT_CC_NACK) estimate_.note_congestion();
    tell_controller(signal, now);
    in_flight_ -= signal.bytes;
    tell_paths(signal, now);
}

void Congestion::on_credit(std::uint32_t units, Time now) {
    credit_ = std::max(credit_, widen_credit(units, credit_));
    sender_.event.credit = credit_ - credit_base_;
    tell_controller({.kind = SPINDRIFT_CC_CREDIT}, now);
}

void Congestion::watch_hold(Time now) {
    if (releases_ == 0) held_since_ = now;
    const Duration first = kRoundTripsToRelease * Duration{host_.link.base_rtt};
    release_at_ = now + std::min(first * (1 << std::min<int>(releases_, 16)), kLongestRelease);
}

void Congestion::expire(Time now) {
    if (timer_ <= now) {
        timer_ = kNever;
        sender_.timer = 0;
        tell_controller({.kind = SPINDRIFT_CC_TIMER}, now);
    }
    if (release_at_ > now) return;
    release_at_ = kNever;
    held_ = false;
    if (releases_ < UINT8_MAX) ++releases_;
    if (releases_ > kReleasesToStall && now - held_since_ >= kStalledAfter) replace_controller(now);
}

}  // namespace spindrift::cc
