// Message sends on RUD.
#include "tests/messages/scene.hpp"

namespace spindrift::test {
namespace {

TEST(UnorderedMessages, MeetTheirReceivesEarlyOrLateUnderFaults) {
    Scene net;
    net.faults = {.loss = 0.05, .duplicate = 0.05, .reorder = 0.2};
    net.filter = [](Frame& frame) {
        EXPECT_NE(frame.packet().type, wire::PdsType::rod_request);
        return true;
    };
    Buffer plain(8);
    net.expect(transfer(SPINDRIFT_RECEIVE, plain));  // which none of them may take
    for (const std::size_t size : {0, 8, 4096, 4097, 500'000}) {
        for (const unsigned tagged : {0U, unsigned{SPINDRIFT_TAGGED}}) {
            for (const Duration late : {0ms, 1ms, 12'000ms}) {
                Buffer source = pattern(size, late.count());
                Buffer buffer(size);
                spindrift_op send = message(source, SPINDRIFT_UNORDERED | SPINDRIFT_HAS_VALUE | tagged, 5);
                send.value = 77;
                net.post(send);
                net.run_for(late);
                if (late > 1s) {
                    EXPECT_EQ(net[0].completions.empty(), size > 4096);
                }
                const spindrift_completion received = net.take(receive(buffer, tagged, 5));
                ASSERT_EQ(std::tuple(received.status, received.length, received.value),
                          std::tuple(SPINDRIFT_OK, size, 77U));
                EXPECT_TRUE(buffer == source);
                EXPECT_EQ(net.await().status, SPINDRIFT_OK);
            }
        }
    }
    net[1].engine.cancel(0, net.now());
    EXPECT_TRUE(net.drains());
}

TEST(UnorderedMessages, ADeferredOneCanBePeekedAtDiscardedCutShortOrWithdrawn) {
    Scene net;
    Buffer source = pattern(20'000);
    Buffer none;
    Buffer small(100);
    const auto send = [&] {
        net.post(message(source, SPINDRIFT_UNORDERED));
        net.run_for(1ms);
    };
    send();
    EXPECT_EQ(net.take(receive(none, SPINDRIFT_PEEK | SPINDRIFT_DISCARD)).length, source.size());
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);

    send();
    EXPECT_EQ(net.take(receive(small)).status, SPINDRIFT_TOO_LONG);
    EXPECT_TRUE(small == pattern(100));
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);

    send();
    net[0].engine.cancel(0, net.now());
    EXPECT_EQ(net.await().status, SPINDRIFT_CANCELLED);
    EXPECT_EQ(net.take(receive(small)).status, SPINDRIFT_REMOTE_ERROR);
    EXPECT_TRUE(net.drains());
}

TEST(UnorderedMessages, AMatchedOneWaitsForItsReceiveAndEndsWhenItsReceiverCloses) {
    Scene net;
    Buffer source = pattern(8);
    net.post(message(source, SPINDRIFT_UNORDERED | SPINDRIFT_MATCHED));
    net.run_for(1s);
    EXPECT_TRUE(net[0].completions.empty());
    net[1].engine.shut_down(net.now());
    EXPECT_EQ(net.await().status, SPINDRIFT_NO_ENDPOINT);
    EXPECT_TRUE(net.drains());
}

}  // namespace
}  // namespace spindrift::test
