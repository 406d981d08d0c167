// What a service needs of the runtime: sleeping, waking, a descriptor, and shared memory with its neighbours.
#include <gtest/gtest.h>
#include <poll.h>

#include <fstream>
#include <future>

#include "tests/runtime/harness.hpp"
#include "tests/support/footprint.hpp"

namespace spindrift::testing {
namespace {

Node on_udp(Node::Options options = {}) {
    options.insert(
        options.begin(),
        {{"port", "udp:" + std::to_string(20000 + getpid() % 5000)}, {"telemetry", "off"}, {"peer-timeout", "60s"}});
    return Node{options};
}

bool is_readable(int descriptor, int timeout_ms) {
    pollfd wanted{descriptor, POLLIN, 0};
    return poll(&wanted, 1, timeout_ms) == 1;
}

// Gives whether a round trip came to use shared memory alone.
bool comes_to_share(Pair& pair) {
    for (int attempt = 0; attempt < 2000; ++attempt) {
        const std::uint64_t before = pair.count("tx_packets") - pair.count("shared_memory_tx_packets");
        if (!pair.round_trip(100'000)) return false;
        if (pair.count("tx_packets") - pair.count("shared_memory_tx_packets") == before) return true;
    }
    return false;
}

class EachProgress : public ::testing::TestWithParam<const char*> {
protected:
    Node::Options options() const { return {{"progress", GetParam()}, {"idle", "sleep"}}; }
};
INSTANTIATE_TEST_SUITE_P(Service, EachProgress, ::testing::Values("auto", "inline", "worker"));

TEST_P(EachProgress, WakeEndsOneWait) {
    Endpoint endpoint = on_udp(options()).open_endpoint();
    endpoint.wake();
    EXPECT_FALSE(endpoint.wait());
    for (const auto asleep_for : {0ms, 3ms, 40ms}) {
        auto waiting = std::async(std::launch::async, [&] { return endpoint.wait().has_value(); });
        EXPECT_EQ(waiting.wait_for(asleep_for), std::future_status::timeout);
        endpoint.wake();
        EXPECT_FALSE(waiting.get());
    }
}

TEST_P(EachProgress, AnEventLoopServesAndThenRests) {
    for (const char* shared : {"on", "off"}) {
        Endpoint server = on_udp(options()).open_endpoint();
        Endpoint client = on_udp({{"shared-memory", shared}}).open_endpoint();
        const int descriptor = server.descriptor();
        std::array<Completion, 1> done{};
        std::array<std::byte, 8> message{};
        std::array<std::byte, 8> inbox{};
        for (int round = 0; round < 4; ++round) {
            ASSERT_EQ(server.post(op::receive_message(inbox)), SPINDRIFT_OK);
            int looks = 0;
            for (; looks < 10'000 && is_readable(descriptor, 20); ++looks) ASSERT_EQ(server.poll(done), 0U);
            EXPECT_LT(looks, 10'000) << "it never stops being readable";

            ASSERT_EQ(client.post(op::send_message(client.add_peer(server.address()), message)), SPINDRIFT_OK);
            bool received = false;
            for (looks = 0; looks < 10'000 && !received && is_readable(descriptor, 30'000); ++looks) {
                while (server.poll(done) != 0) received = true;
            }
            ASSERT_TRUE(received);
            EXPECT_EQ(client.wait().value().status, SPINDRIFT_OK);
        }
    }
}

// The descriptor's own timer is a second away, so only the bell can have made it readable.
TEST(Sleep, AFrameThatASiblingReadWakesItsOwner) {
    Node node = on_udp({{"progress", "inline"}, {"endpoints", "2"}});
    Endpoint busy = node.open_endpoint();
    Endpoint sleeper = node.open_endpoint();
    Endpoint client = on_udp({{"progress", "inline"}, {"shared-memory", "off"}}).open_endpoint();
    const int descriptor = sleeper.descriptor();
    std::array<Completion, 1> done{};
    for (int look = 0; look < 100 && is_readable(descriptor, 20); ++look) ASSERT_EQ(sleeper.poll(done), 0U);

    const std::array<std::byte, 8> message{};
    ASSERT_EQ(client.post(op::send_message(client.add_peer(sleeper.address()), message)), SPINDRIFT_OK);
    for (int look = 0; look < 100'000 && busy.counters().at("strays_handed") == 0; ++look) {
        ASSERT_EQ(client.poll(done) + busy.poll(done), 0U);
    }
    EXPECT_TRUE(is_readable(descriptor, 0));
}

std::uint64_t times_asleep() {
    std::uint64_t total = 0;
    for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
        std::string name;
        std::ifstream{thread.path() / "comm"} >> name;
        if (!name.starts_with("spindrift-") && thread.path().filename() != std::to_string(gettid())) continue;
        std::ifstream status{thread.path() / "status"};
        for (std::string word; status >> word;) {
            if (std::uint64_t count = 0; word == "voluntary_ctxt_switches:" && status >> count) total += count;
        }
    }
    return total;
}

// Naps of a millisecond would make it 300 for each thread. A busy machine can only lower the count.
TEST_P(EachProgress, IdleThreadsSleepUntilThereIsWork) {
    Pair pair{on_udp(options()).open_endpoint(), on_udp().open_endpoint()};
    pair.polls_target = false;
    ASSERT_TRUE(pair.round_trip(100));
    pair.initiator.wait(50ms);
    const std::uint64_t before = times_asleep();
    pair.initiator.wait(300ms);
    EXPECT_LT(times_asleep() - before, 100U);
    EXPECT_TRUE(pair.round_trip(100));
}

TEST(SharedMemory, IsChosenUnlessEitherEndMustSeeEveryFrame) {
    Pair usual{on_udp().open_endpoint(), on_udp().open_endpoint()};
    EXPECT_TRUE(comes_to_share(usual));
    for (const auto& setting : Node::Options{{"shared-memory", "off"}, {"capture", "/dev/null"}, {"loss", "0.001"}}) {
        Pair pair{on_udp().open_endpoint(), on_udp({setting}).open_endpoint()};
        for (int round = 0; round < 20; ++round) ASSERT_TRUE(pair.round_trip(100'000));
        EXPECT_EQ(pair.count("shared_memory_tx_packets"), 0U) << setting.first;
    }
}

TEST(SharedMemory, ARevokeIsFinalAndAnEndIsToldAtOnce) {
    const std::size_t descriptors = open_descriptors();
    {
        Pair pair{on_udp().open_endpoint(), on_udp().open_endpoint()};
        ASSERT_TRUE(comes_to_share(pair));
        pair.region.revoke();
        const std::vector<std::byte> before = pair.memory;
        const std::vector<std::byte> data = pattern(100'000, 99);
        EXPECT_EQ(pair.finish(op::write(pair.remote, 0, data)).status, SPINDRIFT_BAD_KEY);
        EXPECT_TRUE(pair.memory == before);

        ASSERT_EQ(pair.initiator.post(op::watch_peer(pair.remote.peer)), SPINDRIFT_OK);
        pair.target = pair.initiator;
        EXPECT_EQ(pair.initiator.wait(30s).value().status, SPINDRIFT_PEER_GONE);
        EXPECT_EQ(pair.finish(op::write(pair.remote, 0, data)).status, SPINDRIFT_PEER_GONE);
    }
    EXPECT_EQ(open_descriptors(), descriptors);
}

TEST(OneAddress, LaterNodesGetFurtherNumbersAndALife) {
    const Node::Options at{{"address", "127.0.0.77"}, {"endpoints", "2"}, {"shared-memory", "off"}};
    std::array nodes{on_udp(at), on_udp(at), on_udp(at)};
    std::vector<Endpoint> endpoints;
    std::vector<std::string> places;
    for (Node& node : nodes) {
        for (int each = 0; each < 2; ++each) {
            const std::string address = endpoints.emplace_back(node.open_endpoint()).address();
            EXPECT_EQ(address.find('@') != std::string::npos, &node != nodes.data());
            places.push_back(address.substr(0, address.find('@')));
        }
    }
    EXPECT_EQ(places, (std::vector<std::string>{"127.0.0.77", "127.0.0.77#1", "127.0.0.77#64", "127.0.0.77#65",
                                                "127.0.0.77#72", "127.0.0.77#73"}));
    for (const Endpoint& from : endpoints) {
        for (const Endpoint& to : endpoints) {
            Pair pair{from, to};
            EXPECT_EQ(pair.remote.peer, pair.initiator.add_peer(to.address()));
            EXPECT_EQ(pair.remote.length, pair.memory.size());
            EXPECT_TRUE(pair.round_trip(20'000)) << from.address() << " to " << to.address();
        }
    }
    EXPECT_REFUSED(on_udp({{"address", "127.0.0.77"}, {"endpoints", "9"}}), "at most 8 endpoints");
    for (const char* wrong : {"127.0.0.77@12345", "127.0.0.77@12345g", "127.0.0.77@", "127.0.0.77@123456#1"})
        EXPECT_REFUSED(endpoints[0].add_peer(wrong), "not a peer's address");
}

}  // namespace
}  // namespace spindrift::testing
