#pragma once

#include <memory>
#include <optional>

#include "base/bytes.hpp"

namespace spindrift::fabric {

// What flows carry. All send from one pattern, each from its own offset, so a byte that lands in the wrong flow or at
// the wrong place is found out. The pattern repeats by mapping the same pages again, so a long one costs no memory.
class Payloads {
public:
    explicit Payloads(std::uint64_t largest_flow);  // throws InputError

    MutableBytes source(std::uint32_t flow, std::uint64_t bytes) const { return at(flow % kOffsets * kLine, bytes); }
    MutableBytes at(std::uint64_t offset, std::uint64_t bytes) const { return {pattern_.get() + offset, bytes}; }
    // The offset of these very bytes in the pattern, if they are there and start at a word.
    std::optional<std::uint32_t> find(Bytes bytes) const;

private:
    static constexpr std::size_t kLine = 64;
    static constexpr std::size_t kOffsets = 1021;

    std::uint64_t size_;
    std::shared_ptr<std::byte> pattern_;
};

}  // namespace spindrift::fabric
