// Every verb between Spindrift and the strict peer: in both directions and modes, clean and with loss, with and without
// keys.
#include "tests/strict/link.hpp"

namespace spindrift::test {
namespace {

using strict::Bytes;
using strict::Code;
using strict::Verb;

constexpr std::array<std::size_t, 7> kSizes{8, 17, 1024, 1025, 9000, 20'000, 200'000};

struct Strict : testing::TestWithParam<std::tuple<bool, int, Keys>> {
    static std::uint32_t seed() {
        return 1 + static_cast<std::uint32_t>(testing::UnitTest::GetInstance()->random_seed()) *
                       (GTEST_FLAG_GET(shuffle) ? 1 : 0);
    }

    const bool ordered = std::get<0>(GetParam());
    const bool lossy = std::get<1>(GetParam()) != 0;
    const unsigned order = ordered ? SPINDRIFT_ORDERED : 0;
    StrictLink link{
        {.ordered = ordered, .loss = std::get<1>(GetParam()) / 100.0, .keys = std::get<2>(GetParam()), .seed = seed()}};
};

TEST_P(Strict, TakesOurWritesAndReads) {
    for (const std::size_t size : kSizes) {
        const std::uint64_t key = link.peer.add_region({.size = size, .idempotent = true});
        for (const unsigned flags : {order, unsigned{SPINDRIFT_IDEMPOTENT}}) {
            Bytes source = noise(size, flags);
            Bytes back(size);
            ASSERT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, key, flags)).status, SPINDRIFT_OK) << size;
            EXPECT_TRUE(link.peer.memory(key) == source) << size;
            ASSERT_EQ(link.perform(transfer(SPINDRIFT_READ, back, key, flags)).status, SPINDRIFT_OK) << size;
            EXPECT_TRUE(back == source) << size;
        }
        Bytes source = noise(size, 5);
        spindrift_op notifying = transfer(SPINDRIFT_WRITE_NOTIFY, source, key, order);
        notifying.value = size;
        ASSERT_EQ(link.perform(notifying).status, SPINDRIFT_OK) << size;
        EXPECT_EQ(link.await_peer().immediate, size);
        EXPECT_TRUE(link.peer.memory(key) == source) << size;
    }
}

TEST_P(Strict, WritesAndReadsOurRegions) {
    for (const std::size_t size : kSizes) {
        Bytes memory(size);
        const std::uint64_t key =
            link.expose(memory, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE | SPINDRIFT_REMOTE_IDEMPOTENT);
        const std::uint64_t marked = key | SPINDRIFT_KEY_IDEMPOTENT | strict::optimized_key;
        const std::uint64_t served = link.counters().rudi_requests;
        for (const strict::Mode mode : {strict::Mode::reliable, strict::Mode::rudi}) {
            const Bytes source = noise(size, static_cast<unsigned>(mode));
            ASSERT_EQ(link.peer_performs({.verb = Verb::write, .data = source, .key = marked, .mode = mode}).code,
                      Code::ok)
                << size;
            EXPECT_TRUE(memory == source) << size;
            const strict::Completion read = link.peer_performs(
                {.verb = Verb::read, .length = static_cast<std::uint32_t>(size), .key = marked, .mode = mode});
            ASSERT_EQ(read.code, Code::ok) << size;
            EXPECT_TRUE(read.data == source) << size;
        }
        EXPECT_GT(link.counters().rudi_requests, served);

        ASSERT_EQ(link.peer_performs({.verb = Verb::write, .data = noise(size, 5), .key = key, .immediate = 99}).code,
                  Code::ok);
        const spindrift_completion notification = link.await();
        EXPECT_EQ(std::tuple(notification.verb, notification.value, notification.length, notification.peer),
                  std::tuple(SPINDRIFT_NOTIFICATION, 99U, size, link.peer_id));
        EXPECT_TRUE(memory == noise(size, 5)) << size;
        link.engine.revoke(key);
    }
}

