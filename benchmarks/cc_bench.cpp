// The cost of one call of each shipped program's hook, built in and loaded.

#include <benchmark/benchmark.h>

#include <algorithm>

#include "cc/program.hpp"

namespace spindrift::cc {
namespace {

constexpr spindrift_cc_link kLink{.rate = 12'500'000'000, .base_rtt = 12'000, .mtu = 4160, .payload = 4096};

// An uncongested stream with an ACK for every fourth packet, of which a controller sees only the ACKs.
template <typename Context>
void call(benchmark::State& state, const Program& program, std::uint64_t (*hook)(Context*)) {
    Context context{.link = kLink};
    std::ranges::copy(program.parameters, context.parameters);
    hook(&context);

    std::uint64_t calls = 0;
    for (auto _ : state) {
        const bool sends = program.path != nullptr && ++calls % 5 != 0;
        context.event = {.kind = sends ? SPINDRIFT_CC_SEND : SPINDRIFT_CC_ACK,
                         .now = context.event.now + 1000,
                         .bytes = sends ? kLink.mtu : 4 * kLink.mtu,
                         .rtt = sends ? 0 : kLink.base_rtt,
                         .entropy = calls % SPINDRIFT_CC_ENTROPIES};
        benchmark::DoNotOptimize(hook(&context));
    }
}

void measure(benchmark::State& state, const std::string& choice) {
    const ProgramPtr chosen = program(choice);
    if (chosen->path != nullptr) {
        call(state, *chosen, chosen->path);
    } else {
        call(state, *chosen, chosen->sender);
    }
}

}  // namespace
}  // namespace spindrift::cc

int main(int argc, char** argv) {
    using namespace spindrift::cc;
    for (const ProgramPtr& builtin : builtins()) {
        benchmark::RegisterBenchmark((builtin->name + "/built-in").c_str(), measure, builtin->name);
        benchmark::RegisterBenchmark((builtin->name + "/loaded").c_str(), measure,
                                     OBJECTS "/" + builtin->name + ".bpf.o");
    }
    benchmark::Initialize(&argc, argv);
    benchmark::RunSpecifiedBenchmarks();
}
