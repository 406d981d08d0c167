#include "benchmarks/side_by_side/contenders.hpp"
#include "benchmarks/side_by_side/contest.hpp"
#include "benchmarks/side_by_side/groups.hpp"

namespace spindrift::bench {

using namespace testing;
using enum Figure;

Findings compare_raw_with_minimal_loop(const Method& method) {
    const auto row = [&](const char* title, Figure figure, const Work& work, Target target) {
        return Row{title, figure, on_ring(method, work.raw()), minimal_loop(method, work), target};
    };
    return hold_contest(method, {row("raw, 8 B round trip", p50, kOneWrite, at_most(1.25)),
                                 row("raw, 8 B stream", rate, kSmallWrites, at_least(0.75)),
                                 row("raw, 4096 B stream", bandwidth, kLargeWrites, at_least(0.75))});
}

Findings compare_ebpf_with_built_in(const Method& method) {
    return hold_contest(method, {{"8 B writes, NSCC loaded as eBPF", rate,
                                  on_ring(method, kSmallWrites, {}, "--cc " + build_path("cc/nscc.bpf.o")),
                                  on_ring(method, kSmallWrites, "built in", "--cc nscc"), at_least(0.9)}});
}

Findings compare_dcqcn_with_and_without_marks(const Method& method) {
    return hold_contest(method, {{"1 MiB writes, DCQCN, half marked", bandwidth,
                                  on_ring(method, kLargeWrites, {}, "--cc dcqcn --mark 0.5"),
                                  on_ring(method, kLargeWrites, "unmarked", "--cc dcqcn"), at_most(0.5)}});
}

Findings compare_encrypted_with_cleartext(const Method& method) {
    const KeyFile keys;
    const auto row = [&](const char* title, Figure figure, const Work& work, Target target) {
        return Row{title, figure, on_ring(method, work, {}, keys.flag()), on_ring(method, work, "cleartext"), target};
    };
    return hold_contest(method, {row("Encrypted 8 B write, depth 1", p50, kOneWrite, at_most(1.7)),
                                 row("Encrypted 8 B writes, depth 256", rate, kSmallWrites, {}),
                                 row("Encrypted 1 MiB writes, depth 8", bandwidth, kLargeWrites, at_least(0.6))});
}

}  // namespace spindrift::bench
