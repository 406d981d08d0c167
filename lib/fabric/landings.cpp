#include "fabric/landings.hpp"

#include <algorithm>

#include "memory/access.hpp"

namespace spindrift::fabric {
namespace {

// A landing's address has this bit, and its index above the 32 bits of an offset.
constexpr std::uintptr_t kLanding = std::uintptr_t{1} << 62;

thread_local Landings* of_this_thread = nullptr;

}  // namespace

Landings::Landings(const Payloads& payloads, std::size_t count) : payloads_{payloads}, landings_(count) {
    of_this_thread = this;
    memory::diverted_copy_in = copy_in;
}

Landings::~Landings() { of_this_thread = nullptr; }

MutableBytes Landings::open(std::uint32_t index, std::uint64_t bytes) {
    landings_[index] = {.size = bytes, .flows = {index}};
    return {reinterpret_cast<std::byte*>(kLanding | std::uintptr_t{index} << 32), bytes};
}

MutableBytes Landings::open_for_any(std::uint32_t index, std::uint64_t bytes, const std::vector<std::uint32_t>& flows) {
    const MutableBytes memory = open(index, bytes);
    landings_[index].possible = &flows;
    return memory;
}

bool Landings::holds(std::uint32_t index, std::uint32_t flow, std::uint64_t bytes) const {
    const Landing& landing = landings_[index];
    return landing.filled == bytes && landing.ahead.empty() &&
           std::ranges::count(landing.possible != nullptr ? *landing.possible : landing.flows, flow) != 0;
}

std::optional<std::uint32_t> Landings::take_filled() {
    if (filled_.empty()) return std::nullopt;
    const std::uint32_t index = filled_.back();
    filled_.pop_back();
    return index;
}

void Landings::copy_in(std::byte* to, Bytes from) {
    const auto address = reinterpret_cast<std::uintptr_t>(to);
    if (from.empty()) return;
    if ((address & kLanding) != 0) {
        return of_this_thread->check(static_cast<std::uint32_t>((address ^ kLanding) >> 32), address & 0xffff'ffff,
                                     from);
    }
    order_stores();
    copy_bytes(to, from);
}

void Landings::check(std::uint32_t index, std::uint64_t offset, Bytes bytes) {
    Landing& landing = landings_.at(index);
    if (landing.possible != nullptr) landing.flows = *std::exchange(landing.possible, nullptr);
    const std::uint64_t end = offset + bytes.size();
    std::erase_if(landing.flows, [&](std::uint32_t flow) {
        return end > landing.size || std::memcmp(bytes.data(), &payloads_.source(flow, end)[offset], bytes.size()) != 0;
    });

    const bool was_full = landing.filled >= landing.size;
    landing.ahead.emplace_back(offset, end);
    std::ranges::push_heap(landing.ahead, std::greater{});
    for (; !landing.ahead.empty() && landing.ahead.front().first <= landing.filled; landing.ahead.pop_back()) {
        landing.filled = std::max(landing.filled, landing.ahead.front().second);
        std::ranges::pop_heap(landing.ahead, std::greater{});
    }
    if (!was_full && landing.filled >= landing.size) filled_.push_back(index);
}

}  // namespace spindrift::fabric
