// Peers and paths that are not as we expect. No byte lands that was not sent, and the status names the cause.

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

using wire::List;
using wire::ResponseOpcode;
using wire::ReturnCode;

constexpr auto kMessage = static_cast<spindrift_verb>(SPINDRIFT_MESSAGE_SEND);

struct Answered {
    spindrift_verb verb;
    unsigned flags;
    wire::Response response;
    spindrift_status status;
};

TEST(Responses, AnOkThatTookLessThanAllIsNoSuccess) {
    constexpr auto kResponse = ResponseOpcode::response;
    const std::vector<Answered> cases{
        {kMessage, SPINDRIFT_DEFERRABLE, {List::overflow, kResponse}, SPINDRIFT_NO_RECEIVE},
        {kMessage, 0, {List::overflow, kResponse}, SPINDRIFT_NO_RECEIVE},
        {kMessage, 0, {.list = List::overflow, .opcode = kResponse, .modified_length = 100}, SPINDRIFT_OK},
        {kMessage, 0, {.opcode = kResponse, .modified_length = 40}, SPINDRIFT_OK},
        {SPINDRIFT_SEND, 0, {.opcode = kResponse, .modified_length = 40}, SPINDRIFT_TOO_LONG},
        {SPINDRIFT_WRITE, 0, {.opcode = kResponse, .modified_length = 40}, SPINDRIFT_REMOTE_ERROR},
        {SPINDRIFT_WRITE, 0, {.modified_length = 40}, SPINDRIFT_REMOTE_ERROR},
        {SPINDRIFT_WRITE, 0, {.modified_length = 100}, SPINDRIFT_OK},
        {SPINDRIFT_READ, 0, {.opcode = kResponse, .modified_length = 40}, SPINDRIFT_REMOTE_ERROR},
        {SPINDRIFT_ATOMIC, 0, {.opcode = kResponse}, SPINDRIFT_REMOTE_ERROR},
        {SPINDRIFT_WRITE,
         0,
         {.opcode = ResponseOpcode::no_response, .return_code = ReturnCode::bad_key},
         SPINDRIFT_BAD_KEY},
        {SPINDRIFT_WRITE,
         0,
         {.opcode = kResponse, .return_code = ReturnCode::permission_violation},
         SPINDRIFT_NO_RIGHT},
        {SPINDRIFT_WRITE, 0, {.opcode = kResponse, .return_code = ReturnCode::unsupported_size}, SPINDRIFT_BAD_RANGE},
        {SPINDRIFT_WRITE, 0, {.opcode = kResponse, .return_code = ReturnCode::cancelled}, SPINDRIFT_REMOTE_ERROR},
    };
    for (const Answered& each : cases) {
        Network net;
        Buffer local = pattern(100);
        Buffer region(local.size());
        net.post(transfer(SPINDRIFT_RECEIVE, region), 1, 0);
        net.filter = [&](Frame& frame) {
            if (frame.is_ack() && frame.packet().next_header == wire::NextHeader::response) {
                write(frame.bytes.data() + (frame.packet().ses - frame.bytes.data()), each.response);
                frame.reseal();
            }
            return frame.from == 0 || !frame.is_request();
        };
        spindrift_op operation = transfer(each.verb, local, net.expose(region));
        operation.flags = static_cast<std::uint16_t>(each.flags);
        EXPECT_EQ(net.perform(operation).status, each.status) << "case " << &each - cases.data();
    }
}

