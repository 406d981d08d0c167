#include "wire/crc.hpp"

#include <isa-l/crc.h>
#include <sys/auxv.h>

#include "wire/crc_x86.hpp"

namespace spindrift::wire {
namespace {

std::uint32_t isal_add(std::uint32_t state, const std::byte* data, std::size_t size) {
    // ISA-L only reads the buffer, but does not say so in its signature.
    return crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<std::byte*>(data)), static_cast<int>(size), state);
}

std::uint32_t isal_copy(std::uint32_t state, std::byte* to, const std::byte* from, std::size_t size) {
    copy_bytes(to, {from, size});
    return isal_add(state, to, size);
}

constexpr CrcKernel kPortable{"ISA-L", isal_add, isal_copy, 0};

}  // namespace

std::vector<CrcKernel> crc_kernels() {
    constexpr CrcKernel kWithInstruction{"ISA-L and the CRC instruction", isal_add, isal_copy, 192};
    std::vector kernels{kPortable};
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("sse4.2")) kernels.push_back(kWithInstruction);
    add_vector_kernels(kernels);
#else
    if ((getauxval(AT_HWCAP) & HWCAP_CRC32) != 0) kernels.push_back(kWithInstruction);
#endif
    return kernels;
}

constinit CrcKernel Crc32c::kernel_ = kPortable;
const bool Crc32c::kernel_chosen_ = (kernel_ = crc_kernels().back(), true);

}  // namespace spindrift::wire
