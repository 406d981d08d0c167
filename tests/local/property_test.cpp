#include <set>

#include "tests/local/two_in_pod.hpp"

namespace spindrift::test {
namespace {

constexpr std::size_t kOperations = 120;
constexpr std::size_t kSlot = 5000;

// The seed picks the carrier, the limits and the faults.
engine::Config config_for(std::uint64_t seed) {
    engine::Config config = with_profile(seed % 4 == 1 ? secured() : Network::small_config());
    config.seed = seed;
    config.payload_mtu = seed % 3 == 0 ? 256 : 1024;
    config.kernel_frames = seed % 8 >= 5;
    if (seed % 16 == 2) config.format.form = wire::Form::ufh32;
    if (seed % 16 == 4) config.address = Network::address_of(0, true);
    if (seed % 5 == 0) config.vlan = 7;
    if (seed % 7 == 0) config.limits.packets = 16;
    if (seed % 6 == 0) config.security.psns_per_connection = 40;
    return config;
}

// One host's operations on the other's memory. Each has a slot of its own there, and the atomics share a counter.
struct Side {
    Side(Network& on, std::size_t at, Random& random) : network{on}, host{at} {
        keys = {network.expose(memory, 3, 1 - host), network.expose(memory, 3, 1 - host)};
        counter_key = network.expose(counter, 3, 1 - host);
        for (std::size_t index = 0; index < kOperations; ++index) plan(index, random);
    }

