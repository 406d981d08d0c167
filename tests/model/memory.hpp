#pragma once

#include <optional>
#include <vector>

#include "base/bytes.hpp"

// Every byte tells where it came from: unused memory is zero, a region starts as 1 to 127, and payloads are 128 to 255.
namespace spindrift::model {

inline constexpr std::uint32_t kRegionSize = 32 << 10;
inline constexpr std::uint32_t kLongest = 20 << 10;  // of an operation

Bytes background(std::uint32_t exposure);
Bytes payload(std::uint32_t op, std::size_t length);

bool same(Bytes one, Bytes other);
bool is_blank(Bytes bytes);
void copy(Bytes from, MutableBytes to);

// Lends each byte once in a run. What comes back is zeroed and hidden from ASan, so a late read gives wrong bytes, and
// a late write leaves a trace.
class Arena {
public:
    Arena() = default;
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena();

    MutableBytes lend(std::size_t size, std::uint32_t borrower);
    static void take_back(MutableBytes bytes);
    // Once all is back: the first borrower whose memory has changed since.
    std::optional<std::uint32_t> find_late_write() const;

private:
    std::size_t used_ = 0;
    std::vector<std::pair<std::size_t, std::uint32_t>> loans_;  // where each ends, and its borrower
};

}  // namespace spindrift::model
