#pragma once

#include <array>
#include <cstring>

#include "base/bytes.hpp"

namespace spindrift::tss {

// Bytes that every copy wipes when it dies. A key that outlives a call belongs in LockedBytes.
template <std::size_t Size>
class Secret {
public:
    Secret() = default;
    explicit Secret(std::span<const std::byte, Size> from) { std::memcpy(data(), from.data(), Size); }
    Secret(const Secret&) = default;
    Secret& operator=(const Secret&) = default;
    ~Secret() { explicit_bzero(data(), Size); }

    std::byte* data() { return bytes_.data(); }
    const std::byte* data() const { return bytes_.data(); }
    std::span<std::byte, Size> bytes() { return bytes_; }
    std::span<const std::byte, Size> bytes() const { return bytes_; }

    // Not in constant time: for keys that are both ours.
    friend bool operator==(const Secret&, const Secret&) = default;

private:
    std::array<std::byte, Size> bytes_{};
};

using Key = Secret<32>;
using IvMask = Secret<12>;

}  // namespace spindrift::tss
