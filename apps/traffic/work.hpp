#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace spindrift::apps {

enum class Operation : std::uint8_t { write, read, fetch_add, cswap, send, raw };
inline constexpr std::array<std::string_view, 6> kOperationNames{"write", "read", "fetch-add", "cswap", "send", "raw"};

// What a client asks of a server.
struct Work {
    static constexpr std::uint64_t kMaxSize = 0xffff'ffff;
    static constexpr std::uint32_t kMaxDepth = 16384;
    static constexpr std::uint64_t kMaxMemory = 8ULL << 30;  // for either side
    static constexpr std::uint64_t kCycleBytes = 1 << 20;

    Operation operation = Operation::write;
    std::uint64_t size = 8;
    std::uint32_t depth = 1;
    bool verify = false;

    std::string_view name() const { return kOperationNames[static_cast<std::size_t>(operation)]; }
    bool is_atomic() const { return operation == Operation::fetch_add || operation == Operation::cswap; }

    // The buffer that unverified operations cycle through.
    std::uint64_t cycle_bytes() const { return std::max(size, kCycleBytes); }
    // Verified operations in flight each have a place of their own.
    std::uint64_t slot_bytes() const { return size * depth; }
};

// Walks through a buffer in steps of one operation.
class Cycle {
public:
    explicit Cycle(const Work& work, std::uint64_t steps = 0)
        : step_{work.size},
          last_{work.cycle_bytes() - work.size},
          offset_{step_ == 0 ? 0 : steps % (last_ / step_ + 1) * step_} {}

    std::uint64_t offset() const { return offset_; }
    void advance() { offset_ = offset_ + step_ > last_ ? 0 : offset_ + step_; }

private:
    std::uint64_t step_;
    std::uint64_t last_;
    std::uint64_t offset_;
};

}  // namespace spindrift::apps