TEST_P(Strict, AppliesEachOfOurAtomicsOnce) {
    const std::uint64_t key = link.peer.add_region({.size = 8});
    const auto flags = static_cast<std::uint16_t>(order);
    for (std::uint64_t round = 0; round < 40; ++round) {
        ASSERT_EQ(link.perform({.verb = SPINDRIFT_ATOMIC, .flags = flags, .key = key, .value = 1}).status,
                  SPINDRIFT_OK);
        EXPECT_EQ(link.perform({.verb = SPINDRIFT_FETCH_ATOMIC, .flags = flags, .key = key, .value = 1}).value,
                  3 * round + 1);
        const spindrift_op swap{.verb = SPINDRIFT_FETCH_ATOMIC,
                                .atomic = SPINDRIFT_COMPARE_SWAP,
                                .flags = flags,
                                .key = key,
                                .value = 3 * round + 3,
                                .compare = 3 * round + 2};
        EXPECT_EQ(link.perform(swap).value, 3 * round + 2);
    }
    EXPECT_EQ(word_in(link.peer.memory(key)), 120U);
    EXPECT_EQ(link.perform({.verb = SPINDRIFT_ATOMIC, .atomic = SPINDRIFT_XOR, .key = key}).status,
              SPINDRIFT_UNSUPPORTED);
}

TEST_P(Strict, HasEachOfItsAtomicsAppliedOnce) {
    Bytes memory(8);
    const std::uint64_t key = link.expose(memory);
    for (std::uint64_t round = 0; round < 40; ++round) {
        ASSERT_EQ(link.peer_performs({.verb = Verb::sum, .key = key, .operand = 1}).code, Code::ok);
        EXPECT_EQ(link.peer_performs({.verb = Verb::fetch_sum, .key = key, .operand = 1}).fetched, 3 * round + 1);
        EXPECT_EQ(link.peer_performs(
                          {.verb = Verb::fetch_cswap, .key = key, .operand = 3 * round + 3, .compare = 3 * round + 2})
                      .fetched,
                  3 * round + 2);
    }
    EXPECT_EQ(word_in(memory), 120U);
}

// The receive is posted first, or 20 ms late.
TEST_P(Strict, ReceivesOurSends) {
    const unsigned mode = ordered ? 0 : SPINDRIFT_UNORDERED;
    for (const std::size_t size : kSizes) {
        for (int variant = 0; variant < 4; ++variant) {
            SCOPED_TRACE(testing::Message() << size << " bytes, variant " << variant);
            const bool tagged = variant % 2 != 0;
            const strict::Receive receive{static_cast<std::uint32_t>(size),
                                          tagged ? std::optional{size} : std::nullopt};
            Bytes source = noise(size, variant);
            spindrift_op send = transfer(SPINDRIFT_MESSAGE_SEND, source, size,
                                         mode | SPINDRIFT_HAS_VALUE * (variant / 2) | (tagged ? SPINDRIFT_TAGGED : 0));
            send.value = 7;
            link.post({send});
            if (variant >= 2) link.run_for(20ms);
            EXPECT_TRUE(link.completions.empty());
            link.post(receive);
            const spindrift_completion sent = link.await();
            ASSERT_EQ(std::tuple(sent.status, sent.length), std::tuple(SPINDRIFT_OK, size));
            const strict::Completion received = link.await_peer();
            EXPECT_TRUE(received.data == source);
            EXPECT_EQ(received.immediate, variant >= 2 ? std::optional<std::uint64_t>{7} : std::nullopt);
        }
        Bytes source = noise(size, 9);
        link.post({transfer(SPINDRIFT_SEND, source)});
        link.run_for(1ms);
        link.post(strict::Receive{static_cast<std::uint32_t>(size)});
        ASSERT_EQ(link.await().status, SPINDRIFT_OK) << size;
        EXPECT_TRUE(link.await_peer().data == source) << size;
    }
}

