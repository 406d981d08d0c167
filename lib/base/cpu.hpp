#pragma once

#include <cstddef>
#include <cstdint>

// The instructions that C++ has no words for, on x86-64 and on arm64.
namespace spindrift {

#if defined(__x86_64__)

inline std::uint64_t read_ticks() { return __builtin_ia32_rdtsc(); }
inline void relax_cpu() { __builtin_ia32_pause(); }
// The builtin needs a build flag. CPUs without the instruction ignore it.
[[gnu::always_inline]] inline void claim_line(const std::byte& line) { asm volatile("prefetchw %0" : : "m"(line)); }
// Other cores see this one's stores in order anyway, and its loads are in order too.
inline void order_stores() {}
inline void order_loads() {}

#else

inline std::uint64_t read_ticks() {
    std::uint64_t ticks;
    asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
inline void relax_cpu() { asm volatile("isb"); }  // `yield` does nothing on a core with one thread
[[gnu::always_inline]] inline void claim_line(const std::byte& line) { __builtin_prefetch(&line, 1); }
inline void order_stores() { asm volatile("dmb ishst" : : : "memory"); }
inline void order_loads() { asm volatile("dmb ishld" : : : "memory"); }

#endif

}  // namespace spindrift
