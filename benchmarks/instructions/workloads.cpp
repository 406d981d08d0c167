// The work whose instructions count.py counts. Runs the workload named, and prints its number of operations and what
// else bears on the count. With no name, lists them.
#include <fmt/core.h>

#include <string_view>

#include "base/random.hpp"
#include "benchmarks/engine_pair.hpp"
#include "spindrift/messages.h"
#include "wire/crc.hpp"

namespace spindrift::bench {
namespace {

struct Workload {
    std::string_view name;
    std::uint8_t verb;
    std::size_t size;
    std::size_t depth;
    std::size_t batches;
    void (*configure)(engine::Config&) = nullptr;
};

constexpr std::size_t kBulk = EnginePair::kRegionBytes;

void go_local(engine::Config& config) { config.profile = engine::Profile::local; }

void use_vlan(engine::Config& config) { config.vlan = 7; }
void use_ipv6(engine::Config& config) {
    config.address = IpAddress::parse("fd00::" + std::to_string(config.seed)).value();
}

void encrypt(engine::Config& config) {
    const tss::Domain keys{.associations = {tss::Association{}}};
    config.security.keys = std::make_shared<const tss::Domain>(keys);
    config.security.draw_secret = [random = Random{config.seed}]() mutable { return random.next(); };
}

constexpr auto kWorkloads = std::to_array<Workload>({
    {"write-8B-depth-1", SPINDRIFT_WRITE, 8, 1, 2048},
    {"write-8B-depth-256", SPINDRIFT_WRITE, 8, 256, 16},
    {"fetch-add-depth-1", SPINDRIFT_FETCH_ATOMIC, 8, 1, 2048},
    {"fetch-add-depth-256", SPINDRIFT_FETCH_ATOMIC, 8, 256, 16},
    {"tagged-8B-depth-1", SPINDRIFT_MESSAGE_SEND, 8, 1, 2048},
    {"tagged-8B-depth-256", SPINDRIFT_MESSAGE_SEND, 8, 256, 16},
    {"write-1MiB", SPINDRIFT_WRITE, kBulk, 2, 2},
    {"read-1MiB", SPINDRIFT_READ, kBulk, 2, 2},
    {"local-write-8B-depth-1", SPINDRIFT_WRITE, 8, 1, 2048, go_local},
    {"local-write-8B-depth-256", SPINDRIFT_WRITE, 8, 256, 16, go_local},
    {"vlan-write-8B-depth-256", SPINDRIFT_WRITE, 8, 256, 16, use_vlan},
    {"ipv6-write-8B-depth-256", SPINDRIFT_WRITE, 8, 256, 16, use_ipv6},
    {"encrypted-write-8B-depth-256", SPINDRIFT_WRITE, 8, 256, 4, encrypt},
    {"encrypted-write-8B-depth-1", SPINDRIFT_WRITE, 8, 1, 512, encrypt},
    {"encrypted-write-1MiB", SPINDRIFT_WRITE, kBulk, 1, 1, encrypt},
});

class Run {
public:
    explicit Run(const Workload& work)
        : pair_{work.configure}, batch_(work.depth, pair_.operation(work.verb, work.size)), batches_{work.batches} {
        if (work.verb != SPINDRIFT_MESSAGE_SEND) return;
        for (spindrift_op& send : batch_) {
            send.flags = SPINDRIFT_TAGGED;
            send.tag = receives_.size();
            receives_.push_back({.verb = SPINDRIFT_MESSAGE_RECEIVE,
                                 .flags = SPINDRIFT_TAGGED,
                                 .buffer = pair_.region().data(),
                                 .length = work.size,
                                 .tag = send.tag});
        }
    }

    bool perform() {
        for (std::size_t done = 0; done < batches_; ++done) {
            if (!pair_.run(batch_, receives_)) return false;
        }
        return true;
    }

private:
    EnginePair pair_;
    std::vector<spindrift_op> batch_;
    std::vector<spindrift_op> receives_;
    std::size_t batches_;
};

// Callgrind finds this function by its name, and counts only within it.
extern "C" bool counted_part(Run& run) { return run.perform(); }
// A call through this can be neither inlined nor renamed.
bool (*const volatile kCountedPart)(Run&) = counted_part;

int run_workload(std::string_view name) {
    const auto* work = std::ranges::find(kWorkloads, name, &Workload::name);
    if (work == kWorkloads.end()) return 2;
    Run run{*work};
    // The first pass opens the connection, grows its window and binds the libraries' symbols.
    if (!run.perform() || !kCountedPart(run)) {
        fmt::print(stderr, "an operation of {} failed\n", name);
        return 1;
    }
    fmt::print("{} {}, compiler {}, CRC by {}\n", work->depth * work->batches, BUILD_OPTIONS, __VERSION__,
               wire::crc_kernels().back().name);
    return 0;
}

}  // namespace
}  // namespace spindrift::bench

int main(int count, char** arguments) {
    using namespace spindrift::bench;
    if (count > 1) return run_workload(arguments[1]);
    for (const Workload& work : kWorkloads) fmt::print("{}\n", work.name);
}