TEST_P(Strict, SendsToOurReceives) {
    for (const std::size_t size : kSizes) {
        for (int variant = 0; variant < 4; ++variant) {
            SCOPED_TRACE(testing::Message() << size << " bytes, variant " << variant);
            const bool tagged = variant % 2 != 0;
            Bytes buffer(size);
            link.post({.verb = tagged ? Verb::tagged_send : Verb::send,
                       .data = noise(size, variant),
                       .tag = size,
                       .immediate = 7});
            if (variant >= 2) link.run_for(20ms);
            link.post({transfer(SPINDRIFT_MESSAGE_RECEIVE, buffer, size,
                                SPINDRIFT_FROM_PEER | (tagged ? SPINDRIFT_TAGGED : 0))});
            const spindrift_completion received = link.await();
            ASSERT_EQ(std::tuple(received.status, received.length, received.value), std::tuple(SPINDRIFT_OK, size, 7U));
            EXPECT_TRUE(buffer == noise(size, variant));
            ASSERT_EQ(link.await_peer().code, Code::ok);
        }
    }
}

TEST_P(Strict, ExchangesDatagrams) {
    constexpr std::size_t kCount = 200;
    Bytes source = noise(1024);
    std::vector<Bytes> buffers(kCount, Bytes(1024));
    for (Bytes& buffer : buffers) {
        link.post(strict::Receive{1024});
        link.post({transfer(SPINDRIFT_MESSAGE_RECEIVE, buffer), transfer(SPINDRIFT_DATAGRAM_SEND, source)});
        link.post({.verb = Verb::send, .data = source, .mode = strict::Mode::uud});
    }
    link.run_for(1s);
    const auto ours = std::ranges::count(buffers, source);
    const auto theirs = std::ranges::count(link.peer_completions, source, &strict::Completion::data);
    EXPECT_GE(std::min(ours, theirs), lossy ? 180 : 200);
    EXPECT_EQ(link.completions.size(), kCount + ours);
    EXPECT_EQ(link.counters().tx_packets, kCount);
}

TEST_P(Strict, Goes2000DeepBothWays) {
    constexpr std::uint64_t kDepth = 2000;
    const std::uint64_t theirs = link.peer.add_region({.size = 8 * kDepth + 8});
    Bytes source = noise(8 * kDepth + 8);
    Bytes memory(source.size());
    const std::uint64_t ours = link.expose(memory);
    std::vector<spindrift_op> operations;
    for (std::uint64_t at = 8; at <= 8 * kDepth; at += 8) {
        const auto flags = static_cast<std::uint16_t>(order);
        operations.push_back(
            {.verb = SPINDRIFT_WRITE, .flags = flags, .buffer = &source[at], .length = 8, .key = theirs, .offset = at});
        operations.push_back({.verb = SPINDRIFT_FETCH_ATOMIC, .flags = flags, .key = theirs, .value = 1});
        link.post({.verb = Verb::write, .data = {&source[at], &source[at] + 8}, .key = ours, .offset = at});
        link.post({.verb = Verb::fetch_sum, .key = ours, .operand = 1});
    }
    link.post(operations);
    ASSERT_TRUE(link.run_until(
        [&] { return link.completions.size() == 2 * kDepth && link.peer_completions.size() == 2 * kDepth; }));
    EXPECT_EQ(std::ranges::count(link.completions, SPINDRIFT_OK, &spindrift_completion::status), 2 * kDepth);
    EXPECT_EQ(std::ranges::count(link.peer_completions, Code::ok, &strict::Completion::code), 2 * kDepth);
    std::memcpy(source.data(), &kDepth, 8);
    EXPECT_TRUE(link.peer.memory(theirs) == source);
    EXPECT_TRUE(memory == source);
}

