#include "base/clock.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <thread>

namespace spindrift {
namespace {

Time monotonic() { return Time{std::chrono::steady_clock::now().time_since_epoch()}; }

struct Reading {
    std::uint64_t ticks;
    Time time;
};

// The tightest of several, since the thread may lose its core between the two clocks.
Reading read_both() {
    Reading best{};
    std::uint64_t tightest = UINT64_MAX;
    for (int attempt = 0; attempt < 32; ++attempt) {
        const std::uint64_t before = read_ticks();
        const Time time = monotonic();
        const std::uint64_t spread = read_ticks() - before;
        if (spread < tightest) {
            tightest = spread;
            best = {before + spread / 2, time};
        }
    }
    return best;
}

std::uint64_t measure_tick() {
#if defined(__x86_64__)
    constexpr unsigned kPowerLeaf = 0x8000'0007;
    constexpr unsigned kInvariantTsc = 1U << 8;
    unsigned unused = 0;
    unsigned features = 0;
    if (__get_cpuid(kPowerLeaf, &unused, &unused, &unused, &features) == 0 || (features & kInvariantTsc) == 0) return 0;
#endif
    const Reading first = read_both();
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
    const Reading last = read_both();
    const auto nanoseconds = static_cast<double>((last.time - first.time).count());
    return static_cast<std::uint64_t>(0x1p32 * nanoseconds / static_cast<double>(last.ticks - first.ticks));
}

}  // namespace

Clock::Clock() : source_{monotonic} {
    static const std::uint64_t tick = measure_tick();
    tick_ = tick;
}

}  // namespace spindrift
