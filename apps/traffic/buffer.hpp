#pragma once

#include <memory>

#include "base/bytes.hpp"

namespace spindrift::apps {

// Zeroed memory that starts on a page and is already resident, so that no page fault lands in a measurement.
class Buffer {
public:
    explicit Buffer(std::size_t size = 0);

    std::byte* data() const { return memory_.get(); }
    std::size_t size() const { return size_; }
    MutableBytes bytes() const { return {data(), size_}; }

private:
    struct Free {
        void operator()(std::byte* memory) const;
    };

    std::unique_ptr<std::byte, Free> memory_;
    std::size_t size_;
};

// The payloads of verified operations: windows of one size onto a fixed pseudo-random text, which both ends can make.
// A window starts with its own number, so a receiver can tell which one a message should equal.
class Pattern {
public:
    static constexpr std::uint32_t kWindows = 8191;

    static std::size_t text_bytes(std::size_t window_size) { return (window_size / kStep + kWindows) * kStep; }
    static std::size_t offset_of(std::uint32_t window) { return window * kStep; }
    // Exact for two bytes or more; a shorter payload gives a window that starts as it does.
    static std::uint32_t window_of(Bytes payload);

    explicit Pattern(std::size_t window_size);

    MutableBytes text() const { return text_.bytes(); }
    MutableBytes window(std::uint32_t number) const { return text().subspan(offset_of(number), window_size_); }
    bool matches(std::uint32_t number, Bytes payload) const;

private:
    static constexpr std::size_t kStep = sizeof(std::uint64_t);

    Buffer text_;
    std::size_t window_size_;
};

}  // namespace spindrift::apps