// The peer posts its receives in bursts, so that messages keep finding none.
TEST_P(Strict, Gets2000MessagesAndKeepsTheirOrderIfItIsOrdered) {
    std::vector<std::uint64_t> numbers(2000);
    std::vector<spindrift_op> sends;
    for (std::uint64_t& number : numbers) {
        number = sends.size();
        sends.push_back({.verb = SPINDRIFT_MESSAGE_SEND, .buffer = &number, .length = 8});
    }
    link.post(sends);
    for (int burst = 0; burst < 8; ++burst) {
        link.run_for(2ms);
        for (int each = 0; each < 250; ++each) link.post(strict::Receive{8});
    }
    ASSERT_TRUE(link.run_until([&] { return link.completions.size() == numbers.size(); }));
    EXPECT_EQ(std::ranges::count(link.completions, SPINDRIFT_OK, &spindrift_completion::status), 2000);
    std::vector<std::uint64_t> received;
    for (const strict::Completion& each : link.peer_completions) received.push_back(word_in(each.data));
    if (!ordered) std::ranges::sort(received);
    EXPECT_TRUE(received == numbers);
}

struct StrictPause : Strict {
    void expect_both_ways_work() {
        Bytes source = noise(5000, ++round);
        Bytes back(source.size());
        ASSERT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, theirs, order)).status, SPINDRIFT_OK);
        ASSERT_EQ(link.perform(transfer(SPINDRIFT_READ, back, theirs, order)).status, SPINDRIFT_OK);
        EXPECT_TRUE(back == source);
        ASSERT_EQ(link.peer_performs({.verb = Verb::write, .data = source, .key = ours}).code, Code::ok);
        EXPECT_TRUE(link.peer_performs({.verb = Verb::read, .length = 5000, .key = ours}).data == source);
    }

    Bytes memory = Bytes(5000);
    std::uint64_t ours = link.expose(memory);
    std::uint64_t theirs = link.peer.add_region({.size = 5000});
    std::uint64_t round = 0;
};

// More often than the peer has PDCs, which it never frees by itself.
TEST_P(StrictPause, GoesOnAfterTenIdleSeconds) {
    for (int pause = 0; pause < 70 && !HasFailure(); ++pause) {
        expect_both_ways_work();
        link.run_for(10s);
        EXPECT_EQ(link.peer.target_pdcs() + link.peer.initiator_pdcs(), 0U);
        EXPECT_EQ(link.engine.usage(), engine::Usage{});
    }
}

TEST_P(StrictPause, GoesOnAfterAnOutageLongerThanPeerTimeout) {
    for (int outage = 0; outage < 3 && !HasFailure(); ++outage) {
        expect_both_ways_work();
        const double usual = std::exchange(link.loss, 1);
        Bytes source(5000);
        EXPECT_EQ(link.peer_performs({.verb = Verb::write, .data = source, .key = ours}).code, Code::undeliverable);
        EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, theirs, order)).status, SPINDRIFT_PEER_TIMEOUT);
        link.run_for(3s);
        link.loss = usual;
    }
    expect_both_ways_work();
}

std::string name_of(const testing::TestParamInfo<Strict::ParamType>& info) {
    constexpr std::array kKeys{"Crc", "Direct", "Cluster", "SourceIds"};
    return std::string{std::get<0>(info.param) ? "Rod" : "Rud"} + (std::get<1>(info.param) != 0 ? "Lossy" : "Clean") +
           kKeys.at(static_cast<std::size_t>(std::get<2>(info.param)));
}

const auto kCases =
    testing::Combine(testing::Bool(), testing::Values(0, 3),
                     testing::Values(Keys::none, Keys::direct, Keys::cluster, Keys::cluster_with_source_ids));
INSTANTIATE_TEST_SUITE_P(, Strict, kCases, name_of);
INSTANTIATE_TEST_SUITE_P(, StrictPause, kCases, name_of);

}  // namespace
}  // namespace spindrift::test
