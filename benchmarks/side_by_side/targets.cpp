#include <algorithm>
#include <cmath>

#include "benchmarks/side_by_side/contenders.hpp"
#include "benchmarks/side_by_side/contest.hpp"
#include "benchmarks/side_by_side/groups.hpp"

namespace spindrift::bench {
namespace {

const std::string kEncrypted = "1 MiB writes, encrypted";

void take_if_faster(const Contender& other, Row& row, const Rounds& rounds) {
    const Figure figure = row.figure;
    if (!rounds[other].has(figure) || !rounds[*row.baseline].has(figure)) return;
    if ((rounds[other].best(figure) < rounds[*row.baseline].best(figure)) == less_is_better(figure))
        row.baseline = other;
}

// Of two rows with one subject, only the one that asks for less keeps its target.
void keep_lower_target(Row& first, Row& second, const Rounds& rounds) {
    const auto asked = [&](const Row& row) {
        const Record& baseline = rounds[*row.baseline];
        return baseline.has(row.figure) ? row.target.ratio * baseline.best(row.figure) : HUGE_VAL;
    };
    (asked(first) <= asked(second) ? second : first).target = {};
}

}  // namespace

Findings hold_against_targets(const Method& method) {
    using enum Figure;
    const KeyFile keys;
    const auto ring = [&](const Work& work, const std::string& flags = {}) { return on_ring(method, work, {}, flags); };
    // The floor is `raw` or the minimal loop, whichever turns out faster.
    std::map<std::string, Contender> loops;  // by the name of the raw run
    const auto floor = [&](const Work& work) {
        Contender raw = on_ring(method, work.raw(), "raw");
        loops.emplace(raw.name, minimal_loop(method, work));
        return raw;
    };
    const Contender encrypted = ring(kLargeWrites, keys.flag());
    const Contender local = ring(kSmallWrites, "--profile local");

    TwoProcesses two{method};
    const Contender fetch_add = two.spindrift(kOneFetchAdd, "af_xdp");
    const Contender ucx = two.ucx(kOneFetchAdd, "tcp");
    const std::string over_xdp = "Fetch-add over AF_XDP";

    std::vector<Row> rows{
        {"8 B write, depth 1", p50, ring(kOneWrite), floor(kOneWrite), at_most(1.5)},
        {"8 B write, depth 1", p999, ring(kOneWrite), floor(kOneWrite), at_most(2)},
        {"Fetch-add, depth 1", p50, ring(kOneFetchAdd), floor(kOneFetchAdd), at_most(1.5)},
        {"8 B writes, depth 256", rate, ring(kSmallWrites), floor(kSmallWrites), at_least(0.25)},
        {"8 B writes, local profile", rate, local, floor(kSmallWrites), at_least(0.6)},
        {"8 B writes, local profile", rate, local, on_ring(method, kSmallWrites, "ip profile"), at_least(2)},
        {"8 B writes, one worker for both ends", rate, ring(kSmallWrites, "--progress worker"),
         on_ring(method, kSmallWrites, "both inline on one core", {}, 1), at_least(0.8)},
        {"1 MiB writes, depth 8", bandwidth, ring(kLargeWrites), floor(kLargeWrites), at_least(0.75)},
        {"1 MiB reads, depth 8", bandwidth, ring(kLargeReads), floor(kLargeReads), at_least(0.75)},
        {kEncrypted, bandwidth, encrypted, floor(kLargeWrites), at_least(0.5)},
        {kEncrypted, bandwidth, encrypted, cipher_alone(method), at_least(0.8)},
        {"1 MiB writes, 1 % loss", bandwidth, ring(kLargeWrites, "--loss 1%"), on_ring(method, kLargeWrites, "no loss"),
         at_least(0.85)},
        {over_xdp, p50, fetch_add, ucx, at_most(1)},
        {over_xdp, p999, fetch_add, ucx, at_most(1)},
        {over_xdp, p50, fetch_add, two.libfabric(kOneFetchAdd, "tcp;ofi_rxm"), at_most(1)},
        // A write, because an atomic crashes this provider's target in libfabric 1.17.
        {"8 B write over AF_XDP", p50, two.spindrift(kOneWrite, "af_xdp"), two.libfabric(kOneWrite, "udp;ofi_rxd"),
         at_most(1)},
        {"8 B writes over AF_XDP, depth 256", rate, two.spindrift(kSmallWrites, "af_xdp"), two.ucx(kSmallWrites, "tcp"),
         at_least(1)},
    };
    std::vector<Contender> contenders = contenders_in(rows);
    for (const auto& [raw, loop] : loops) contenders.push_back(loop);
    const Rounds rounds{method, contenders};

    for (Row& row : rows) {
        if (const auto loop = loops.find(row.baseline->name); loop != loops.end())
            take_if_faster(loop->second, row, rounds);
    }
    const auto with_key = std::ranges::find(rows, kEncrypted, &Row::work);
    keep_lower_target(with_key[0], with_key[1], rounds);
    Findings findings = judge(rounds, rows);
    rounds.own_up(findings);
    return findings;
}

}  // namespace spindrift::bench
