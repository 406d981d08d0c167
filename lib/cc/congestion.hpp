#pragma once

#include "base/counters.hpp"
#include "base/random.hpp"
#include "cc/link_estimate.hpp"
#include "cc/pacer.hpp"
#include "cc/program.hpp"
#include "cc/round_trip.hpp"

namespace spindrift::cc {

// What all congestion contexts of one endpoint have in common.
struct CongestionHost {
    spindrift_cc_link link;
    Counters& counters;
    Random& random;
    LinkEstimate::Open learnt{};
    bool port_segments = false;
    ProgramPtr fallback_controller = cc::controller();
    ProgramPtr fallback_paths = path_policy();
    ProgramPtr last_faulted;

    void note_fault(const ProgramPtr& program) {
        ++counters.program_faults;
        last_faulted = program;
    }
};

// News of one packet, or for an ACK of all that it covers.
struct Signal {
    std::uint32_t kind;
    std::uint32_t flags = 0;
    std::uint32_t bytes = 0;
    std::uint32_t entropy = SPINDRIFT_CC_ENTROPIES;
    Duration rtt{0};
    std::uint32_t penalty = 0;
};

constexpr std::uint32_t flag_if(bool holds, spindrift_cc_event_flag flag) { return holds ? std::uint32_t{flag} : 0; }

// Credit counts in 256-byte units on the wire, in 24 bits that wrap. Gives the full count that is nearest to `known`.
constexpr std::uint64_t widen_credit(std::uint32_t units, std::uint64_t known) {
    const auto step = static_cast<std::int32_t>((units << 8) - static_cast<std::uint32_t>(known));
    return step < 0 && known < static_cast<std::uint64_t>(-std::int64_t{step}) ? units << 8 : known + step;
}
constexpr std::uint32_t narrow_credit(std::uint64_t bytes) { return ((bytes + 255) >> 8) & 0xff'ffff; }

// One congestion context: runs the controller and the path policy for all traffic to one peer in one class.
// Programs are not trusted. Nothing that they can write is believed unclamped, and one that faults is replaced.
class Congestion {
public:
    Congestion(CongestionHost& host, ProgramPtr controller, ProgramPtr paths, Time now);

    void set_controller(ProgramPtr program, Time now);
    void set_paths(ProgramPtr program, Time now);
    void set_route(bool by_network);  // forgets what was learnt; set_controller() and set_paths() are due
    const ProgramPtr& controller() const { return controller_; }
    const ProgramPtr& paths() const { return paths_; }

    bool window_allows(std::uint32_t size) const { return !held_ && (in_flight_ + size <= window_ || in_flight_ == 0); }
    const Pacer& pacer() const { return pacer_; }
    std::size_t run_packets() const { return run_packets_; }
    std::uint64_t ack_interval() const { return sender_.ack_interval; }
    bool wants_credit() const { return (sender_.wants & SPINDRIFT_CC_WANT_CREDIT) != 0; }
    bool wants_each_packet() const { return (sender_.wants & SPINDRIFT_CC_WANT_SEND) != 0; }
    std::uint32_t credit_target() const { return narrow_credit(credit_base_ + sender_.credit_target); }

    // What the controller is told about the work that waits.
    void set_demand(std::uint64_t backlog, std::uint32_t sharing) {
        sender_.backlog = backlog;
        sender_.sharing = sharing;
    }

    // A packet leaves. Gives its entropy.
    std::uint8_t send(std::uint32_t size, bool resent, Time now) {
        const std::uint8_t entropy = send_by_window(size, resent, now);
        pacer_.charge(size, now);
        resume_hold();
        if (wants_each_packet()) tell_controller(sending(size, resent), now);
        return entropy;
    }

    // The same in fewer steps, while the controller uses no control but the window.
    bool is_window_only() const { return sender_.wants == 0 && pacer_.rate() == 0; }
    [[gnu::always_inline]] std::uint8_t send_by_window(std::uint32_t size, bool resent, Time now) {
        in_flight_ += size;
        sent_ += size;
        if (!resent && run_left_ >= size && now == run_start_) {
            run_left_ -= size;
        } else {
            tell_paths(sending(size, resent), now);
            if (run_bytes_ != 0) begin_run(size, now);
        }
        return static_cast<std::uint8_t>(path_.entropy);
    }

    // An ACK that the controller will hear of with the next one, as if the receiver had sent the two as one.
    void defer_ack(std::uint32_t bytes) {
        in_flight_ -= bytes;
        deferred_bytes_ += bytes;
    }
    void on_ack(Signal& signal, Time now) {
        in_flight_ -= signal.bytes;
        signal.bytes += std::exchange(deferred_bytes_, 0);
        if (adapts_) adapt(signal, now);
        tell_controller(signal, now);
        if (signal.entropy < SPINDRIFT_CC_ENTROPIES) tell_paths(signal, now);
    }
    // A packet was trimmed or lost.
    void on_missing(const Signal& signal, Time now);
    // A packet left flight for a reason that says nothing of congestion.
    void withdraw(std::uint32_t size) { in_flight_ -= size; }
    // What the next signal with the flag SPINDRIFT_CC_CSIG says.
    void set_csig(std::uint32_t signal, std::uint32_t locator, std::uint64_t value) {
        for (spindrift_cc_event* event : {&sender_.event, &path_.event}) {
            event->csig_signal = signal;
            event->csig_locator = locator;
            event->csig_value = value;
        }
    }
    void on_cnp(Time now) { tell_controller({.kind = SPINDRIFT_CC_CNP}, now); }
    void on_credit(std::uint32_t units, Time now);

    // There is work, and the window or a hold stops it.
    void note_blocked(Time now) {
        if (in_flight_ == 0 && release_at_ == kNever) watch_hold(now);
    }
    Time next_timer() const { return timer_ < release_at_ ? timer_ : release_at_; }
    void expire(Time now);

    RoundTrip& round_trip() { return round_trip_; }
    const RoundTrip& round_trip() const { return round_trip_; }
    std::uint64_t window() const { return window_; }
    std::uint64_t in_flight() const { return in_flight_; }
    const spindrift_cc_sender& sender_view() const { return sender_; }
    const spindrift_cc_path& path_view() const { return path_; }

private:
    // Also ends the exception that expire() makes for one packet of a held context.
    void resume_hold() { held_ = (sender_.wants & SPINDRIFT_CC_WANT_HOLD) != 0; }

    static Signal sending(std::uint32_t size, bool resent) {
        return {.kind = SPINDRIFT_CC_SEND, .flags = flag_if(resent, SPINDRIFT_CC_RESENT), .bytes = size};
    }

    static void describe(spindrift_cc_event& event, const Signal& signal, Time now) {
        event.kind = signal.kind;
        event.flags = signal.flags;
        event.now = static_cast<std::uint64_t>(nanoseconds_of(now));
        event.bytes = signal.bytes;
        event.rtt = static_cast<std::uint64_t>(signal.rtt.count());
        event.entropy = signal.entropy;
        event.penalty = signal.penalty;
    }

    void tell_paths(const Signal& signal, Time now) {
        describe(path_.event, signal, now);
        if (path_hook_(&path_) == 0 || path_.entropy >= SPINDRIFT_CC_ENTROPIES) [[unlikely]] {
            replace_paths(now);
        }
    }

    // Packets that leave together share the path policy's choice, as long as they are a short burst for the path.
    void begin_run(std::uint32_t size, Time now) {
        run_start_ = now;
        run_left_ = run_bytes_ - std::min(size, run_bytes_);
    }
    void size_runs();
    void adapt(Signal& signal, Time now);

    void tell_controller(const Signal& signal, Time now);
    void read_controls(Time now);
    void replace_controller(Time now);
    void replace_paths(Time now);
    void watch_hold(Time now);

    std::uint64_t in_flight_ = 0;
    std::uint64_t window_ = 0;
    std::uint64_t sent_ = 0;
    std::uint32_t deferred_bytes_ = 0;
    std::uint32_t run_left_ = 0;
    std::uint32_t run_bytes_ = 0;  // zero while it sends no runs
    std::uint8_t run_packets_ = 1;
    bool adapts_ = false;  // it learns its link, or sends runs
    bool held_ = false;
    std::uint8_t releases_ = 0;  // packets let through a hold since the controller last allowed one itself
    std::uint64_t (*path_hook_)(spindrift_cc_path*) = nullptr;
    Pacer pacer_;
    RoundTrip round_trip_;
    Time run_start_{};
    Time timer_ = kNever;
    Time release_at_ = kNever;
    Time held_since_{};
    std::uint64_t credit_ = 0;
    std::uint64_t credit_base_ = 0;  // the peer's count runs on when a new controller starts from zero
    CongestionHost& host_;
    ProgramPtr controller_;
    ProgramPtr paths_;
    spindrift_cc_sender sender_{};
    spindrift_cc_path path_{};
    LinkEstimate estimate_{host_.learnt};
};

}  // namespace spindrift::cc