TEST(Mismatch, EndsThatDifferInCrcWriteNothingAndSaySo) {
    for (const engine::Profile profile : {engine::Profile::ip, engine::Profile::local}) {
        for (const std::size_t without : {0, 1}) {
            engine::Config config = Network::small_config();
            config.profile = profile;
            config.kernel_frames = true;
            Network net{config};
            net.restart(without, [](engine::Config& own) { own.format.protection = wire::Protection::none; });
            Buffer local = pattern(20'000);
            Buffer region(local.size());
            const std::uint64_t key = net.expose(region);
            const Time start = net.now();
            for (const spindrift_op& operation :
                 {transfer(SPINDRIFT_WRITE, local, key), transfer(SPINDRIFT_READ, local, key), fetch_add(key)})
                EXPECT_EQ(net.perform(operation).status, SPINDRIFT_CRC_MISMATCH);
            EXPECT_LT(net.now() - start, 1ms);
            EXPECT_TRUE(region == Buffer(region.size()));
        }
    }
}

TEST(Mismatch, AWriteWithAShortenedPacketDoesNotSucceed) {
    Network net;
    Buffer local = pattern(4096 + 8);
    Buffer region(2 * local.size());
    net.filter = [](Frame& frame) {
        if (!frame.is_request()) return true;
        // Each packet claims eight bytes more in all, and the last to start that much later.
        const wire::StandardRequestView header = frame.packet().standard_request();
        std::byte* const at = frame.bytes.data() + (header.data() - frame.bytes.data());
        if (!header.start_of_message()) store_be(at + 36, header.message_offset() + 8);
        store_be(at + 40, header.request_length() + 8);
        frame.reseal();
        return true;
    };
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, local, net.expose(region))).status, SPINDRIFT_BAD_RANGE);
}

TEST(Mismatch, AReadAcrossDifferingMtusSucceeds) {
    for (const std::size_t narrow : {0, 1, 2}) {  // the reader, the target, or only the path
        for (const std::size_t size : {2000, 5000, 70'000, 3'000'000}) {
            engine::Config config = Network::small_config();
            config.peer_timeout = 20ms;
            Network net{config};
            if (narrow < 2) net.restart(narrow, [](engine::Config& own) { own.payload_mtu = 1344; });
            net.filter = [](const Frame& frame) { return frame.bytes.size() <= 1514; };
            Buffer region = pattern(size);
            Buffer local(size);
            const std::uint64_t key = net.expose(region);
            for (int depth = 0; depth < 8; ++depth) net.post(transfer(SPINDRIFT_READ, local, key));
            for (int depth = 0; depth < 8; ++depth)
                EXPECT_EQ(net.await().status, SPINDRIFT_OK) << narrow << ", " << size;
            EXPECT_TRUE(local == region);
        }
    }
}

TEST(Mismatch, APeerThatAnswersJustBeforeTheTimeoutIsNotTakenForANarrowPath) {
    Network net;
    Buffer local = pattern(4096);
    const Time back = net.now() + Network::small_config().peer_timeout * 7 / 8;
    net.filter = [&](const Frame& frame) { return net.now() > back && !frame.is_request(); };
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, local, net.expose(local))).status, SPINDRIFT_PEER_TIMEOUT);
}

TEST(TooBig, AFalseReportFailsNothing) {
    Network net;
    net.faults.loss = 0.05;
    Buffer local = pattern(100'000);
    Buffer region(local.size());
    const std::uint64_t key = net.expose(region);
    for (int round = 0; round < 20; ++round) {
        net.post(transfer(SPINDRIFT_WRITE, local, key));
        net.post(transfer(SPINDRIFT_ATOMIC, local, key));
        net[1].stalled_until = net.now() + (round % 2 == 0 ? 0s : 1s);
        net.run_for(3us);
        net[0].engine.note_too_big(Network::address_of(1), 576, net.now());
        for (int each = 0; each < 2; ++each) ASSERT_EQ(net.await().status, SPINDRIFT_OK);
    }
}

TEST(TooBig, ATrueReportSoonLowersTheSize) {
    Network net;
    net.filter = [&](const Frame& frame) {
        if (frame.bytes.size() > 1514) net[0].engine.note_too_big(Network::address_of(1), 1500, net.now());
        return frame.bytes.size() <= 1514;
    };
    Buffer local(100'000);
    const std::uint64_t key = net.expose(local);
    const Time start = net.now();
    net.post(fetch_add(key));
    net.post(transfer(SPINDRIFT_WRITE, local, key));
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_LT(net.now() - start, 2ms);
}

}  // namespace
}  // namespace spindrift::test
