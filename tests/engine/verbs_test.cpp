#include <gtest/gtest.h>

#include <set>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

constexpr Faults kHarsh{.loss = 0.05, .duplicate = 0.02, .reorder = 0.1, .corrupt = 0.01};

void expect_each_verb_moves(Network& net, std::size_t size) {
    SCOPED_TRACE(size);
    Buffer source = pattern(size, size);
    Buffer region(size);
    const std::uint64_t key = net.expose(region);
    const spindrift_completion written = net.perform(transfer(SPINDRIFT_WRITE, source, key));
    EXPECT_EQ(written.status, SPINDRIFT_OK);
    EXPECT_EQ(written.length, size);
    EXPECT_TRUE(region == source);

    Buffer read(size);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_READ, read, key)).status, SPINDRIFT_OK);
    EXPECT_TRUE(read == source);

    Buffer received(size);
    net.post(transfer(SPINDRIFT_RECEIVE, received), 1, 0);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_SEND, source)).status, SPINDRIFT_OK);
    EXPECT_TRUE(received == source);
    const spindrift_completion arrival = net.await(1);
    EXPECT_EQ(arrival.status, SPINDRIFT_OK);
    EXPECT_EQ(arrival.length, size);
    EXPECT_EQ(arrival.peer, net.peer(1, 0));
    EXPECT_TRUE(net[1].engine.revoke(key));
}

