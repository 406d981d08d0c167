#pragma once

#include <algorithm>

#include "port/port.hpp"

// What layers share for copying and dropping frames.
namespace spindrift::port {

inline Bytes frame_in(const TxSlot& slot) { return {slot.data, slot.length}; }

// A frame on its way out, outside a port's buffers.
struct OutgoingFrame {
    Bytes bytes;
    Destination to{};
    std::uint16_t entropy = 0;
};

// A burst of buffers, for a layer that lends its own and copies the frames on.
class ScratchSlots {
public:
    explicit ScratchSlots(std::uint32_t frame_bytes) : frames_(kBurst * frame_bytes) {
        for (std::size_t i = 0; i < kBurst; ++i) slots_[i].data = &frames_[i * frame_bytes];
    }

    std::span<TxSlot> first(std::size_t count) { return {slots_.data(), count}; }

private:
    std::vector<std::byte> frames_;
    std::array<TxSlot, kBurst> slots_{};
};

// Copies frames into the buffers that a port lends, and sends them as runs.
class BurstWriter {
public:
    bool borrow(Port& port) { return !(free_ = port.lend()).empty(); }  // if so, transmit() is due
    std::size_t room() const { return free_.size(); }

    void add(const OutgoingFrame& frame) {
        std::memcpy(free_[0].data, frame.bytes.data(), frame.bytes.size());
        free_[0] = {free_[0].data, static_cast<std::uint32_t>(frame.bytes.size()), 0, frame.entropy};
        if (count_ == 0 || last().to.address != frame.to.address || last().to.endpoint != frame.to.endpoint)
            runs_[count_++] = {frame.to, free_.first(0)};
        last().frames = {last().frames.data(), last().frames.size() + 1};
        free_ = free_.subspan(1);
    }

    void transmit(Port& port, Time now) { port.transmit(std::span{runs_}.first(std::exchange(count_, 0)), now); }

private:
    TxRun& last() { return runs_[count_ - 1]; }

    std::span<TxSlot> free_;
    std::size_t count_ = 0;
    std::array<TxRun, kLongestBurst> runs_{};
};

// Leaves frames out of a received burst, without copying any.
class BurstFilter {
public:
    // Releases the port if no frame is left, since the caller of receive() then will not.
    template <typename Keep>
    std::span<const RxPacket> apply(Port& port, std::span<const RxPacket> burst, Keep keep) {
        const auto end = std::ranges::copy_if(burst, kept_.begin(), keep).out;
        if (end == kept_.begin() && !burst.empty()) port.release();
        return {kept_.begin(), end};
    }

private:
    std::array<RxPacket, kLongestBurst> kept_{};
};

}  // namespace spindrift::port
