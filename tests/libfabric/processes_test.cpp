#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "tests/libfabric/server.hpp"
#include "tests/support/two_hosts.hpp"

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

TEST(Processes, AtOneAddressAreToldApartByTheirNamesAndTheTextOfThose) {
    const Server first;
    Server second;
    ASSERT_TRUE(second.process.await("another process was at"));
    const Rank rank{FI_TAGGED};
    std::string text(100, 0);
    std::size_t size = text.size();
    fi_av_straddr(rank.addresses.get(), second.name().data(), text.data(), &size);
    fi_addr_t by_text = 0;
    ASSERT_EQ(fi_av_insertsvc(rank.addresses.get(), text.c_str(), nullptr, &by_text, 0, nullptr), 1);
    must(fi_tsend(rank.endpoint.get(), "by text", 7, nullptr, by_text, kPrint, nullptr));
    EXPECT_EQ(rank.next().err, 0);
    EXPECT_TRUE(second.process.await("by text"));
    EXPECT_EQ(rank.add(second.name()), by_text);
    EXPECT_NE(rank.add(first.name()), by_text);
    for (const char* const number : {"65", "4096", "x"}) {
        const std::string wrong = std::string{"fi_sockaddr_in://127.0.0.1:9?endpoint="} + number;
        EXPECT_EQ(fi_av_insertsvc(rank.addresses.get(), wrong.c_str(), nullptr, &by_text, 0, nullptr), 0) << number;
    }
}

TEST(Processes, OneOnTheNetworkFindsAServiceOfItsHost) {
    SKIP_WITHOUT_HOSTS();
    const TwoHosts hosts;
    const Server server{hosts.server.inside({})};
    // Only that thread moves to the host.
    std::async(std::launch::async, [&] {
        const std::string path = "/proc/" + std::to_string(server.process.pid()) + "/ns/net";
        const int network = open(path.c_str(), O_RDONLY | O_CLOEXEC);
        ASSERT_EQ(setns(network, CLONE_NEWNET), 0);
        close(network);
        const Rank rank = [] {
            const Variable interface { "SPINDRIFT_INTERFACE", "eth0" };
            return Rank{FI_TAGGED};
        }();
        std::string name = rank.name();
        EXPECT_EQ(name.substr(4, 4), std::string({'\xc6', 18, 1, 101}));
        fi_addr_t to_server = 0;
        ASSERT_EQ(fi_av_insertsvc(rank.addresses.get(), "localhost", server.service.c_str(), &to_server, 0, nullptr),
                  1);
        must(fi_tinject(rank.endpoint.get(), name.data(), name.size(), to_server, kHello));
        must(fi_trecv(rank.endpoint.get(), name.data(), name.size(), nullptr, FI_ADDR_UNSPEC, kHello, 0, nullptr));
        EXPECT_EQ(rank.next().err, 0);
        EXPECT_EQ(rank.add(name), to_server);
    }).get();
}

// Naps of a millisecond would make a thousand, for each of the reader and the pump.
TEST(Processes, OneThatWaitsSleeps) {
    const Rank rank{ask(hints_for(FI_TAGGED)), {.wait = FI_WAIT_FD}};
    const auto sleeps = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_nvcsw;
    };
    fi_cq_tagged_entry entry{};
    ASSERT_EQ(fi_cq_sread(rank.queue.get(), &entry, 1, nullptr, 50), -FI_EAGAIN);
    const long before = sleeps();
    ASSERT_EQ(fi_cq_sread(rank.queue.get(), &entry, 1, nullptr, 1000), -FI_EAGAIN);
    EXPECT_LT(sleeps() - before, 300);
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
