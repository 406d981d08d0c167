// RUDI and UUD between two of Spindrift's endpoints.
#include <gtest/gtest.h>

#include "tests/messages/scene.hpp"
#include "tests/support/allocations.hpp"
#include "wire/framer.hpp"

namespace spindrift::test {
namespace {

constexpr unsigned kAllRights = SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE | SPINDRIFT_REMOTE_IDEMPOTENT;

spindrift_op idempotent(spindrift_verb verb, Buffer& buffer, std::uint64_t key) {
    spindrift_op operation = transfer(verb, buffer, key);
    operation.flags = SPINDRIFT_IDEMPOTENT;
    return operation;
}

spindrift_op datagram(Buffer& bytes, unsigned flags = 0) {
    spindrift_op operation = message(bytes, flags);
    operation.verb = SPINDRIFT_DATAGRAM_SEND;
    return operation;
}

// To host 1, with `payload` bytes of ones behind the request and any atomic header.
Buffer rudi_request(const IpAddress& source, const wire::StandardRequest& request, std::size_t payload = 0) {
    const wire::Framer framer{{.source = source, .destination = Network::address_of(1)}, {}};
    Buffer frame(256);
    std::byte* end = write(write(framer.body(frame.data()), wire::Connectionless{}), request);
    if (wire::is_atomic(request.opcode)) end = write(end, wire::Atomic{});
    frame.resize(framer.finish(frame.data(), std::fill_n(end, payload, std::byte{1}), {}));
    return frame;
}

struct Rudi : ::testing::Test {
    Scene net;
    Buffer region = Buffer(300'000);
    std::uint64_t key = net.expose(region, kAllRights);
};

TEST_F(Rudi, MovesEveryByteUnderFaultsAndLeavesNoStateAtTheTarget) {
    net.faults = {.loss = 0.05, .duplicate = 0.05, .reorder = 0.1, .corrupt = 0.01, .mark = 0.05, .trim = 0.02};
    for (const std::size_t size : {0, 1, 16, 4096, 4097, 300'000}) {
        Buffer source = pattern(size, size);
        Buffer back(size);
        ASSERT_EQ(net.perform(idempotent(SPINDRIFT_WRITE, source, key)).status, SPINDRIFT_OK);
        ASSERT_EQ(net.perform(idempotent(SPINDRIFT_READ, back, key)).status, SPINDRIFT_OK);
        EXPECT_TRUE(back == source) << size;
        EXPECT_EQ(net[1].engine.usage(), engine::Usage{});
        net.run_for(1ms);  // for late copies
    }
    EXPECT_EQ(net[1].counters().connections_opened, 0U);
    EXPECT_TRUE(net.drains());
}

TEST_F(Rudi, WorksThroughSharedMemoryAndUnderACreditController) {
    engine::Config config = Network::small_config();
    config.controller = cc::controller("rccc");
    for (const bool shared : {false, true}) {
        Network other{config};
        other.share_memory(shared);
        Buffer source = pattern(region.size(), shared ? 1 : 2);
        Buffer back(source.size());
        const std::uint64_t own_key = other.expose(region, kAllRights);
        EXPECT_EQ(other.perform(idempotent(SPINDRIFT_WRITE, source, own_key)).status, SPINDRIFT_OK);
        EXPECT_EQ(other.perform(idempotent(SPINDRIFT_READ, back, own_key)).status, SPINDRIFT_OK);
        EXPECT_TRUE(back == source);
        EXPECT_EQ(other[1].counters().shared_memory_tx_packets != 0, shared);
    }
}

TEST_F(Rudi, AReadTooLargeForItsTargetGoesByRud) {
    net.restart(1, [](engine::Config& config) { config.payload_mtu = 1024; });
    region = pattern(region.size());
    Buffer back(region.size());
    EXPECT_EQ(net.perform(idempotent(SPINDRIFT_READ, back, net.expose(region, kAllRights))).status, SPINDRIFT_OK);
    EXPECT_TRUE(back == region);
}

TEST_F(Rudi, IsRefusedByARegionThatIsNotIdempotent) {
    Buffer source = pattern(10'000);
    Buffer plain(source.size());
    const std::uint64_t plain_key = net.expose(plain);
    for (const spindrift_verb verb : {SPINDRIFT_WRITE, SPINDRIFT_READ})
        EXPECT_EQ(net.perform(idempotent(verb, source, plain_key | SPINDRIFT_KEY_IDEMPOTENT)).status,
                  SPINDRIFT_NO_RIGHT);
    EXPECT_TRUE(plain == Buffer(plain.size()));
    EXPECT_TRUE(source == pattern(10'000));
}

TEST_F(Rudi, IsRefusedForAnAtomicASendAndANotification) {
    using enum wire::Opcode;
    Buffer buffer(8);
    net.expect(receive(buffer));
    net.expect(transfer(SPINDRIFT_RECEIVE, buffer));
    std::vector<wire::ReturnCode> codes;
    net.filter = [&](Frame& frame) {
        codes.push_back(frame.packet().response().return_code());
        return false;
    };
    for (const wire::Opcode opcode : {atomic, fetching_atomic, send, tagged_send, write})
        net.inject({rudi_request(
            Network::address_of(0),
            {.opcode = opcode, .has_header_data = opcode == write, .match_bits = key, .request_length = 8}, 8)});
    net.run_for(1ms);
    EXPECT_EQ(codes, std::vector(5, wire::ReturnCode::unsupported_op));
    EXPECT_EQ(word_at(region), 0U);
    EXPECT_TRUE(net[1].completions.empty());

    for (const spindrift_verb verb : {SPINDRIFT_WRITE_NOTIFY, SPINDRIFT_SEND, SPINDRIFT_ATOMIC})
        EXPECT_EQ(engine::check(idempotent(verb, buffer, key)), SPINDRIFT_INVALID_ARGUMENT);
}

TEST_F(Rudi, ALateCopyLandsButNotAfterARevoke) {
    Buffer source = pattern(8);
    Frame copy;
    net.filter = [&](Frame& frame) {
        if (frame.from == 0) copy = frame;
        return true;
    };
    net.perform(idempotent(SPINDRIFT_WRITE, source, key));
    for (const bool revoked : {false, true}) {
        if (revoked) net[1].engine.revoke(key);
        std::fill_n(region.begin(), 8, std::byte{});
        net.inject(copy);
        net.run_for(1ms);
        EXPECT_EQ(word_at(region), revoked ? 0 : word_at(source));
    }
}

TEST_F(Rudi, ReadDataThatWaitsForThePortIsNotReadAfterARevoke) {
    const Buffer frame =
        rudi_request(Network::address_of(0), {.opcode = wire::Opcode::read, .match_bits = key, .request_length = 100});
    const engine::RxPacket packet{frame, net.now()};
    net[1].engine.receive({&packet, 1}, net.now());
    net[1].engine.revoke(key);
    std::optional<Frame> answer;
    net.filter = [&](Frame& sent) { return answer = sent, false; };
    net.run_for(1ms);
    EXPECT_EQ(answer.value().packet().ses_response().return_code(), wire::ReturnCode::bad_key);
    EXPECT_TRUE(answer->packet().payload.empty());
}

TEST_F(Rudi, ACancelledWriteIsUnconfirmedAndASilentPeerTimesOut) {
    Buffer source = pattern(region.size());
    net.post(idempotent(SPINDRIFT_WRITE, source, key));
    net.run_for(1us);
    net[0].engine.cancel(0, net.now());
    EXPECT_EQ(net.await().status, SPINDRIFT_CANCELLED_UNCONFIRMED);
    net[1].dead = true;
    EXPECT_EQ(net.perform(idempotent(SPINDRIFT_READ, source, key)).status, SPINDRIFT_PEER_TIMEOUT);
    EXPECT_TRUE(net.drains());
}

TEST_F(Rudi, ATargetServes100000InitiatorsWithNoGrowthInMemory) {
    constexpr std::uint32_t kInitiators = 100'000;
    std::ranges::copy(pattern(region.size()), region.begin());
    engine::Engine& target = net[1].engine;
    std::vector<Buffer> requests;
    for (std::uint32_t each = 0; each < kInitiators; ++each) {
        requests.push_back(rudi_request(
            IpAddress::v4(0x0a00'0000 + each),
            {.opcode = wire::Opcode::read, .buffer_offset = each, .match_bits = key, .request_length = 1024}));
    }
    Frame answer{Buffer(target.max_frame())};
    std::uint32_t served = 0;
    const testing::AllocationCounter allocations;
    for (std::uint32_t each = 0; each < kInitiators; ++each) {
        const engine::RxPacket packet{requests[each], net.now()};
        engine::TxSlot slot{answer.bytes.data(), 0};
        target.receive({&packet, 1}, net.now());
        if (target.transmit({&slot, 1}, net.now()) != 1 ||
            answer.envelope().destination() != IpAddress::v4(0x0a00'0000 + each))
            break;
        served += std::memcmp(answer.packet().payload.data(), &region[each], 1024) == 0 ? 1 : 0;
    }
    EXPECT_EQ(allocations.count(), 0U);
    EXPECT_EQ(served, kInitiators);
    EXPECT_EQ(target.usage(), engine::Usage{});
    // None has taken a place in the table of peers, which has 128.
    for (std::uint32_t each = 0; each < 128; ++each) EXPECT_EQ(target.add_peer({IpAddress::v4(each + 1)}), each);
}

TEST(Uud, ADatagramIsSentOnceAndNeedsAWaitingReceive) {
    Scene net;
    Buffer source = pattern(4096);
    Buffer buffer(4096);
    spindrift_op send = datagram(source, SPINDRIFT_HAS_VALUE);
    send.value = 9, send.queue = 3;
    EXPECT_EQ(net.perform(send).status, SPINDRIFT_OK);
    net.run_for(1ms);
    EXPECT_EQ(net[1].counters().drop_datagram, 1U);

    net.expect(receive(buffer, SPINDRIFT_FROM_PEER));
    net.expect(with_context(receive(buffer), 2));
    net.post(send);
    const spindrift_completion received = net.await(1);
    EXPECT_EQ(std::tuple(received.context, received.length, received.value, received.peer, received.peer_queue),
              std::tuple(2U, 4096U, 9U, net.peer(1, 0), 3));
    EXPECT_TRUE(buffer == source);
    net.run_for(10s);
    EXPECT_EQ(net[0].counters().tx_packets, 2U);
    EXPECT_EQ(net[1].counters().tx_packets, 0U);
}

TEST(Uud, OneBeyondThePayloadMtuIsRefusedAndAFenceOnlyWaitsForItToLeave) {
    Scene net;
    net[1].dead = true;
    Buffer source(4097);
    spindrift_op send = datagram(source);
    send.peer = net.peer(0, 1);
    EXPECT_EQ(net[0].engine.post({&send, 1}, net.now()).status, SPINDRIFT_INVALID_ARGUMENT);
    send.length = 8;
    for (const spindrift_op& each : {send, {.verb = SPINDRIFT_FENCE}, send}) net.post(each);
    for (int each = 0; each < 3; ++each) EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(net.drains());
}

}  // namespace
}  // namespace spindrift::test
