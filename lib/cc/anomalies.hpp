#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"
#include "base/time.hpp"

namespace spindrift::cc {

// Something that an operator should look at. An attack can cause each of these, and so can a fault.
struct Anomaly {
    enum class Kind : std::uint8_t { refused_cnps, marks_without_delay, rtt_shift, minimum_window, key_mismatch };
    static constexpr std::size_t kKinds = 5;

    // Of the latest time that it was seen. What the figures mean depends on the kind: see evidence_of().
    struct Evidence {
        std::string_view cause;
        Duration observed{0};
        Duration usual{0};
    };

    Kind kind{};
    IpAddress peer;  // for refused frames, only the address that they claim
    std::uint64_t count = 0;
    Time last{};
    Evidence evidence;
};

std::string_view name_of(Anomaly::Kind kind);
std::string evidence_of(const Anomaly& anomaly);

// The latest anomalies, one for each kind and peer. A flood of one kind displaces no other.
class Anomalies {
public:
    void note(Anomaly::Kind kind, const IpAddress& peer, const Anomaly::Evidence& evidence, Time now);
    bool seen_after(Anomaly::Kind kind, const IpAddress& peer, Time since) const;
    std::vector<Anomaly> list() const;  // the latest first

private:
    static constexpr std::size_t kPeersPerKind = 8;

    std::array<std::array<Anomaly, kPeersPerKind>, Anomaly::kKinds> by_kind_{};
};

// Looks for anomalies in one CCC's congestion signals.
class FlowWatch {
public:
    // Gives whether the mark came without queueing delay.
    bool on_mark(Anomalies& log, const IpAddress& peer, Duration rtt, Duration least_rtt, Time now);

    bool wants_sample(Time now) const { return now >= next_sample_; }
    // The minimum window counts only with work that waits.
    void on_sample(Anomalies& log, const IpAddress& peer, Duration rtt, bool at_minimum_window, Time now);

private:
    Time next_sample_{};
    Time at_minimum_since_{};
    Duration usual_rtt_{0};
    std::uint32_t rtt_samples_ = 0;
    std::uint32_t samples_at_minimum_ = 0;
    std::uint32_t marks_without_delay_ = 0;
};

}  // namespace spindrift::cc
