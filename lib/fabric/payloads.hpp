#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/random.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// Throws InputError if the machine cannot spare it.
inline void require_memory(std::uint64_t bytes) {
    const auto installed = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    const std::uint64_t usable = installed / 4 * 3;
    if (bytes <= usable) return;
    throw InputError{
        "the buffers in use at once take {} MiB, and this machine can spare {}; make them smaller or fewer",
        bytes >> 20, usable >> 20};
}

// Zeroed memory on huge pages where the system has them: faulting in small ones would cost more than the whole model.
inline std::shared_ptr<std::byte> map_memory(std::size_t bytes) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        throw InputError{"the system refused {} MiB of memory; make the scenario smaller", bytes >> 20};
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
}

// Where one flow's bytes arrive. The memory goes back to the system once all its neighbours are gone too.
struct Landing {
    std::shared_ptr<std::byte> block;
    MutableBytes bytes;
};

// What flows carry. All send from one buffer, each from its own offset, so a byte that lands in the wrong flow or at
// the wrong place is found out. No byte is zero, so one that never lands is too.
class Payloads {
public:
    // Throws InputError if the machine lacks the memory.
    explicit Payloads(std::span<const Flow> flows) {
        bytes_held_ = std::ranges::max(flows, {}, &Flow::bytes).bytes + kOffsets * kLine;
        std::map<Picoseconds, std::uint64_t> starting_together;
        for (const Flow& flow : flows) require_memory(bytes_held_ + (starting_together[flow.start] += flow.bytes));

        source_ = map_memory(bytes_held_);
        Random random{0};
        for (std::size_t at = 0; at + sizeof(std::uint64_t) <= bytes_held_; at += sizeof(std::uint64_t)) {
            store_be(source_.get() + at, random.next() | 0x0101'0101'0101'0101);
        }
    }

    MutableBytes source(std::uint32_t flow, std::uint64_t bytes) const {
        return {source_.get() + flow % kOffsets * kLine, bytes};
    }

    bool matches(std::uint32_t flow, Bytes landed) const {
        return landed.empty() || std::memcmp(landed.data(), source(flow, landed.size()).data(), landed.size()) == 0;
    }

    Landing make_landing(std::uint64_t bytes) {
        require_memory(bytes_held_ += bytes);
        const std::size_t span = (bytes / kLine + 1) * kLine;
        if (span > unused_.size()) {
            const std::size_t size = std::max(span, kBlockBytes);
            block_ = map_memory(size);
            unused_ = {block_.get(), size};
        }
        return {block_, std::exchange(unused_, unused_.subspan(span)).first(bytes)};
    }

    void release(Landing& landing) { bytes_held_ -= std::exchange(landing, {}).bytes.size(); }

private:
    static constexpr std::size_t kLine = 64;
    static constexpr std::size_t kOffsets = 1021;
    static constexpr std::size_t kBlockBytes = 32 << 20;

    std::shared_ptr<std::byte> source_;
    std::shared_ptr<std::byte> block_;
    MutableBytes unused_;
    std::uint64_t bytes_held_ = 0;
};

}  // namespace spindrift::fabric
