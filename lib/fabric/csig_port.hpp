#pragma once

#include "wire/transit.hpp"

namespace spindrift::fabric {

// What one port of a switch writes into CSIG tags. It must be told of every frame that leaves, to know its rate.
class CsigPort {
public:
    static constexpr Duration kRateInterval{102'400};

    // Numbers start at 1. One that a tag has no room for wraps, and never to zero.
    CsigPort(const wire::CsigScale& scale, std::uint32_t switch_number) : scale_{scale}, number_{switch_number} {}

    // `at` is the time since the switch started.
    void count(std::uint32_t bytes, Duration at) {
        if (const std::int64_t interval = at / kRateInterval; interval != interval_) {
            bytes_before_ = interval == interval_ + 1 ? bytes_ : 0;
            bytes_ = 0;
            interval_ = interval;
        }
        bytes_ += bytes;
    }

    // At the moment that the frame has left. `bytes_behind` are in its queue, and `gbps` is the port's speed.
    void update(MutableBytes frame, Duration waited, std::uint64_t bytes_behind, double gbps) const {
        wire::IpView view{};
        if (wire::parse_forwarding(frame, view) != wire::Reject::none || view.csig_size == 0) return;
        const wire::CsigTag tag = wire::read_csig(wire::csig_tag_at(view));
        const std::uint64_t value = value_of(tag.signal, waited, bytes_behind, gbps / 8);
        wire::update_csig(frame.data(), view, scale_.bucket_of(tag.form, tag.signal, value),
                          static_cast<std::uint16_t>((number_ - 1) % wire::last_locator(tag.form) + 1));
    }

private:
    std::uint64_t value_of(wire::CsigSignal signal, Duration waited, std::uint64_t bytes_behind,
                           double bytes_per_ns) const {
        const double used = static_cast<double>(bytes_before_) / static_cast<double>(kRateInterval.count());
        const double unused = std::max(0.0, bytes_per_ns - used);
        switch (signal) {
            case wire::CsigSignal::bandwidth: return static_cast<std::uint64_t>(unused * 1e9);
            case wire::CsigSignal::bandwidth_share: return static_cast<std::uint64_t>(unused / bytes_per_ns * 100);
            case wire::CsigSignal::delay: return static_cast<std::uint64_t>(std::max<std::int64_t>(0, waited.count()));
            case wire::CsigSignal::queue:
                return static_cast<std::uint64_t>(static_cast<double>(bytes_behind) / bytes_per_ns);
        }
        return 0;
    }

    wire::CsigScale scale_;
    std::uint32_t number_;
    std::int64_t interval_ = 0;
    std::uint64_t bytes_ = 0;         // in this interval
    std::uint64_t bytes_before_ = 0;  // in the one before it, which the rate is taken from
};

}  // namespace spindrift::fabric
