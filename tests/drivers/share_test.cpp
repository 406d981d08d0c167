// `spindrift share` and its clients, between network namespaces.
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/network.hpp"

namespace spindrift::testing {
namespace {

struct Started : Process {
    Started(const Words& command, std::string_view ready) : Process{command} {
        if (!await(ready)) throw std::runtime_error{wait().err};
    }
};

Started owner(const Host& host, const std::string& flags = {}) {
    return {host.tool("share --json --port af_xdp:eth0 " + flags), "Sharing"};
}

Started server(const Host& host, const std::string& flags = "--port shared") {
    return {host.tool("perf serve --idle sleep " + flags), "Serving at"};
}

Words perf(const Host& host, const std::string& flags) {
    return host.tool("perf " + flags + " --verify --idle sleep --seconds 0.1 --json");
}

void expect_success(const Outcome& outcome) {
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_GT(outcome.json()["count"].count(), 0U) << outcome;
}

void expect_refusal(const Words& command, std::string_view cause) {
    const Outcome outcome = run(command);
    EXPECT_TRUE(outcome.status == 2 && outcome.says(cause)) << outcome;
}

class Share : public ::testing::Test {
protected:
    void SetUp() override {
        SKIP_WITHOUT_HOSTS();
        a_.emplace();
        b_.emplace();
        a_->cable("eth0", *b_, "eth0");
        a_->shell("ip addr add 198.18.1.1/24 dev eth0");
        b_->shell("ip addr add 198.18.1.2/24 dev eth0");
    }

    std::optional<Host> a_, b_;
};

TEST_F(Share, SeveralClientsReachAPlainEndAndEachOther) {
    Started held = owner(*a_);
    const Started local = server(*a_), remote = server(*b_, "--port af_xdp:eth0");
    Process writer{perf(*a_, "write --size 100K --port shared --peer 198.18.1.2")};
    Process reader{perf(*a_, "read --size 100K --port shared --peer 198.18.1.2 --loss 0.02")};
    expect_success(writer.wait());
    expect_success(reader.wait());

    for (const std::string memory : {"on", "off"}) {
        const Outcome near = run(perf(*a_, "write --port shared --peer 198.18.1.1 --shared-memory " + memory));
        expect_success(near);
        EXPECT_EQ(near.json()["counters"]["shared_memory_tx_packets"].count() != 0, memory == "on") << near;
    }
    const Json counters = held.stop().json();
    EXPECT_EQ(counters["attachments"].count(), 5U);
    EXPECT_EQ(counters["drop_refused"].count(), 0U);
}

TEST_F(Share, TwoOwnersCarryEncryptedTrafficOnAVlanOfTheirOwn) {
    const TemporaryFolder folder;
    ASSERT_EQ(run_tool("keygen " + folder.path("keys")).status, 0);
    const std::string client = "--port shared:fast --key-file " + folder.path("keys");
    const Started near = owner(*a_, "--name fast --vlan 7 --address fd07::1/64");
    const Started far = owner(*b_, "--name fast --vlan 7 --address fd07::2/64");
    const Started first = server(*b_, client), second = server(*b_, client + " --endpoints 2");
    expect_success(run(perf(*a_, "write --size 100K --peer fd07::2 " + client)));
    expect_success(run(perf(*a_, "read --size 100K --peer fd07::2#65 " + client)));
}

TEST_F(Share, ClientsOutliveTheirOwnerAndEachOther) {
    Started killed_owner = owner(*b_);
    Started killed = server(*b_), survivor = server(*b_);
    const std::string client = "write --size 100K --port af_xdp:eth0 --peer-timeout 60s --peer 198.18.1.2";
    Process running{a_->tool("perf " + client + "#64 --verify --idle sleep --seconds 100 --json")};
    ASSERT_TRUE(eventually([&] { return b_->statistic("eth0", "rx_packets") > 1000; }));
    for (Process* each : {&killed, &killed_owner}) {
        each->signal(SIGKILL);
        each->wait();
    }
    ASSERT_TRUE(survivor.await("its owner has gone"));
    expect_refusal(b_->tool("perf serve --port shared"), "spindrift share");

    ASSERT_TRUE(eventually([&] { return b_->shell("ip link show eth0").find("prog/xdp") == std::string::npos; }));
    const Started restarted = owner(*b_);
    const std::uint64_t before = b_->statistic("eth0", "tx_packets");
    ASSERT_TRUE(eventually([&] { return b_->statistic("eth0", "tx_packets") > before + 100; }));
    expect_success(running.stop());
    const Started heir = server(*b_);
    expect_success(run(perf(*a_, client)));
}

TEST_F(Share, TheKernelKeepsThePortsBeyondTheLastSlot) {
    const Started held = owner(*b_, "--processes 2");
    const Started listener{b_->inside({"perl", "-MIO::Socket::INET", "-e", R"(
        $| = 1; my $socket = IO::Socket::INET->new(LocalPort => 4795, Proto => "udp") or die;
        print "listening\n"; $socket->recv(my $text, 99); print $text)"}),
                           "listening"};
    a_->shell(R"(perl -MIO::Socket::INET -e '
        IO::Socket::INET->new(PeerAddr => "198.18.1.2:4795", Proto => "udp")->send("heard")')");
    EXPECT_TRUE(eventually([&] { return listener.output().ends_with("heard"); }));
}

TEST_F(Share, AnOrdinaryUserCanOwnAPortAndIsAloneThere) {
    // The build folder may be closed to that user.
    const std::string capabilities = "+net_raw,+net_admin,+bpf,+ipc_lock,+dac_read_search";
    const Words user = words("setpriv --reuid 4242 --regid 4242 --clear-groups --inh-caps " + capabilities);
    const Started held{a_->inside(user + Words{"--ambient-caps", capabilities} + tool("share --port af_xdp:eth0")),
                       "Sharing"};
    const Started remote = server(*b_, "--port af_xdp:eth0");
    expect_success(run(a_->inside(user + words("--ambient-caps +dac_read_search") +
                                  tool("perf write --port shared --peer 198.18.1.2 --telemetry off --idle sleep "
                                       "--verify --seconds 0.1 --json"))));
    expect_refusal(a_->tool("perf serve --port shared"), "another user's");
}

// This takes the path of a PCI device through DPDK, and needs no privilege.
TEST(ShareOfDpdk, EverySlotIsReached) {
    const TemporaryFolder folder;
    const std::string name = "test-" + std::to_string(getpid());
    const std::string link = " --port memif:" + folder.path("m");
    const Started held{tool("share --address 198.18.1.2 --name " + name + link), "Sharing"};
    const Words serve = tool("perf serve --idle sleep --port shared:" + name);
    const Started first{serve, "Serving at"}, second{serve, "Serving at"};
    expect_success(run_tool(
        "perf write --size 100K --verify --idle sleep --seconds 0.1 --json --address 198.18.1.1 --peer 198.18.1.2#64" +
        link));
}

TEST(ShareCommand, NamesWhatCannotBeShared) {
    const std::string share = "share --seconds 1 --name test-" + std::to_string(getpid());
    expect_refusal(tool(share), "one end");
    expect_refusal(tool(share + " --port udp"), "without an owner");
    expect_refusal(tool(share + " --profile local"), "set profile to ip");
    expect_refusal(tool(share + " --udp-port 65500"), "lower udp-port");
    expect_refusal(tool(share + " --loss 0.1"), "give them to its clients");
}

}  // namespace
}  // namespace spindrift::testing
