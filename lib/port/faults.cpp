#include "port/faults.hpp"

#include "port/frames.hpp"
#include "wire/transit.hpp"

namespace spindrift::port {
namespace {

using namespace std::chrono_literals;

// A reordered frame waits until up to this many later ones have passed, or for this long if none come.
constexpr std::uint32_t kMostOvertakers = 8;
constexpr Duration kLongestDelay = 20us;

// One direction of the link. It takes a burst whenever it has no frame ready, and works on copies.
class FaultyWire {
public:
    FaultyWire(const Faults& faults, std::uint64_t seed, std::uint32_t frame_bytes, PortCounters& counters)
        : faults_{faults},
          random_{seed},
          frame_bytes_{frame_bytes},
          storage_(kBuffers * frame_bytes),
          counters_{counters} {
        for (std::size_t i = 0; i < kBuffers; ++i) free_.push_back(&storage_[i * frame_bytes]);
        ready_.reserve(kBuffers);
        delayed_.reserve(kBuffers);
    }

    struct Carried : OutgoingFrame {
        Time arrived;
    };

    bool loses_next() { return strikes(faults_.loss, counters_.link_lost); }

    void push(const Carried& frame, Time now) {
        if (frame.bytes.empty() || frame.bytes.size() > frame_bytes_) {
            ++counters_.drop_oversize;
        } else if (!loses_next()) {
            if (strikes(faults_.duplicate, counters_.link_duplicated)) carry(frame, now);
            carry(frame, now);
        }
    }

    std::span<const Carried> ready(Time now) {
        end_delays(now);
        return {ready_.data(), std::min(ready_.size(), kBurst)};
    }

    void pop(std::size_t count) {
        for (const Carried& frame : std::span{ready_}.first(count))
            free_.push_back(const_cast<std::byte*>(frame.bytes.data()));
        ready_.erase(ready_.begin(), ready_.begin() + static_cast<std::ptrdiff_t>(count));
    }

    void set_faults(const Faults& faults) { faults_ = faults; }
    bool has_ready() const { return !ready_.empty(); }
    bool empty() const { return free_.size() == kBuffers; }

private:
    static constexpr std::size_t kBuffers = 2 * kLongestBurst + kMostOvertakers + 1;

    struct Delayed {
        Carried frame;
        std::uint64_t until_carried;
        Time until;
    };

    bool strikes(double chance, std::uint64_t& counter) {
        const bool struck = random_.chance(chance);
        counter += struck ? 1 : 0;
        return struck;
    }

    void carry(Carried frame, Time now) {
        const MutableBytes copy{free_.back(), frame.bytes.size()};
        free_.pop_back();
        std::ranges::copy(std::exchange(frame.bytes, copy), copy.begin());
        if (wire::IpView ip{}; random_.chance(faults_.mark) && wire::parse_forwarding(copy, ip) == wire::Reject::none) {
            counters_.link_marked += wire::mark_congested(copy.data(), ip) ? 1 : 0;
        }
        if (strikes(faults_.corrupt, counters_.link_corrupted)) {
            const std::uint32_t bit = random_.below(static_cast<std::uint32_t>(copy.size() * 8));
            copy[bit / 8] ^= std::byte{1} << bit % 8;
        }
        ++carried_;
        if (strikes(faults_.reorder, counters_.link_reordered)) {
            delayed_.push_back({frame, carried_ + 1 + random_.below(kMostOvertakers), now + kLongestDelay});
        } else {
            ready_.push_back(frame);
        }
        end_delays(now);
    }

    void end_delays(Time now) {
        std::erase_if(delayed_, [&](const Delayed& delayed) {
            const bool over = carried_ >= delayed.until_carried || now >= delayed.until;
            if (over) ready_.push_back({OutgoingFrame{delayed.frame}, std::min(now, delayed.until)});
            return over;
        });
    }

    Faults faults_;
    Random random_;
    std::uint32_t frame_bytes_;
    std::uint64_t carried_ = 0;
    std::vector<std::byte> storage_;
    std::vector<std::byte*> free_;
    std::vector<Carried> ready_;
    std::vector<Delayed> delayed_;
    PortCounters& counters_;
};

class FaultyPort final : public PortLayer {
public:
    FaultyPort(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes)
        : PortLayer{std::move(lower)},
          only_loses_{!faults.adjustable && faults.duplicate + faults.reorder + faults.corrupt + faults.mark == 0},
          in_{faults, faults.seed, frame_bytes, counters_},
          out_{faults, ~faults.seed, frame_bytes, counters_},
          scratch_{frame_bytes} {}

    std::span<const RxPacket> receive(Time now) override {
        if (only_loses_)
            return filter_.apply(lower(), lower().receive(now), [&](const RxPacket&) { return !in_.loses_next(); });
        flush(now);
        if (!in_.has_ready()) {
            const auto burst = lower().receive(now);
            for (const RxPacket& packet : burst) in_.push({{packet.frame}, packet.arrived}, now);
            if (!burst.empty()) lower().release();
        }
        received_ = 0;
        for (const auto& frame : in_.ready(now)) packets_[received_++] = {frame.bytes, frame.arrived};
        return {packets_.data(), received_};
    }

    void release() override { only_loses_ ? lower().release() : in_.pop(std::exchange(received_, 0)); }

    std::span<TxSlot> lend() override {
        return only_loses_ ? lower().lend() : scratch_.first(out_.has_ready() ? 0 : kBurst);
    }

    void transmit(std::span<const TxRun> runs, Time now) override {
        for_each_frame(runs, [&](TxSlot& slot, const Destination& to) {
            if (!only_loses_) return out_.push({{frame_in(slot), to, slot.entropy}, now}, now);
            if (out_.loses_next()) slot.length = 0;
        });
        only_loses_ ? lower().transmit(runs, now) : flush(now);
    }

    bool drained() const override { return out_.empty() && lower().drained(); }

    void add_counters(PortCounters& totals) const override {
        lower().add_counters(totals);
        for (const auto& counter : kPortCounters) totals.*counter.field += counters_.*counter.field;
    }

    void set_faults(const Faults& faults) override {
        in_.set_faults(faults);
        out_.set_faults(faults);
    }

private:
    void flush(Time now) {
        for (auto frames = out_.ready(now); !frames.empty() && writer_.borrow(lower()); frames = out_.ready(now)) {
            const std::size_t count = std::min(frames.size(), writer_.room());
            for (const OutgoingFrame& frame : frames.first(count)) writer_.add(frame);
            writer_.transmit(lower(), now);
            out_.pop(count);
        }
    }

    const bool only_loses_;
    PortCounters counters_;
    FaultyWire in_;
    FaultyWire out_;
    ScratchSlots scratch_;
    BurstWriter writer_;
    BurstFilter filter_;
    std::array<RxPacket, kBurst> packets_{};
    std::size_t received_ = 0;
};

}  // namespace

std::unique_ptr<Port> with_faults(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes) {
    return std::make_unique<FaultyPort>(std::move(lower), faults, frame_bytes);
}

}  // namespace spindrift::port
