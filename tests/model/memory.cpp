#include "tests/model/memory.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "base/random.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(at, size)
#define ASAN_UNPOISON_MEMORY_REGION(at, size)
#endif

namespace spindrift::model {
namespace {

constexpr std::uint32_t kStarts = 4093;
constexpr std::size_t kGap = 8;

alignas(8) std::array<std::byte, 96 << 20> space;

std::vector<std::byte> noise(std::uint32_t least, std::uint32_t most) {
    std::vector<std::byte> bytes(kStarts + kRegionSize);
    Random random{least};
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(least + random.below(most - least + 1));
    return bytes;
}

}  // namespace

Bytes background(std::uint32_t exposure) {
    static const std::vector<std::byte> bytes = noise(1, 127);
    return Bytes{bytes}.subspan(exposure % kStarts, kRegionSize);
}

Bytes payload(std::uint32_t op, std::size_t length) {
    static const std::vector<std::byte> bytes = noise(128, 255);
    return Bytes{bytes}.subspan(op * 257 % kStarts, length);
}

bool same(Bytes one, Bytes other) {
    return one.size() == other.size() && (one.empty() || std::memcmp(one.data(), other.data(), one.size()) == 0);
}

bool is_blank(Bytes bytes) {
    return bytes.empty() || (bytes[0] == std::byte{0} && same(bytes.first(bytes.size() - 1), bytes.subspan(1)));
}

void copy(Bytes from, MutableBytes to) {
    if (!from.empty()) std::memcpy(to.data(), from.data(), from.size());
}

Arena::~Arena() {
    ASAN_UNPOISON_MEMORY_REGION(space.data(), used_);
    std::memset(space.data(), 0, used_);
}

MutableBytes Arena::lend(std::size_t size, std::uint32_t borrower) {
    const std::size_t with_gap = (size + 2 * kGap - 1) / kGap * kGap;
    if (with_gap > space.size() - used_) throw std::runtime_error{"the arena is used up"};
    const MutableBytes bytes{space.data() + used_, size};
    ASAN_POISON_MEMORY_REGION(bytes.data() + size, with_gap - size);
    loans_.emplace_back(used_ += with_gap, borrower);
    return bytes;
}

void Arena::take_back(MutableBytes bytes) {
    if (bytes.empty()) return;
    std::memset(bytes.data(), 0, bytes.size());
    ASAN_POISON_MEMORY_REGION(bytes.data(), bytes.size());
}

std::optional<std::uint32_t> Arena::find_late_write() const {
    ASAN_UNPOISON_MEMORY_REGION(space.data(), used_);
    if (is_blank({space.data(), used_})) return std::nullopt;
    const std::size_t at = std::ranges::find_if(space, [](std::byte byte) { return byte != std::byte{0}; }) - &space[0];
    return std::ranges::find_if(loans_, [&](const auto& loan) { return at < loan.first; })->second;
}

}  // namespace spindrift::model
