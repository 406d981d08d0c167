#include <benchmark/benchmark.h>

#include "benchmarks/engine_pair.hpp"
#include "pds/receive_window.hpp"
#include "pds/send_window.hpp"
#include "tests/support/footprint.hpp"
#include "tests/support/many_peers.hpp"

namespace spindrift {
namespace {

using bench::EnginePair;

double resident_bytes() { return static_cast<double>(testing::resident_bytes()); }

void back_to_back(benchmark::State& state, spindrift_verb verb, std::size_t size, std::size_t depth,
                  std::uint32_t idle_peers = 0) {
    malloc_trim(0);  // or the peers would reuse the pages of an earlier run, and seem to cost nothing
    EnginePair pair;
    const double before = resident_bytes();
    for (std::uint32_t peer = 0; peer < idle_peers; ++peer)
        pair.initiator.add_peer({IpAddress::v4(0x0a00'0000 + peer)});
    if (idle_peers > 0) state.counters["bytes_per_peer"] = (resident_bytes() - before) / idle_peers;

    const std::vector batch(depth, pair.operation(verb, size));
    while (state.KeepRunningBatch(static_cast<std::int64_t>(depth))) {
        if (!pair.run(batch)) state.SkipWithError("an operation failed");
    }
    state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(size));
}
BENCHMARK_CAPTURE(back_to_back, write_8B_depth_1, SPINDRIFT_WRITE, 8, 1);
BENCHMARK_CAPTURE(back_to_back, write_8B_depth_1_idle_peers, SPINDRIFT_WRITE, 8, 1, 256'000);
BENCHMARK_CAPTURE(back_to_back, write_8B_depth_32, SPINDRIFT_WRITE, 8, 32);
BENCHMARK_CAPTURE(back_to_back, fetch_add_depth_32, SPINDRIFT_FETCH_ATOMIC, 8, 32);
BENCHMARK_CAPTURE(back_to_back, write_1MiB, SPINDRIFT_WRITE, EnginePair::kRegionBytes, 1);
BENCHMARK_CAPTURE(back_to_back, read_1MiB, SPINDRIFT_READ, EnginePair::kRegionBytes, 1);

void with_room_to_wait(engine::Config& config) {
    config.limits.operations = 32768;
    config.limits.unexpected_bytes = 32 << 20;
}
// So many operations of one verb, each with its own context, are posted and then cancelled, the newest first.
void cancel_all(benchmark::State& state, std::uint8_t verb) {
    EnginePair pair{with_room_to_wait};
    std::vector batch(static_cast<std::size_t>(state.range(0)), pair.operation(verb, 8));
    for (std::size_t index = 0; index < batch.size(); ++index) batch[index].context = index;
    std::vector<spindrift_completion> ended(batch.size());
    while (state.KeepRunning()) {
        pair.initiator.post(batch, {});
        for (std::size_t index = batch.size(); index-- > 0;) pair.initiator.cancel(index, {});
        if (pair.initiator.poll(ended) != batch.size()) state.SkipWithError("a cancel found nothing");
    }
}
BENCHMARK_CAPTURE(cancel_all, writes, SPINDRIFT_WRITE)->Arg(3000)->Arg(30'000);
BENCHMARK_CAPTURE(cancel_all, receives, SPINDRIFT_RECEIVE)->Arg(3000)->Arg(30'000);
BENCHMARK_CAPTURE(cancel_all, message_receives, SPINDRIFT_MESSAGE_RECEIVE)->Arg(3000)->Arg(30'000);

// So many tags meet their receives in the opposite order. Either the receives wait, or the messages do.
void reversed_tags(benchmark::State& state, bool receives_first) {
    EnginePair pair{with_room_to_wait};
    std::vector sends(static_cast<std::size_t>(state.range(0)), pair.operation(SPINDRIFT_MESSAGE_SEND, 8));
    std::vector receives(sends.size(),
                         spindrift_op{.verb = SPINDRIFT_MESSAGE_RECEIVE, .buffer = pair.region().data(), .length = 8});
    for (std::size_t index = 0; index < sends.size(); ++index) {
        sends[index].flags = receives[index].flags = SPINDRIFT_TAGGED;
        sends[index].tag = receives[sends.size() - 1 - index].tag = index;
    }
    while (state.KeepRunning()) {
        if (!(receives_first ? pair.run(sends, receives) : pair.run(sends) && pair.run({}, receives)))
            state.SkipWithError("an operation failed");
    }
}
BENCHMARK_CAPTURE(reversed_tags, receives_first, true)->Arg(3000)->Arg(30'000);
BENCHMARK_CAPTURE(reversed_tags, messages_first, false)->Arg(3000)->Arg(30'000);

// One 8-byte write on each connection in turn, with this many under way. The translation is not timed.
void connections_in_turn(benchmark::State& state) {
    using Clock = std::chrono::steady_clock;
    const auto connections = static_cast<std::uint32_t>(state.range(0));
    const auto depth = static_cast<std::size_t>(state.range(1));
    EnginePair pair;
    std::vector<spindrift_op> operations;
    for (std::uint32_t index = 0; index < 4096; ++index) {
        operations.push_back(pair.operation(SPINDRIFT_WRITE, 8, IpAddress::v4(0x0a00'0000 + index % connections)));
    }
    const auto one_round = [&] {
        Clock::time_point start = Clock::now();
        for (std::size_t at = 0; at < operations.size(); at += depth) {
            const bool sound = pair.run(std::span{operations}.subspan(at, depth), {},
                                        [&](std::span<engine::TxSlot> burst, engine::Engine& to) {
                                            const Clock::time_point paused = Clock::now();
                                            for (engine::TxSlot& slot : burst) testing::translate(slot, to.config());
                                            start += Clock::now() - paused;
                                        });
            if (!sound) state.SkipWithError("an operation failed");
        }
        return std::chrono::duration<double>{Clock::now() - start}.count();
    };
    one_round();
    while (state.KeepRunningBatch(static_cast<std::int64_t>(operations.size()))) state.SetIterationTime(one_round());
    if (pair.target.counters().drop_no_resource > 0) state.SkipWithError("the default limits refused a connection");
}
BENCHMARK(connections_in_turn)->ArgNames({"connections", "depth"})->ArgsProduct({{1, 4096}, {1, 32}})->UseManualTime();

// Each packet through both windows, arriving in order or with each 32 reversed.
void windows(benchmark::State& state) {
    constexpr std::int64_t kPackets = 32;
    const std::int64_t scramble = state.range(0) * (kPackets - 1);
    pds::PagePool<pds::SentPage> sent_pages{1, 128};
    pds::ReceivePool response_pages{1, 128};
    pds::SendWindow out{sent_pages, {0}};
    pds::ReceiveWindow in{response_pages, {0}};
    while (state.KeepRunningBatch(kPackets)) {
        for (std::int64_t index = 0; index < kPackets; ++index) out.add({}).size = 1;
        for (std::int64_t index = 0; index < kPackets; ++index) {
            const wire::Psn psn = out.oldest() + (index ^ scramble);
            if (in.classify(psn) == pds::Arrival::fresh) in.accept(psn);
        }
        pds::Arrivals arrivals;
        out.settle_through(in.cack(), arrivals, [](const pds::PacketDescriptor&) {});
        out.advance();
        benchmark::DoNotOptimize(arrivals);
    }
}
BENCHMARK(windows)->ArgName("reordered")->Arg(0)->Arg(1);

}  // namespace
}  // namespace spindrift

BENCHMARK_MAIN();
