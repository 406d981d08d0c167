#pragma once

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstdint>
#include <utility>

#include "base/bytes.hpp"
#include "base/prefetch.hpp"

// A queue of packets from one writer to one reader, in memory that both map. An extension, not part of UET.
//
// The memory starts as zeros. It holds the reader's offset, the reader's sleep flag, and then the records. A record
// starts with an aligned word in host order: the packet's number in the high half, and its length in the low.
// The reader polls that word, and the writer clears the next one before it publishes. No record is split: the last of
// a lap runs on into spare room at the end.
//
// Neither end trusts the memory. Every address comes from a private offset and a checked length.
namespace spindrift::wire {

inline constexpr std::size_t kMaxRingPacket = 10 * 1024 - 8;  // room for a jumbo frame
inline constexpr std::size_t kMinRingSize = 32 * 1024;

// What the two ends have in common.
class RingEnd {
protected:
    using Word = std::atomic_ref<std::uint64_t>;
    static_assert(Word::is_always_lock_free);
    static constexpr std::size_t kHeaderSize = 8;
    // Two lines apart, since CPUs fetch lines in pairs.
    static constexpr std::size_t kSleepFlagAt = 2 * kCacheLine;
    static constexpr std::size_t kRecordsAt = 4 * kCacheLine;

    RingEnd() = default;
    explicit RingEnd(MutableBytes memory)
        : records_{memory.data() + kRecordsAt}, lap_{memory.size() - kRecordsAt - record_size(kMaxRingPacket)} {
        assert(memory.size() >= kMinRingSize && reinterpret_cast<std::uintptr_t>(memory.data()) % kHeaderSize == 0);
    }

    // Not padded to a cache line, so that the next header mostly shares the packet's last line and costs no miss.
    static constexpr std::size_t record_size(std::size_t length) {
        return kHeaderSize + (length + kHeaderSize - 1) / kHeaderSize * kHeaderSize;
    }
    std::size_t offset_after(std::size_t length) const {
        const std::size_t end = at_ + record_size(length);
        return end < lap_ ? end : 0;
    }

    static Word word(std::byte* at) { return Word{*reinterpret_cast<std::uint64_t*>(at)}; }
    Word header(std::size_t offset) const { return word(records_ + offset); }
    Word read_offset() const { return word(records_ - kRecordsAt); }
    // Both ends exchange it, so whichever comes second sees what the first did before.
    Word sleep_flag() const { return word(records_ - kRecordsAt + kSleepFlagAt); }

    std::byte* records_ = nullptr;
    std::size_t lap_ = 0;  // every record starts below this offset
    std::size_t at_ = 0;
    std::uint32_t number_ = 0;
};

class RingWriter : RingEnd {
public:
    RingWriter() = default;
    explicit RingWriter(MutableBytes memory) : RingEnd{memory} {}

    // Room for one packet, or null if the ring is full or the size is above kMaxRingPacket.
    std::byte* reserve(std::size_t max_size) {
        if (max_size > kMaxRingPacket) [[unlikely]]
            return nullptr;
        if (!fits(max_size)) [[unlikely]] {
            read_seen_ = read_offset().load(std::memory_order_acquire);
            if (!fits(max_size)) return nullptr;
        }
        return records_ + at_ + kHeaderSize;
    }

    // How many packets of that size could be reserved in a row. It never asks the reader more than once.
    std::size_t room_for(std::size_t size) {
        const auto count = [&] {
            return std::min(read_seen_ > at_ ? read_seen_ - at_ : lap_ - at_ + read_seen_, lap_) /
                   (record_size(size) + kHeaderSize);
        };
        if (count() < kFewPackets) read_seen_ = read_offset().load(std::memory_order_acquire);
        return count();
    }
    std::byte* next() const { return records_ + at_ + kHeaderSize; }  // for a packet that room_for() has counted

    // Publishes the first bytes of what was reserved. A length of zero publishes nothing.
    void commit(std::size_t length) {
        if (length == 0) [[unlikely]]
            return;
        const std::size_t after = offset_after(length);
        header(after).store(0, std::memory_order_relaxed);
        header(at_).store(std::uint64_t{number_++} << 32 | length, std::memory_order_release);
        at_ = after;
        has_news_ = true;
    }

    // Ask after the last commit of a burst. It is true once for each sleep, and the caller must then wake the reader.
    bool reader_needs_waking() {
        return std::exchange(has_news_, false) && sleep_flag().exchange(0, std::memory_order_acq_rel) != 0;
    }

private:
    static constexpr std::size_t kFewPackets = 8;

    // The next header's place must be free too, so equal offsets always mean an empty ring.
    bool fits(std::size_t length) const {
        const std::size_t end = at_ + record_size(length);
        return read_seen_ > at_ ? end < read_seen_ : end < lap_ || read_seen_ != 0;
    }

    std::uint64_t read_seen_ = 0;
    bool has_news_ = false;
};

class RingReader : RingEnd {
public:
    RingReader() = default;
    explicit RingReader(MutableBytes memory) : RingEnd{memory} {}

    // The next packet, or no bytes. A faulty writer can change them at any time: copy a header before checking it.
    Bytes next() {
        const std::uint64_t seen = header(at_).load(std::memory_order_acquire);
        if (seen == 0) return {};
        const std::size_t length = static_cast<std::uint32_t>(seen);
        if (broken_ || seen >> 32 != number_ || length == 0 || length > kMaxRingPacket) [[unlikely]] {
            broken_ = true;
            return {};
        }
        const Bytes packet{records_ + at_ + kHeaderSize, length};
        at_ = offset_after(length);
        ++number_;
        return packet;
    }

    // Gives the writer the room of every packet taken so far.
    void release() { read_offset().store(at_, std::memory_order_release); }

    bool empty() const { return broken_ || header(at_).load(std::memory_order_acquire) == 0; }
    // Whether next() has met something that no RingWriter writes. It gives no packet after that.
    bool broken() const { return broken_; }

    // If true, the ring is empty, and the writer of the next packet will be told to wake the reader.
    bool prepare_to_sleep() {
        sleep_flag().exchange(1, std::memory_order_acq_rel);
        return empty();
    }
    void awake() { sleep_flag().store(0, std::memory_order_relaxed); }

private:
    bool broken_ = false;
};

}  // namespace spindrift::wire
