#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/two_hosts.hpp"

namespace spindrift::testing {
namespace {

Words kv_cache(const std::string& arguments) {
    return Words{"env", "SPINDRIFT_TELEMETRY=off", build_path("apps/examples/kv_cache")} + words(arguments);
}

std::string first_line(Process& process) {
    EXPECT_TRUE(eventually([&] { return process.output().find('\n') != std::string::npos || process.ended(); }));
    return process.output().substr(0, process.output().find('\n'));
}

TEST(KvCache, WorkersJoinDieAndGoOnFromWhatArrived) {
    Process server{kv_cache("serve")};
    const std::string address = first_line(server);
    const auto work = [&](int prompt, int tokens) {
        return kv_cache(fmt::format("work {} {} {}", address, prompt, tokens));
    };
    Process bystander{work(1, 60)};
    Process victim{work(0, 1024)};
    ASSERT_TRUE(victim.await("20 tokens are stored")) << victim.wait();
    victim.signal(SIGKILL);
    ASSERT_TRUE(server.await("prompt 0: its worker left")) << server.stop();

    const Outcome heir = run(work(0, 20));
    EXPECT_TRUE(heir.status == 0 && heir.out == "20 tokens came from the cache\n") << heir;
    const Outcome finished = bystander.wait();
    EXPECT_TRUE(finished.status == 0 && finished.prints("60 tokens are stored")) << finished;

    Process outdated{work(1, 1024)};
    ASSERT_TRUE(outdated.await("60 tokens came from the cache")) << outdated.wait();
    EXPECT_EQ(run(work(1, 61)).status, 0);
    EXPECT_EQ(outdated.wait().status, 1);

    const Outcome served = server.stop();
    EXPECT_TRUE(served.status == 0 && served.says("another has taken over")) << served;
}

TEST(KvCache, AWorkerEndsWithItsServerAndNeverReachesALaterOne) {
    SKIP_WITHOUT_HOSTS();
    const Host host;
    Process server{host.inside(kv_cache("serve"))};
    const std::string address = first_line(server);
    Process worker{host.inside(kv_cache("work " + address + " 0 1024"))};
    ASSERT_TRUE(worker.await("20 tokens are stored")) << worker.wait();
    server.signal(SIGKILL);
    server.wait();
    Process later{host.inside(kv_cache("serve"))};
    EXPECT_EQ(first_line(later).substr(0, address.find('@')), address.substr(0, address.find('@')));
    EXPECT_EQ(worker.wait().status, 1);
    EXPECT_EQ(run(host.inside(kv_cache("work " + address + " 0 1"))).status, 1);
    EXPECT_FALSE(later.stop().says("joined"));
}

class PeerDoctor : public ::testing::Test {
protected:
    void SetUp() override {
        SKIP_WITHOUT_HOSTS();
        hosts_ = std::make_unique<TwoHosts>();
    }

    Words server(const std::string& flags) const {
        return hosts_->server.tool("perf serve --idle sleep --telemetry off " + hosts_->server_flags(port_) + ' ' +
                                   flags);
    }
    Outcome examine(const std::string& flags) const {
        return run(hosts_->client.tool("doctor " + hosts_->client_flags(port_) + ' ' + flags));
    }
    // What doctor prints, with single spaces and without the fixes.
    std::string findings(const std::string& theirs, const std::string& ours, int status = 1) const {
        Process peer{server(theirs)};
        EXPECT_TRUE(peer.await("Serving")) << peer.wait();
        const Outcome doctor = examine("--json " + ours);
        EXPECT_EQ(doctor.status, status) << doctor;
        const Outcome served = peer.stop();
        EXPECT_TRUE(served.status == 0 && served.prints("Clients served: 0")) << served;
        std::string text;
        for (const Json& each : doctor.json()["checks"].items())
            text += fmt::format("{} {}: {}\n", each["status"].text(), each["check"].text(), each["found"].text());
        return text;
    }