TEST(Verbs, EverySizeSurvivesAHarshLink) {
    Network net;
    net.faults = kHarsh;
    for (const std::size_t size : {0, 1, 8, 16, 17, 4095, 4096, 4097, 8192, 100'001, 1 << 20, 16 << 20})
        expect_each_verb_moves(net, size);
    EXPECT_GT(net[0].counters().retransmits, 0U);
    EXPECT_GT(net[1].counters().drop_crc, 0U);
    EXPECT_GT(net[1].counters().duplicates, 0U);
    EXPECT_TRUE(net.drains());
}

TEST(Verbs, ACleanLinkResendsNothing) {
    Network net;
    for (const std::size_t size : {0, 8, 4097, 4 << 20}) expect_each_verb_moves(net, size);
    EXPECT_TRUE(net.drains());
    for (const std::size_t host : {0, 1}) {
        EXPECT_EQ(net[host].counters().retransmits, 0U);
        EXPECT_EQ(net[host].counters().connections_failed, 0U);
        EXPECT_EQ(net[host].counters().connections_closed, 3U);  // one for each class of size
    }
}

TEST(Verbs, WorkInEveryFormOfFrame) {
    for (unsigned form = 0; form < 16; ++form) {
        SCOPED_TRACE(form);
        engine::Config config = Network::small_config();
        config.address = Network::address_of(0, (form & 1) != 0);
        if ((form & 2) != 0) config.vlan = 7;
        if ((form & 4) != 0) config.format.form = wire::Form::ip_only;
        if ((form & 8) != 0) config.format.protection = wire::Protection::none;
        config.payload_mtu = 1024 << form % 4;
        Network net{config};
        net.faults.loss = 0.05;
        for (const std::size_t size : {1, 16, 20'000}) expect_each_verb_moves(net, size);
    }
}

TEST(Verbs, WorkUnderEveryProgram) {
    for (const cc::ProgramPtr& program : cc::builtins()) {
        SCOPED_TRACE(program->name);
        engine::Config config = Network::small_config();
        (program->path != nullptr ? config.paths : config.controller) = program;
        Network net{config};
        net.faults = {.loss = 0.03, .reorder = 0.1, .mark = 0.02, .trim = 0.02};
        for (const std::size_t size : {1, 4097, 300'000}) expect_each_verb_moves(net, size);
        EXPECT_EQ(net[0].counters().program_faults + net[1].counters().program_faults, 0U);
    }
}

template <typename T>
std::uint64_t bits_of(T value) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return bits;
}

template <typename T>
void expect_atomic(Network& net, spindrift_type type, spindrift_atomic atomic, T start, T operand, T result,
                   T compare = {}) {
    for (const spindrift_verb verb : {SPINDRIFT_ATOMIC, SPINDRIFT_FETCH_ATOMIC}) {
        SCOPED_TRACE(testing::Message() << "type " << type << ", atomic " << atomic << ", verb " << verb);
        Buffer region = pattern(24);
        std::memcpy(&region[8], &start, sizeof start);
        Buffer expected = region;
        std::memcpy(&expected[8], &result, sizeof result);
        const std::uint64_t key = net.expose(region);
        const spindrift_completion done = net.perform({.verb = static_cast<std::uint8_t>(verb),
                                                       .atomic = static_cast<std::uint8_t>(atomic),
                                                       .type = static_cast<std::uint8_t>(type),
                                                       .key = key,
                                                       .offset = 8,
                                                       .value = bits_of(operand),
                                                       .compare = bits_of(compare)});
        EXPECT_EQ(done.status, SPINDRIFT_OK);
        EXPECT_EQ(done.value, verb == SPINDRIFT_FETCH_ATOMIC ? bits_of(start) : 0);
        net.run_for(200us);  // lets late copies land
        EXPECT_EQ(region, expected);
        net[1].engine.revoke(key);
    }
}

template <typename T>
void expect_integer_atomics(Network& net, spindrift_type type) {
    const auto all_ones = static_cast<T>(-1);
    expect_atomic<T>(net, type, SPINDRIFT_ADD, std::numeric_limits<T>::max(), 2, std::numeric_limits<T>::min() + 1);
    expect_atomic<T>(net, type, SPINDRIFT_MIN, 5, all_ones, std::is_signed_v<T> ? all_ones : 5);
    expect_atomic<T>(net, type, SPINDRIFT_MAX, 5, all_ones, std::is_signed_v<T> ? 5 : all_ones);
    expect_atomic<T>(net, type, SPINDRIFT_AND, 0b1100, 0b1010, 0b1000);
    expect_atomic<T>(net, type, SPINDRIFT_OR, 0b1100, 0b1010, 0b1110);
    expect_atomic<T>(net, type, SPINDRIFT_XOR, 0b1100, 0b1010, 0b0110);
    expect_atomic<T>(net, type, SPINDRIFT_SWAP, 3, all_ones, all_ones);
    expect_atomic<T>(net, type, SPINDRIFT_COMPARE_SWAP, all_ones, 9, 9, all_ones);
    expect_atomic<T>(net, type, SPINDRIFT_COMPARE_SWAP, 3, 9, 3, 4);
}

template <typename T>
void expect_float_atomics(Network& net, spindrift_type type) {
    expect_atomic<T>(net, type, SPINDRIFT_ADD, 1.5, -0.25, 1.25);
    expect_atomic<T>(net, type, SPINDRIFT_MIN, -1.5, -2.5, -2.5);
    expect_atomic<T>(net, type, SPINDRIFT_MAX, -1.5, -2.5, -1.5);
}

TEST(Atomics, EachAppliesOnceOnAHarshLink) {
    Network net;
    net.faults = kHarsh;
    expect_integer_atomics<std::uint32_t>(net, SPINDRIFT_UINT32);
    expect_integer_atomics<std::int32_t>(net, SPINDRIFT_INT32);
    expect_integer_atomics<std::uint64_t>(net, SPINDRIFT_UINT64);
    expect_integer_atomics<std::int64_t>(net, SPINDRIFT_INT64);
    expect_float_atomics<float>(net, SPINDRIFT_FLOAT);
    expect_float_atomics<double>(net, SPINDRIFT_DOUBLE);
}

TEST(Atomics, ConcurrentFetchAddsReturnEachValueOnce) {
    constexpr std::size_t kEach = 1000;
    Network net{Network::small_config(), 4};
    net.faults = kHarsh;
    Buffer counter(8);
    const std::uint64_t key = net.expose(counter);
    std::set<std::uint64_t> seen;
    for (std::size_t count = 0; count < kEach; ++count) {
        for (const std::size_t host : {0, 2, 3}) net.post(fetch_add(key), host);
    }
    for (std::size_t count = 0; count < kEach; ++count) {
        for (const std::size_t host : {0, 2, 3}) seen.insert(net.await(host).value);
    }
    EXPECT_TRUE(net.drains());
    EXPECT_EQ(seen.size(), 3 * kEach);
    EXPECT_EQ(*seen.rbegin(), 3 * kEach - 1);
    EXPECT_EQ(word_at(counter), 3 * kEach);
}

// Cuts a buffer into pieces of many sizes, empty ones too, whose places in the region run backwards.
std::vector<spindrift_piece> cut(Buffer& buffer, std::uint32_t largest, std::uint64_t seed) {
    Random random{seed};
    std::vector<spindrift_piece> pieces;
    for (std::size_t at = 0; at < buffer.size(); at += pieces.back().length) {
        const std::size_t length = std::min<std::size_t>(random.below(largest), buffer.size() - at);
        pieces.push_back({&buffer[at], length, buffer.size() - at - length});
    }
    return pieces;
}

TEST(Pieces, AListIsOneOperation) {
    for (const std::uint32_t largest : {30, 20'000}) {
        Network net;
        net.faults = kHarsh;
        Buffer source = pattern(300'000);
        Buffer region(source.size());
        Buffer copy(source.size());
        const std::uint64_t key = net.expose(region);
        std::vector<spindrift_piece> from = cut(source, largest, 1);
        std::vector<spindrift_piece> back = cut(copy, largest, 1);

        EXPECT_EQ(net.perform(scattered(SPINDRIFT_WRITE, from, key)).length, source.size());
        for (const spindrift_piece& piece : from)
            ASSERT_EQ(std::memcmp(region.data() + piece.offset, piece.buffer, piece.length), 0);
        EXPECT_EQ(net.perform(scattered(SPINDRIFT_READ, back, key)).status, SPINDRIFT_OK);
        EXPECT_TRUE(copy == source);

        Buffer received(source.size());
        std::vector<spindrift_piece> into = cut(received, largest, 2);
        net.post(scattered(SPINDRIFT_RECEIVE, into), 1, 0);
        EXPECT_EQ(net.perform(scattered(SPINDRIFT_SEND, from)).status, SPINDRIFT_OK);
        EXPECT_TRUE(received == source);
        EXPECT_TRUE(net.drains());
        EXPECT_TRUE(net[0].completions.empty());
    }
}

TEST(Notification, ComesOnceAndAfterEveryByte) {
    Network net;
    net.faults = kHarsh;
    Buffer source = pattern(200'000);
    std::vector<spindrift_piece> halves{{source.data(), 100'000, 0}, {&source[100'000], 100'000, 100'000}};
    for (std::uint64_t round = 0; round < 20; ++round) {
        Buffer region(source.size());
        const std::uint64_t key = net.expose(region);
        spindrift_op write = round % 2 == 0 ? transfer(SPINDRIFT_WRITE_NOTIFY, source, key)
                                            : scattered(SPINDRIFT_WRITE_NOTIFY, halves, key);
        write.value = round;
        net.post(write);
        const spindrift_completion notice = net.await(1);
        EXPECT_TRUE(region == source);
        EXPECT_EQ(notice.verb, SPINDRIFT_NOTIFICATION);
        EXPECT_EQ(notice.value, round);
        EXPECT_EQ(notice.context, key);
        EXPECT_EQ(net.await().status, SPINDRIFT_OK);
        net[1].engine.revoke(key);
    }
    EXPECT_TRUE(net.drains());
    EXPECT_TRUE(net[1].completions.empty());
}

TEST(Fence, TheFlagNeverPassesTheData) {
    Network net;
    net.faults = kHarsh;
    for (int round = 0; round < 20; ++round) {
        Buffer source = pattern(50'000, round);
        Buffer region(source.size());
        Buffer flag(8);
        const std::array keys{net.expose(region), net.expose(flag)};
        spindrift_op raise = fetch_add(keys[1]);
        raise.traffic_class = 3;
        net.post(transfer(SPINDRIFT_WRITE, source, keys[0]));
        net.post({.verb = SPINDRIFT_FENCE});
        net.post(raise);
        ASSERT_TRUE(net.run_until([&] { return word_at(flag) == 1; }));
        EXPECT_TRUE(region == source);
        for (const spindrift_verb verb : {SPINDRIFT_WRITE, SPINDRIFT_FENCE, SPINDRIFT_FETCH_ATOMIC})
            EXPECT_EQ(net.await().verb, verb);
        for (const std::uint64_t key : keys) net[1].engine.revoke(key);
    }
}

TEST(Send, WaitsForAReceiveUntilItsDeadline) {
    Network net;
    Buffer message = pattern(500'000);
    Buffer received(message.size());
    net.post(transfer(SPINDRIFT_SEND, message));
    net.run_for(30ms);
    EXPECT_TRUE(net[0].completions.empty());
    EXPECT_GT(net[0].counters().sends_retried, 3U);
    net.post(transfer(SPINDRIFT_RECEIVE, received), 1, 0);
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(received == message);

    message.resize(8);
    for (const Duration deadline : {Duration{3ms}, Duration{0}}) {
        spindrift_op send = transfer(SPINDRIFT_SEND, message);
        send.timeout_ns = deadline.count();
        const Time expected = net.now() + (deadline == 0ns ? net[0].engine.config().peer_timeout : deadline);
        EXPECT_EQ(net.perform(send).status, SPINDRIFT_NO_RECEIVE);
        EXPECT_GE(net.now(), expected);
        EXPECT_LT(net.now(), expected + (deadline == 0ns ? 3ms : 100us));
    }
    EXPECT_TRUE(net.drains());
}

TEST(Send, TooLongForItsReceiveFailsBothAndTouchesNothing) {
    Network net;
    Buffer message = pattern(10'000);
    Buffer received(9'999);
    net.post(transfer(SPINDRIFT_RECEIVE, received), 1, 0);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_SEND, message)).status, SPINDRIFT_TOO_LONG);
    const spindrift_completion arrival = net.await(1);
    EXPECT_EQ(arrival.status, SPINDRIFT_TOO_LONG);
    EXPECT_EQ(arrival.length, message.size());
    EXPECT_TRUE(received == Buffer(received.size()));
}

TEST(Refusals, EachHasItsStatusAndTouchesNoByte) {
    Network net;
    net.faults = kHarsh;
    const Buffer original = pattern(100'000);
    Buffer region = original;
    const std::uint64_t key = net.expose(region);
    const std::uint64_t read_only = net.expose(region, SPINDRIFT_REMOTE_READ);
    const std::uint64_t write_only = net.expose(region, SPINDRIFT_REMOTE_WRITE);
    for (const std::size_t size : {8, 4096, 90'000}) {
        Buffer local(size);
        for (const spindrift_verb verb : {SPINDRIFT_WRITE, SPINDRIFT_WRITE_NOTIFY, SPINDRIFT_READ}) {
            EXPECT_EQ(net.perform(transfer(verb, local, key ^ 0x1000'0000)).status, SPINDRIFT_BAD_KEY);
            EXPECT_EQ(net.perform(transfer(verb, local, 0)).status, SPINDRIFT_BAD_KEY);
            EXPECT_EQ(net.perform(transfer(verb, local, key, region.size() - size + 1)).status, SPINDRIFT_BAD_RANGE);
            EXPECT_EQ(net.perform(transfer(verb, local, key, UINT64_MAX - 3)).status, SPINDRIFT_BAD_RANGE);
            EXPECT_EQ(net.perform(transfer(verb, local, verb == SPINDRIFT_READ ? write_only : read_only)).status,
                      SPINDRIFT_NO_RIGHT);
        }
        EXPECT_TRUE(local == Buffer(size));
    }
    Buffer zeros(8);
    std::vector<spindrift_piece> one_outside{
        {zeros.data(), 8, 0}, {zeros.data(), 8, region.size() - 7}, {zeros.data(), 8, 8}};
    EXPECT_EQ(net.perform(scattered(SPINDRIFT_WRITE, one_outside, key)).status, SPINDRIFT_BAD_RANGE);
    EXPECT_EQ(net.perform(fetch_add(read_only)).status, SPINDRIFT_NO_RIGHT);
    EXPECT_EQ(net.perform(fetch_add(write_only)).status, SPINDRIFT_NO_RIGHT);
    spindrift_op misaligned = fetch_add(key);
    misaligned.offset = 4;
    EXPECT_EQ(net.perform(misaligned).status, SPINDRIFT_MISALIGNED);

    spindrift_op elsewhere = fetch_add(key);
    elsewhere.peer = net[0].engine.add_peer({Network::address_of(1), 5}).value();
    net[0].engine.post({&elsewhere, 1}, net.now());
    EXPECT_EQ(net.await().status, SPINDRIFT_NO_ENDPOINT);
    net.restart(0, [](engine::Config& config) { config.job = 7; });
    EXPECT_EQ(net.perform(fetch_add(key)).status, SPINDRIFT_BAD_JOB);

    EXPECT_TRUE(net.drains());
    EXPECT_TRUE(region == original);
    EXPECT_TRUE(net[1].completions.empty());
}

TEST(Refusals, NoneComesOfDifferentMtus) {
    for (const std::size_t smaller : {0, 1}) {
        Network net;
        net.restart(smaller, [](engine::Config& config) { config.payload_mtu = 1024; });
        Buffer local = pattern(3000);
        Buffer region(local.size());
        const std::uint64_t key = net.expose(region);
        EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, local, key)).status, SPINDRIFT_OK);
        EXPECT_TRUE(region == local);
        Buffer back(local.size());
        EXPECT_EQ(net.perform(transfer(SPINDRIFT_READ, back, key)).status, SPINDRIFT_OK);
        EXPECT_TRUE(back == local);
        EXPECT_TRUE(net.drains());
    }
}

TEST(Post, RefusesFieldsOutOfRange) {
    std::byte byte{};
    std::vector<spindrift_piece> too_much{{&byte, 0xffff'ffff, 0}, {&byte, 1, 0}};
    Network net;
    net.peer(0, 1);
    for (const spindrift_op& operation : {
             spindrift_op{.verb = SPINDRIFT_NOTIFICATION},
             spindrift_op{.traffic_class = SPINDRIFT_TRAFFIC_CLASSES},
             spindrift_op{.flags = 1 << 15},
             spindrift_op{.peer = 99},
             spindrift_op{.length = 1},
             spindrift_op{.buffer = &byte, .length = std::uint64_t{1} << 32},
             spindrift_op{.verb = SPINDRIFT_ATOMIC, .atomic = SPINDRIFT_XOR, .type = SPINDRIFT_DOUBLE},
             spindrift_op{.verb = SPINDRIFT_ATOMIC, .type = SPINDRIFT_FLOAT16 + 1},
             scattered(SPINDRIFT_WRITE, too_much),
         }) {
        EXPECT_EQ(net[0].engine.post({&operation, 1}, net.now()).status, SPINDRIFT_INVALID_ARGUMENT);
    }
    EXPECT_EQ(net[0].engine.usage(), engine::Usage{});
}

}  // namespace
}  // namespace spindrift::test
