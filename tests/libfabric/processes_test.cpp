#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "tests/libfabric/server.hpp"

namespace spindrift::testing {
namespace {

TEST(Processes, EachServiceFindsItsServerAgainAndAgain) {
    const Server first{{}, 0};
    const Server second{{}, 1};
    const std::string message = pattern(300'000);
    for (const Server* const server : {&second, &first, &second})
        EXPECT_TRUE(Client{*server}.call(kEcho, message) == message);
}

TEST(Processes, ASecondTakerOfAServiceIsReachedByItsName) {
    const Server server;
    const Rank rival{ask(hints_for(FI_TAGGED), nullptr, server.service.c_str(), FI_SOURCE)};
    fi_addr_t to_server = 0;
    ASSERT_EQ(fi_av_insertsvc(rival.addresses.get(), "127.0.0.1", server.service.c_str(), &to_server, 0, nullptr), 1);
    std::string name = rival.name();
    ASSERT_EQ(fi_tinject(rival.endpoint.get(), name.data(), name.size(), to_server, kHello), 0);
    ASSERT_EQ(fi_trecv(rival.endpoint.get(), name.data(), name.size(), nullptr, 0, kHello, 0, nullptr), 0);
    EXPECT_EQ(rival.next().err, 0);
    EXPECT_NE(name, rival.name());
}

TEST(Processes, ARankThatComputesIsNotTakenForDead) {
    const Variable timeout{"SPINDRIFT_PEER_TIMEOUT", "600ms"};
    const Server server{{timeout.assignment}};
    const Client client{server};
    client.tell(kCompute, 2000);
    const std::string message = pattern(300'000);
    EXPECT_TRUE(client.call(kEcho, message) == message);
}

TEST(Processes, ADeadRankGivesErrors) {
    const Variable timeout{"SPINDRIFT_PEER_TIMEOUT", "600ms"};
    Server server;
    const Client client{server};
    server.process.signal(SIGKILL);
    server.process.wait();
    char byte = 0;
    ASSERT_EQ(fi_trecv(client.endpoint.get(), &byte, 1, nullptr, client.to_server, kEcho, 0, &byte), 0);
    const fi_cq_err_entry receive = client.next();
    EXPECT_EQ(std::tie(receive.op_context, receive.err), std::tuple(&byte, FI_ETIMEDOUT));
    ASSERT_EQ(fi_tsend(client.endpoint.get(), &byte, 1, nullptr, client.to_server, kEcho, &server), 0);
    const fi_cq_err_entry send = client.next();
    EXPECT_EQ(std::tie(send.op_context, send.err), std::tuple(&server, FI_ETIMEDOUT));
}

TEST(Processes, AFloodIsPushedBackAndArrivesInOrder) {
    const Variable memory{"SPINDRIFT_UNEXPECTED_MEMORY", "1MiB"};
    Server server{{"SPINDRIFT_LOSS=1%"}};
    const Client client{server};
    constexpr unsigned kCount = 1500;
    client.tell(kFlood, kCount);
    ASSERT_TRUE(server.process.await("posted"));
    usleep(300'000);
    EXPECT_EQ(server.process.output().find("flooded"), std::string::npos);
    for (unsigned i = 0; i < kCount; ++i) {
        std::string message(kFloodBytes, 0);
        ASSERT_EQ(
            fi_trecv(client.endpoint.get(), message.data(), kFloodBytes, nullptr, FI_ADDR_UNSPEC, kFlood, 0, nullptr),
            0);
        ASSERT_EQ(client.next().err, 0);
        ASSERT_TRUE(message == pattern(kFloodBytes, i)) << i;
    }
    client.tell(kQuit, 0);
    const Outcome outcome = server.process.wait();
    EXPECT_TRUE(outcome.status == 0 && outcome.prints("flooded")) << outcome;
}

TEST(Processes, ClosingDeliversWhatWasInjectedToAPeerThatIsSlowToAnswer) {
    Server server;
    std::optional<Client> client{server};
    server.process.signal(SIGSTOP);
    usleep(100'000);
    ASSERT_EQ(fi_tinject(client->endpoint.get(), "late", 4, client->to_server, kPrint), 0);
    client->endpoint.reset();
    server.process.signal(SIGCONT);
    client.reset();
    EXPECT_TRUE(server.process.await("late"));
}

TEST(Processes, ExitingWithoutClosingStillAnswersAndCounts) {
    const TemporaryFolder stats;
    Server server{{"SPINDRIFT_STATS_DIR=" + stats.path(), "ASAN_OPTIONS=detect_leaks=0"}};
    const Client client{server};
    client.call(kExit, "");
    EXPECT_EQ(server.process.wait().status, 0);
    const Json counts = Json::parse(stats.read(std::to_string(server.process.pid()) + ".json"));
    EXPECT_GE(counts["counters"]["rx_packets"].count(), 2U);
}

TEST(Processes, AWrongSettingIsNamed) {
    const Outcome outcome = run({"env", "SPINDRIFT_CC=nssc", build_path("tests/libfabric/peer"), "0"});
    EXPECT_NE(outcome.status, 0);
    EXPECT_TRUE(outcome.says("nscc")) << outcome;
}

}  // namespace
}  // namespace spindrift::testing
