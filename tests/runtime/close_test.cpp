// What closing does about messages that have no completion to wait for.

#include <gtest/gtest.h>

#include "tests/runtime/harness.hpp"

namespace spindrift::testing {
namespace {

// Two nodes on one virtual clock. Each reading by the sender moves it on, and gives the receiver its turn.
class Closing : public ::testing::Test {
protected:
    static constexpr int kMessages = 500;

    void open(const Node::Options& options = {}, std::size_t messages = kMessages) {
        port::Link link = link_over({std::make_shared<Cable>()});
        const auto open_end = [&](std::size_t end, Node::Options all, const Clock& clock) {
            port::Link own(1);
            own[0] = std::move(link[end]);
            all.insert(all.end(), {{"progress", "inline"},
                                   {"idle", "spin"},
                                   {"unexpected-memory", "128KiB"},
                                   {"address", "198.18.0." + std::to_string(end + 1)}});
            return Node{std::make_shared<spindrift_node>(settings::load_settings(all), std::move(own), clock)};
        };
        receiver = open_end(1, {{"linger", "0"}}, Clock{[this] { return now; }}).open_endpoint();
        node = open_end(0, options, Clock{[this] { return tick(); }});
        Error::unless_ok(spindrift_endpoint_open(node->get(), &sender));

        Op send = op::send_message({}, bytes);
        send.flags = SPINDRIFT_INJECT | SPINDRIFT_QUIET;
        Error::unless_ok(spindrift_peer_add(sender, receiver->address().c_str(), &send.peer));
        ASSERT_EQ(spindrift_post(sender, std::vector(messages, send).data(), messages, nullptr), messages);
    }

    Time tick() {
        now += 5ms;
        if (now >= next_receive && posted < most) {
            next_receive = now + 20ms;
            posted += receiver->post(op::receive_message(bytes)) == SPINDRIFT_OK ? 1 : 0;
        }
        for (Completion done{}; receiver->poll({&done, 1}) == 1;) received += done.status == SPINDRIFT_OK ? 1 : 0;
        return now;
    }
    int received_in_the_end() {
        for (const Time end = now + 20s; now < end;) tick();
        return received;
    }

    Time now = time_at(1);
    Time next_receive = now + 1s;
    int most = kMessages;
    int posted = 0;
    int received = 0;
    std::array<std::byte, 256> bytes{};
    LogRecorder log;
    std::optional<Endpoint> receiver;
    std::optional<Node> node;
    spindrift_endpoint* sender = nullptr;
};

TEST_F(Closing, AnEndpointWaitsForAsLongAsItsPeerTakesMessages) {
    open();
    spindrift_endpoint_close(sender);
    EXPECT_GT(now, time_at(0) + 10s) << "twice peer-timeout";
    EXPECT_EQ(received_in_the_end(), kMessages);
    EXPECT_FALSE(log.saw("have not taken"));
}

TEST_F(Closing, SoDoesANode) {
    open();
    node.reset();
    EXPECT_EQ(received_in_the_end(), kMessages);
}

TEST_F(Closing, OneLongTransferIsProgressToo) {
    for (const bool is_message : {true, false}) {
        most = 0;
        open({{"class-gbps", "0.001,0,0,0"}}, 0);
        std::vector<std::byte> data = pattern(1 << 20, 1);
        std::vector<std::byte> landed(data.size());
        const Region region = receiver->expose(landed);
        std::array<spindrift_piece, 2> pieces{{{data.data(), 8, 0}, {&data[8], data.size() - 8, 8}}};
        Op op = op::send_message({}, data);
        if (!is_message)
            op = {.verb = SPINDRIFT_WRITE,
                  .flags = SPINDRIFT_PIECES,
                  .buffer = pieces.data(),
                  .length = 2,
                  .key = region.key()};
        op.flags |= SPINDRIFT_QUIET;
        Error::unless_ok(spindrift_peer_add(sender, receiver->address().c_str(), &op.peer));
        ASSERT_EQ(receiver->post(op::receive_message(landed)), SPINDRIFT_OK);
        ASSERT_EQ(spindrift_post(sender, &op, 1, nullptr), 1U);
        const Time start = now;
        node.reset();
        EXPECT_GT(now - start, 7s);
        EXPECT_TRUE(landed == data);
    }
}

TEST_F(Closing, ItGivesUpOnAPeerThatHasStoppedAndSaysSo) {
    most = 0;
    open();
    spindrift_endpoint_close(sender);
    EXPECT_LT(now, time_at(0) + 7s);
    EXPECT_TRUE(log.saw("have not taken"));
}

TEST_F(Closing, LingerBoundsTheWait) {
    open({{"linger", "500ms"}});
    spindrift_endpoint_close(sender);
    EXPECT_LT(now, time_at(0) + 1200ms);
    EXPECT_TRUE(log.saw("have not taken"));
}

}  // namespace
}  // namespace spindrift::testing
