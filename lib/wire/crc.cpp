#include "wire/crc.hpp"

#include <isa-l/crc.h>

#include <array>

namespace spindrift::wire {
namespace {

std::uint32_t isal_add(std::uint32_t state, const std::byte* data, std::size_t size) {
    // ISA-L only reads the buffer, but does not say so in its signature.
    return crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<std::byte*>(data)), static_cast<int>(size), state);
}

std::uint32_t isal_copy(std::uint32_t state, std::byte* to, const std::byte* from, std::size_t size) {
    Crc32c::copy_bytes(to, {from, size});
    return isal_add(state, to, size);
}

constexpr std::size_t kInlineBelow = 192;

constexpr std::array kKernels{
    CrcKernel{"ISA-L", isal_add, isal_copy, 0},
    CrcKernel{"ISA-L and SSE4.2", isal_add, isal_copy, kInlineBelow},
};

}  // namespace

std::span<const CrcKernel> crc_kernels() {
    std::size_t usable = 1;
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("sse4.2")) usable = 2;
#endif
    return std::span{kKernels}.first(usable);
}

constinit CrcKernel Crc32c::kernel_ = kKernels.front();
const bool Crc32c::kernel_chosen_ = (kernel_ = crc_kernels().back(), true);

}  // namespace spindrift::wire
