// A name means one life of one process.
#include <csignal>

#include "tests/libfabric/server.hpp"

namespace spindrift::testing {
namespace {

int error_of_inserting(const Rank& rank, const std::string& name) {
    int error = 0;
    fi_av_insert(rank.addresses.get(), name.data(), 1, nullptr, FI_SYNC_ERR, &error);
    return error;
}

int error_of_printing(const Rank& rank, fi_addr_t to, const std::string& text) {
    must(fi_tsend(rank.endpoint.get(), text.data(), text.size(), nullptr, to, kPrint, nullptr));
    return rank.next().err;
}

TEST(Names, OneOfAnotherLifeAtThisProcesssAddressIsRefused) {
    const std::string host = std::to_string(getpid() / 256 % 256) + '.' + std::to_string(getpid() % 256);
    for (const std::string& text : {"127.7." + host, "198.19." + host, "fd00::ffff:0.8." + host}) {
        const Variable address{"SPINDRIFT_ADDRESS", text.c_str()};
        const std::string earlier = Rank{FI_MSG}.name();
        const Rank later{FI_MSG};
        EXPECT_EQ(error_of_inserting(later, earlier), FI_EHOSTUNREACH) << text;
        EXPECT_EQ(error_of_inserting(later, later.name()), 0) << text;
    }
}

TEST(Names, WhatIsHeldForAnAnswerIsSentWithoutAFurtherCallOrCancelled) {
    Server server;
    const Client client{server};
    server.process.signal(SIGSTOP);
    usleep(100'000);
    std::string text = "kept";
    ASSERT_EQ(fi_tsend(client.endpoint.get(), "cancelled", 9, nullptr, client.to_server, kPrint, &text), 0);
    ASSERT_EQ(fi_tinject(client.endpoint.get(), text.data(), text.size(), client.to_server, kPrint), 0);
    text = "lost";
    ASSERT_EQ(fi_cancel(&client.endpoint->fid, &text), 0);
    EXPECT_EQ(client.next().err, FI_ECANCELED);
    server.process.signal(SIGCONT);
    ASSERT_TRUE(server.process.await("kept"));
    EXPECT_EQ(server.process.output().find("cancelled"), std::string::npos);
}

// A second server takes the first one's address and port, after that has quit or, with the parameter, was killed.
struct LaterLife : ::testing::TestWithParam<bool> {
    LaterLife() {
        client.call(kEcho, "so that connections are open");
        GetParam() ? server->process.signal(SIGKILL) : client.tell(kQuit, 0);
        server->process.wait();
        server.emplace();
    }

    void expect_nothing_printed_before(fi_addr_t later) {
        EXPECT_EQ(error_of_printing(client, later, "meant"), 0);
        ASSERT_TRUE(server->process.await("meant"));
        EXPECT_EQ(server->process.output().find("astray"), std::string::npos);
    }

    std::optional<Server> server{std::in_place};
    Client client{*server};
};

TEST_P(LaterLife, GetsNothingThatIsSentToTheEarlierName) {
    for (int i = 0; i < 3; ++i) must(fi_tinject(client.endpoint.get(), "astray", 6, client.to_server, kPrint));
    for (int i = 0; i < 3; ++i) EXPECT_EQ(client.next().err, FI_ECONNRESET);
    EXPECT_EQ(error_of_printing(client, client.to_server, "astray"), FI_ECONNRESET);
    must(fi_write(client.endpoint.get(), "x", 1, nullptr, client.to_server, 0, kPeerKey, nullptr));
    EXPECT_EQ(client.next().err, FI_ECONNRESET);

    const fi_addr_t later = client.add(server->name());
    expect_nothing_printed_before(later);
    char byte = 1;
    must(fi_read(client.endpoint.get(), &byte, 1, nullptr, later, 0, kPeerKey, nullptr));
    EXPECT_EQ(client.next().err, 0);
    EXPECT_EQ(byte, 0);
}

TEST_P(LaterLife, HasAnIndexOfItsOwnBesideTheEarlierName) {
    const std::string name = server->name();
    const Rank rank{FI_TAGGED};
    const fi_addr_t later = rank.add(name);
    const fi_addr_t earlier = rank.add(client.server_name);
    EXPECT_NE(earlier, later);
    EXPECT_EQ(rank.add(name), later);
    EXPECT_EQ(rank.add(client.server_name), earlier);
    EXPECT_EQ(error_of_printing(rank, earlier, "astray"), FI_ECONNRESET);
    expect_nothing_printed_before(client.add(name));
}

TEST_P(LaterLife, EndsAReceiveThatNamesTheEarlierOne) {
    must(fi_trecv(client.endpoint.get(), nullptr, 0, nullptr, client.to_server, kEcho, 0, nullptr));
    EXPECT_EQ(client.next().err, FI_ECONNRESET);
}

TEST_P(LaterLife, IsNotTakenForTheEarlierOneAsASender) {
    const fi_addr_t later = client.add(server->name());
    std::string name = client.name();
    must(fi_tinject(client.endpoint.get(), name.data(), name.size(), later, kHello));
    const fi_msg_tagged peek{.addr = FI_ADDR_UNSPEC, .tag = kHello};
    must(retry([&] {
        must(fi_trecvmsg(client.endpoint.get(), &peek, FI_PEEK));
        return client.next().err == FI_ENOMSG ? -FI_EAGAIN : 0;
    }));

    must(fi_trecv(client.endpoint.get(), name.data(), name.size(), nullptr, client.to_server, kHello, 0, nullptr));
    EXPECT_EQ(client.next().err, FI_ECONNRESET);
    must(fi_trecv(client.endpoint.get(), name.data(), name.size(), nullptr, FI_ADDR_UNSPEC, kHello, 0, nullptr));
    fi_addr_t source = 0;
    EXPECT_EQ(client.next(&source).err, 0);
    EXPECT_EQ(source, later);
}

INSTANTIATE_TEST_SUITE_P(Killed, LaterLife, ::testing::Bool());

}  // namespace
}  // namespace spindrift::testing