    const std::string answers_ = "ok peer: 198.18.1.101 answers 198.18.1.102 over the network\n";
    std::string port_ = "udp";
    std::unique_ptr<TwoHosts> hosts_;
};

TEST_F(PeerDoctor, NamesTheRoute) {
    EXPECT_EQ(findings("", "", 0), answers_);
    Process neighbour{hosts_->server.inside(kv_cache("serve"))};
    const Outcome shared = run(hosts_->server.tool("doctor --peer " + first_line(neighbour)));
    EXPECT_TRUE(shared.status == 0 && shared.prints("through shared memory")) << shared;
    EXPECT_TRUE(neighbour.stop().err.starts_with("0 operations completed"));
    const Outcome ring = run_tool("doctor --port ring --peer 198.18.0.2");
    EXPECT_TRUE(ring.status == 0 && ring.prints("in this process")) << ring;
}

TEST_F(PeerDoctor, SaysWhenNobodyIsThere) {
    const Outcome silent = examine("");
    EXPECT_TRUE(silent.status == 1 && silent.prints("198.18.1.101 does not answer")) << silent;
    const Outcome itself = run(hosts_->server.tool("doctor --peer 127.0.0.1"));
    EXPECT_TRUE(itself.status == 1 && itself.prints("no other is there")) << itself;
    const Outcome bad = run_tool("doctor --peer 198.18.1.1@12");
    EXPECT_TRUE(bad.status == 2 && bad.says("--peer") && bad.says("is not a peer's address")) << bad;
}

TEST_F(PeerDoctor, NamesEachSettingThatDiffers) {
    EXPECT_EQ(findings("--crc off --job 7 --payload-mtu 512", "--payload-mtu 1024"),
              answers_ +
                  "failed crc: on here, and off there\nfailed job: 0 here, and another there\n"
                  "advice payload-mtu: 1024 here, and 512 there, which works\n");
    EXPECT_EQ(findings("--profile local", "--crc off"),
              answers_ +
                  "failed crc: off here, and on there\n"
                  "failed profile: ip here, or the pod leaves the peer out, and local there\n");
    EXPECT_EQ(findings("", "--profile local"),
              answers_ + "failed profile: local here, and ip there, or its pod leaves this end out\n");
    EXPECT_EQ(findings("--profile local --payload-mtu 512", "--profile local --payload-mtu 1024"),
              answers_ + "failed payload-mtu: 1024 here, and 512 there\n");
    EXPECT_EQ(findings("", "--udp-port 6000"), answers_ + "failed udp-port: 6000 here, and 4793 there\n");
    port_ = "af_packet";
    EXPECT_EQ(
        findings("--encapsulation ip", ""),
        "ok peer: 198.18.1.1 answers 198.18.1.2 over the network\nfailed encapsulation: udp here, and ip there\n");
}

TEST_F(PeerDoctor, SaysWhichEndHasKeys) {
    const auto new_keys = [&](const std::string& name) {
        EXPECT_EQ(run_tool("keygen " + hosts_->folder.path(name)).status, 0);
        return "--key-file " + hosts_->folder.path(name);
    };
    const std::string keys = new_keys("one");
    const std::string refuses = "failed peer: 198.18.1.101 is there, and refuses 198.18.1.102\n";
    EXPECT_EQ(findings(keys, keys, 0), answers_);
    EXPECT_EQ(findings("", keys), answers_ + "failed key-file: set here, and not there\n");
    EXPECT_EQ(findings(keys, ""), refuses + "failed key-file: set there, and not here\n");
    EXPECT_EQ(findings(keys, new_keys("other")), refuses + "failed key-file: the peer has other keys\n");
}

TEST_F(PeerDoctor, ASecondServerAtAnAddressSaysHowToReachIt) {
    Process first{server("")};
    ASSERT_TRUE(first.await("Serving")) << first.wait();
    Process second{server("")};
    ASSERT_TRUE(second.await("clients need all of --peer '198.18.1.101#64@")) << second.wait();
    Process third{hosts_->server.inside(Words{"env", "SPINDRIFT_INTERFACE=eth0"} + kv_cache("serve"))};
    const std::string address = first_line(third);
    EXPECT_TRUE(address.starts_with("198.18.1.101#72@")) << address;
    const std::string client = " --port udp --interface eth0 --peer ";
    EXPECT_EQ(run(hosts_->client.tool("doctor" + client + address)).status, 0);
    const std::string other_life = address.substr(0, address.size() - 1) + (address.back() == '1' ? '2' : '1');
    EXPECT_EQ(run(hosts_->client.tool("doctor" + client + other_life)).status, 1);

    const Outcome perf = run(hosts_->client.tool("perf write --verify --seconds 0.1" + client + "198.18.1.101#64"));
    EXPECT_EQ(perf.status, 0) << perf;
    const Outcome raw = run(hosts_->client.tool("perf raw --seconds 0.1" + client + "198.18.1.101#64"));
    EXPECT_TRUE(raw.status == 2 && raw.says("an --address of its own")) << raw;
    EXPECT_TRUE(first.stop().prints("Clients served: 0"));
}

}  // namespace
}  // namespace spindrift::testing
