#pragma once

#include <mutex>

#include "base/spin_lock.hpp"
#include "base/spsc_ring.hpp"
#include "port/port.hpp"

namespace spindrift::port {

// Copies of frames, from any thread to the one endpoint that owns them. Frames are packed, so that it holds a whole
// congestion window of any size of packet.
class HandoffRing {
public:
    HandoffRing() {}  // NOLINT: leaves the ring's pages untouched, which "= default" would not under make_unique

    bool push(const RxPacket& packet) {
        const std::size_t needed = lines_for(packet.frame.size());
        const std::scoped_lock lock{writers_};
        std::span<Line> room = lines_.writable(2 * needed);
        if (room.size() < needed && !room.empty()) {  // a frame may not wrap round the end
            write(room, {.size = 0, .lines = static_cast<std::uint32_t>(room.size())});
            room = lines_.writable(needed);
        }
        if (room.size() < needed) return false;
        std::memcpy(bytes_of(room[0]) + sizeof(Header), packet.frame.data(), packet.frame.size());
        write(room,
              {packet.arrived, static_cast<std::uint32_t>(packet.frame.size()), static_cast<std::uint32_t>(needed)});
        return true;
    }

    // As a port's receive() and release().
    std::span<const RxPacket> receive() {
        const std::span<Line> waiting = lines_.readable();
        std::size_t count = 0;
        for (taken_ = 0; taken_ < waiting.size() && count < kBurst;) {
            Header header;
            std::memcpy(&header, bytes_of(waiting[taken_]), sizeof header);
            if (header.size != 0)
                burst_[count++] = {{bytes_of(waiting[taken_]) + sizeof header, header.size}, header.arrived};
            taken_ += header.lines;
        }
        if (count == 0) release();
        return {burst_.data(), count};
    }
    void release() { lines_.consume(std::exchange(taken_, 0)); }

private:
    using Line = std::array<std::byte, kCacheLine>;
    struct Header {
        Time arrived;
        std::uint32_t size;  // zero for padding
        std::uint32_t lines;
    };

    static std::size_t lines_for(std::size_t size) { return (sizeof(Header) + size + kCacheLine - 1) / kCacheLine; }
    static std::byte* bytes_of(Line& line) { return reinterpret_cast<std::byte*>(&line); }
    void write(std::span<Line> room, const Header& header) {
        std::memcpy(room.data(), &header, sizeof header);
        lines_.commit(header.lines);
    }

    SpinLock writers_;
    SpscRing<Line, (2 << 20) / kCacheLine> lines_;
    std::size_t taken_ = 0;
    std::array<RxPacket, kBurst> burst_;
};

}  // namespace spindrift::port
