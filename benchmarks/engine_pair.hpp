#pragma once

#include <algorithm>
#include <functional>

#include "engine/engine.hpp"

namespace spindrift::bench {

// The protocol's own cost: two engines back to back on one core, with no port and a clock that only counts.
class EnginePair {
public:
    static constexpr std::size_t kRegionBytes = 1 << 20;
    using Configure = std::function<void(engine::Config&)>;

    explicit EnginePair(const Configure& configure = {})
        : initiator{config_at(1, configure)}, target{config_at(2, configure)} {
        for (std::size_t index = 0; index < kBurst; ++index) slots_[index].data = memory_->frames[index].data();
    }

    spindrift_op operation(std::uint8_t verb, std::size_t size) {
        return operation(verb, size, target.config().address);
    }
    spindrift_op operation(std::uint8_t verb, std::size_t size, const IpAddress& peer) {
        return {.verb = verb,
                .peer = initiator.add_peer({peer}).value(),
                .buffer = memory_->local.data(),
                .length = size,
                .key = key_};
    }
    MutableBytes region() { return memory_->region; }

    // Posts `receives` at the target and `batch` at the initiator, and turns both engines until all have completed.
    // `in_transit` sees each burst and its receiver. False if an operation was refused or failed.
    template <typename InTransit>
    [[nodiscard]] bool run(std::span<const spindrift_op> batch, std::span<const spindrift_op> receives,
                           InTransit in_transit) {
        if (!receives.empty() && target.post(receives, now_).accepted != receives.size()) return false;
        if (initiator.post(batch, now_).accepted != batch.size()) return false;
        sound_ = true;
        for (std::size_t open = batch.size() + receives.size(); open > 0 && sound_;) {
            carry(initiator, target, in_transit);
            if (!receives.empty()) open -= reap(target);
            carry(target, initiator, in_transit);
            open -= reap(initiator);
        }
        return sound_;
    }
    [[nodiscard]] bool run(std::span<const spindrift_op> batch, std::span<const spindrift_op> receives = {}) {
        return run(batch, receives, [](auto, auto&) {});
    }

    engine::Engine initiator;
    engine::Engine target;

private:
    static constexpr std::size_t kBurst = 32;

    // Aligned, because the length of a copy's or a CRC's path depends on where it starts.
    struct alignas(4096) Memory {
        std::array<std::byte, kRegionBytes> local, region;
        std::array<std::array<std::byte, 4096 + 192>, kBurst> frames;
    };

    static engine::Config config_at(std::uint32_t host, const Configure& configure) {
        engine::Config config;
        config.address = IpAddress::v4(0xc612'0000 + host);
        config.seed = host;
        if (configure) configure(config);
        return config;
    }

    template <typename InTransit>
    void carry(engine::Engine& from, engine::Engine& to, InTransit& in_transit) {
        from.expire(now_);
        const std::size_t count = from.transmit(slots_, now_);
        in_transit(std::span{slots_}.first(count), to);
        now_ += Duration{100} * (count + 1);
        for (std::size_t index = 0; index < count; ++index)
            frames_[index] = {{slots_[index].data, slots_[index].length}, now_};
        to.receive({frames_.data(), count}, now_);
    }

    std::size_t reap(engine::Engine& engine) {
        const std::size_t count = engine.poll(completions_);
        for (std::size_t index = 0; index < count; ++index) sound_ &= completions_[index].status == SPINDRIFT_OK;
        return count;
    }

    Time now_ = time_at(1'000'000);
    std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
    std::uint64_t key_ = target.add_region(memory_->region, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE).value();
    std::array<engine::TxSlot, kBurst> slots_{};
    std::array<engine::RxPacket, kBurst> frames_{};
    std::array<spindrift_completion, 2 * kBurst> completions_{};
    bool sound_ = true;
};

}  // namespace spindrift::bench
