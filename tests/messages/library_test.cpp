#include <gtest/gtest.h>

#include "spindrift/spindrift.hpp"

namespace spindrift {
namespace {

using namespace std::chrono_literals;

class Library : public testing::TestWithParam<const char*> {
protected:
    static Completion await(Endpoint& endpoint, Endpoint& other) {
        Completion done{};
        for (int turn = 0; turn < 100'000; ++turn) {
            spindrift_poll(other.get(), nullptr, 0);
            if (spindrift_wait(endpoint.get(), &done, 1, 200'000) == 1) return done;
        }
        throw std::runtime_error{"no completion came"};
    }

    Node node_{{{"progress", GetParam()}, {"max-operations", "4"}, {"telemetry", "off"}}};
    Endpoint first_ = node_.open_endpoint();
    Endpoint second_ = node_.open_endpoint();
};

TEST_P(Library, QuietInjectedMessagesGiveTheirRoomBack) {
    const Peer peer = first_.add_peer(second_.address());
    spindrift_op_counter counter = 0;
    ASSERT_EQ(spindrift_op_counter_open(first_.get(), &counter), SPINDRIFT_OK);
    constexpr std::uint64_t kCount = 40;
    for (std::uint64_t number = 0; number < kCount; ++number) {
        std::uint64_t word = number;
        Op send = op::send_message(peer, std::as_bytes(std::span{&word, 1}));
        send.flags = SPINDRIFT_INJECT | SPINDRIFT_QUIET;
        send.counter = counter;
        for (int tries = 0; tries < 100'000 && first_.post(send) == SPINDRIFT_TRY_AGAIN; ++tries)
            spindrift_wait(first_.get(), nullptr, 0, 100'000);
        word = kCount;
        ASSERT_EQ(second_.post(op::receive_message(std::as_writable_bytes(std::span{&word, 1}))), SPINDRIFT_OK);
        ASSERT_EQ(await(second_, first_).status, SPINDRIFT_OK);
        ASSERT_EQ(word, number);
    }
    ASSERT_EQ(first_.post(op::fence(peer)), SPINDRIFT_OK);
    EXPECT_EQ(await(first_, second_).verb, SPINDRIFT_FENCE);
    spindrift_counts counts{};
    EXPECT_EQ(spindrift_op_counter_read(first_.get(), counter, &counts), SPINDRIFT_OK);
    EXPECT_EQ(counts.successes, kCount);
    EXPECT_EQ(spindrift_op_counter_close(first_.get(), counter), SPINDRIFT_OK);
    EXPECT_EQ(spindrift_op_counter_read(first_.get(), counter, &counts), SPINDRIFT_NOT_FOUND);
}

TEST_P(Library, AnEndpointSendsToItself) {
    const Peer self = first_.add_peer(first_.address());
    const std::vector<std::byte> sent(100'000, std::byte{7});
    std::vector<std::byte> got(sent.size());
    Op send = op::send_tagged(self, sent, 0x1207);
    send.flags |= SPINDRIFT_QUIET;
    ASSERT_EQ(first_.post(send), SPINDRIFT_OK);
    ASSERT_EQ(first_.post(op::receive_tagged(got, 0x1200, 0xff)), SPINDRIFT_OK);
    const Completion done = await(first_, second_);
    EXPECT_EQ(std::tuple(done.status, done.tag, done.peer), std::tuple(SPINDRIFT_OK, 0x1207U, self));
    EXPECT_EQ(got, sent);
}

INSTANTIATE_TEST_SUITE_P(Progress, Library, testing::Values("inline", "auto", "worker"));

}  // namespace
}  // namespace spindrift