    void plan(std::size_t index, Random& random) {
        static constexpr std::array kVerbs{SPINDRIFT_WRITE, SPINDRIFT_WRITE_NOTIFY, SPINDRIFT_READ, SPINDRIFT_ATOMIC,
                                           SPINDRIFT_FETCH_ATOMIC};
        const spindrift_verb verb = kVerbs.at(random.below(kVerbs.size()));
        Buffer& data = buffers.emplace_back(pattern(random.below(random.chance(0.3) ? kSlot : 40), index + 2));
        spindrift_op operation = transfer(verb, data, keys.at(random.chance(0.2) ? 1 : 0), index * kSlot);
        operation.value = index;
        if (verb >= SPINDRIFT_ATOMIC) {
            operation = {.verb = static_cast<std::uint8_t>(verb), .key = counter_key, .value = 1};
        } else if (random.chance(0.2)) {
            const std::size_t half = data.size() / 2;
            auto& list = pieces.emplace_back(
                std::vector<spindrift_piece>{{data.data() + half, data.size() - half, half}, {data.data(), half, 0}});
            operation.flags = SPINDRIFT_PIECES;
            operation.buffer = list.data();
            operation.length = list.size();
        }
        if (verb < SPINDRIFT_ATOMIC && random.chance(0.1)) operation.timeout_ns = 1 + random.below(50'000);
        if (random.chance(0.05)) operation.key ^= 1 << 20;
        operation.traffic_class = random.chance(0.1) ? 1 : 0;
        operation.context = index;
        operations.push_back(operation);
    }

    void check() {
        std::set<std::uint64_t> ended, fetched, to_notify, notified;
        std::uint64_t adds = 0;
        for (const spindrift_completion& done : network[host].completions) {
            if (done.verb == SPINDRIFT_NOTIFICATION) continue;
            const spindrift_op& operation = operations.at(done.context);
            const Buffer& data = buffers.at(done.context);
            EXPECT_TRUE(ended.insert(done.context).second);
            const bool known = operation.key == counter_key || operation.key == keys[0] || operation.key == keys[1];
            if (done.status == SPINDRIFT_TIMED_OUT && operation.timeout_ns != 0) continue;
            ASSERT_EQ(done.status, known ? SPINDRIFT_OK : SPINDRIFT_BAD_KEY) << done.context;
            if (!known) continue;
            if (done.verb == SPINDRIFT_WRITE_NOTIFY) to_notify.insert(done.context);
            EXPECT_TRUE(done.verb != SPINDRIFT_FETCH_ATOMIC || fetched.insert(done.value).second);
            adds += done.verb >= SPINDRIFT_ATOMIC ? 1 : 0;
            EXPECT_TRUE(done.verb >= SPINDRIFT_ATOMIC ||
                        std::equal(data.begin(), data.end(), &memory[operation.offset]));
        }
        for (const spindrift_completion& heard : network[1 - host].completions) {
            EXPECT_TRUE(heard.verb != SPINDRIFT_NOTIFICATION || notified.insert(heard.value).second);
        }
        EXPECT_EQ(ended.size(), kOperations);
        EXPECT_EQ(word_at(counter), adds);
        EXPECT_EQ(notified, to_notify);
    }

    Network& network;
    std::size_t host;
    Buffer memory = pattern(kOperations * kSlot, 1000);
    Buffer counter = Buffer(8);
    std::array<std::uint64_t, 2> keys{};
    std::uint64_t counter_key;
    std::deque<Buffer> buffers;
    std::deque<std::vector<spindrift_piece>> pieces;
    std::vector<spindrift_op> operations;
};

void flip_a_bit(Frame& frame, Random& random) {
    frame.bytes[random.below(static_cast<std::uint32_t>(frame.bytes.size()))] ^= std::byte{1} << random.below(8);
}

TEST(LocalProperties, BothWaysUnderFaultsTheBytesAreRightAndEachAtomicAppliesOnce) {
    Counters met;
    for (std::uint64_t seed = 1; seed <= 96 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        const auto some = [&] { return random.chance(0.7) ? 0.01 * random.below(12) : 0; };
        Network network{config_for(seed)};
        network.faults = {.loss = some(), .duplicate = some(), .reorder = some()};
        network.filter = [&random, corrupt = some()](Frame& frame) {
            if (random.chance(corrupt)) flip_a_bit(frame, random);
            return true;
        };
        std::array sides{Side{network, 0, random}, Side{network, 1, random}};
        for (std::size_t index = 0; index < kOperations; ++index) {
            for (Side& side : sides) {
                network.post(side.operations[index], side.host, 1 - side.host);
                if (index == 0 && seed % 3 != 0) network.run_for(1ms);  // so that both use the first one's connection
            }
            if (random.chance(0.1)) network.run_for(random.chance(0.05) ? 1s : Duration{random.below(30'000)});
        }
        ASSERT_TRUE(network.drains());
        for (Side& side : sides) side.check();
        for (const CounterInfo& each : kCounters) met.*each.field += network[0].counters().*each.field;
    }
    for (const auto field :
         {&Counters::retransmits, &Counters::duplicates, &Counters::drop_out_of_order, &Counters::drop_crc,
          &Counters::drop_bad_tag, &Counters::acks_piggybacked, &Counters::probes}) {
        EXPECT_GT(met.*field, 0) << std::ranges::find(kCounters, field, &CounterInfo::field)->name;
    }
}

// A peer with a fault of its own: its frames are wrong, and yet their CRCs hold.
TEST(LocalProperties, NoFrameReachesOutsideARegionOrKeepsMemory) {
    for (std::uint64_t seed = 1; seed <= 40 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        engine::Config config = with_profile();
        config.seed = seed;
        config.payload_mtu = 256;
        config.peer_timeout = config.idle_timeout = 5ms;
        Network network{config};
        network.filter = [&random](Frame& frame) {
            const auto view = short_view(frame);
            if (!view || !random.chance(0.2)) return true;
            const auto psn = view->type() == wire::kRodlRequest ? std::optional{view->hidden_psn({})} : std::nullopt;
            frame.bytes[random.below(56)] ^= std::byte{1} << random.below(8);
            wire::finish_ufh16(frame.bytes.data(), &frame.bytes[frame.bytes.size() - wire::kCrcSize], psn);
            return true;
        };
        Buffer guarded(3 * 2048);
        const std::uint64_t key = network[1].engine.add_region(MutableBytes{guarded}.subspan(2048, 2048), 3).value();
        Buffer data = pattern(700);
        for (std::size_t i = 0; i < 100; ++i) {
            spindrift_op operation =
                transfer(static_cast<spindrift_verb>(random.below(3)), data, key, random.below(1500));
            operation.length = random.below(random.chance(0.5) ? 700 : 16);
            network.post(random.chance(0.2) ? fetch_add(key) : operation);
            if (random.chance(0.3)) network.run_for(10us);
        }
        ASSERT_TRUE(network.drains());
        EXPECT_EQ(network[0].completions.size(), 100);
        std::fill_n(&guarded[2048], 2048, std::byte{0});
        EXPECT_TRUE(guarded == Buffer(guarded.size()));
    }
}

}  // namespace
}  // namespace spindrift::test
