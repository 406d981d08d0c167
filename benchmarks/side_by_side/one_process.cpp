#include <fmt/core.h>

#include "benchmarks/side_by_side/groups.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;

Contender perf(const Method& method, const std::string& arguments) {
    const Words command = tool(fmt::format("perf {} --seconds {} --json", arguments, method.seconds));
    return {arguments, [command] { return result_of(run(command)); }};
}

Contender minimal_loop(const Method& method, const std::string& arguments) {
    const Words command =
        Words{build_path("benchmarks/minimal_loop")} + words(fmt::format("{} {}", arguments, method.seconds));
    return {arguments, [command] { return result_of(run(command)); }};
}

const std::string kOneSmall = " --size 8 --depth 1";
const std::string kManySmall = " --size 8 --depth 256";
const std::string kLarge = " --size 1MiB --depth 8";

}  // namespace

void compare_with_raw(const Method& method) {
    const auto row = [&](const char* work, Figure figure, const std::string& operation, const std::string& shape) {
        return Row{work, figure, perf(method, operation + shape), perf(method, "raw" + shape)};
    };
    std::vector<Row> rows{
        row("8 B write, depth 1", Figure::p50, "write", kOneSmall),
        row("8 B write, depth 1", Figure::p999, "write", kOneSmall),
        row("8 B writes, depth 256", Figure::rate, "write", kManySmall),
        row("1 MiB writes, depth 8", Figure::bandwidth, "write", kLarge),
        row("1 MiB reads, depth 8", Figure::bandwidth, "read", kLarge),
    };
    rows[0].at_most = 2.0;
    rows[1].at_most = 3.0;
    rows[2].at_least = 0.15;
    rows[3].at_least = rows[4].at_least = 0.55;
    hold_contest(method, "Spindrift", "raw", rows);
}

void compare_raw_with_minimal_loop(const Method& method) {
    hold_contest(
        method, "raw", "minimal loop",
        {{"8 B round trip", Figure::p50, perf(method, "raw" + kOneSmall), minimal_loop(method, "ping 8"), {}, 1.25},
         {"8 B stream", Figure::rate, perf(method, "raw" + kManySmall), minimal_loop(method, "stream 8"), 0.75},
         {"4096 B stream", Figure::bandwidth, perf(method, "raw" + kLarge), minimal_loop(method, "stream 4096"),
          0.75}});
}

void compare_ebpf_with_built_in(const Method& method) {
    const std::string writes = "write" + kManySmall + " --cc ";
    hold_contest(method, "eBPF", "built in",
                 {{"8 B writes, depth 256, NSCC", Figure::rate, perf(method, writes + build_path("cc/nscc.bpf.o")),
                   perf(method, writes + "nscc"), 0.9}});
}

void compare_dcqcn_with_and_without_marks(const Method& method) {
    const std::string writes = "write" + kLarge + " --cc dcqcn";
    hold_contest(method, "half marked", "clean",
                 {{"1 MiB writes, depth 8, DCQCN",
                   Figure::bandwidth,
                   perf(method, writes + " --mark 0.5"),
                   perf(method, writes),
                   {},
                   0.5}});
}

void compare_encrypted_with_cleartext(const Method& method) {
    const TemporaryFolder folder;
    result_of(run_tool("keygen --json " + folder.path("keys")));
    const auto row = [&](const char* work, Figure figure, const std::string& shape) {
        return Row{work, figure, perf(method, "write" + shape + " --key-file " + folder.path("keys")),
                   perf(method, "write" + shape)};
    };
    std::vector<Row> rows{
        row("8 B write, depth 1", Figure::p50, kOneSmall),
        row("8 B writes, depth 256", Figure::rate, kManySmall),
        row("1 MiB writes, depth 8", Figure::bandwidth, kLarge),
    };
    rows[0].at_most = 1.7;
    rows[2].at_least = 0.6;
    hold_contest(method, "encrypted", "cleartext", rows);
}

}  // namespace spindrift::bench
