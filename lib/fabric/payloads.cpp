#include "fabric/payloads.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/random.hpp"

namespace spindrift::fabric {
namespace {

// A prime number of the largest pages, so that no power of two is a multiple of it.
constexpr std::uint64_t kPeriod = std::uint64_t{31} * 65536;
constexpr std::uint64_t kWord = sizeof(std::uint64_t);
// Each word has its own offset in its low bits, and noise above them.
constexpr std::uint64_t kOffsetMask = (1 << 24) - 1;

}  // namespace

Payloads::Payloads(std::uint64_t largest_flow) : size_{largest_flow + kOffsets * kLine} {
    const auto require = [](bool holds) {
        if (!holds) throw InputError{"the system refused the memory for payloads: {}", error_text()};
    };
    const Descriptor pages{memfd_create("payloads", MFD_CLOEXEC)};
    require(pages.get() >= 0 && ftruncate(pages.get(), kPeriod) == 0);
    void* const start = mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(start != MAP_FAILED);
    pattern_ = {static_cast<std::byte*>(start), [size = size_](std::byte* memory) { munmap(memory, size); }};
    for (std::uint64_t offset = 0; offset < size_; offset += kPeriod) {
        require(mmap(pattern_.get() + offset, std::min(kPeriod, size_ - offset), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED | (offset == 0 ? MAP_POPULATE : 0), pages.get(), 0) != MAP_FAILED);
    }
    for (std::uint64_t offset = 0; offset < std::min(kPeriod, size_); offset += kWord)
        store_be(pattern_.get() + offset, (mix_bits(offset + 1) & ~kOffsetMask) | offset);
}

std::optional<std::uint32_t> Payloads::find(Bytes bytes) const {
    if (bytes.size() < kWord) return std::nullopt;
    const auto offset = static_cast<std::uint32_t>(load_be<std::uint64_t>(bytes.data()) & kOffsetMask);
    if (offset + bytes.size() > size_ || std::memcmp(bytes.data(), pattern_.get() + offset, bytes.size()) != 0)
        return std::nullopt;
    return offset;
}

}  // namespace spindrift::fabric
