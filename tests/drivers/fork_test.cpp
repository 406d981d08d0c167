// A forked child that never calls Spindrift holds none of its addresses, and its exit disturbs nothing.
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>

#include "tests/support/network.hpp"

namespace spindrift::testing {
namespace {

// The program forker.cpp, once it has forked.
class Forker {
public:
    Forker(const Words& prefix, const std::string& variables)
        // A child has none of the threads whose memory LeakSanitizer would have to see.
        : parent_{prefix + words("env ASAN_OPTIONS=detect_leaks=0 " + variables) +
                  Words{build_path("tests/drivers/forker")}} {
        if (!parent_.await("has been forked")) throw std::runtime_error{parent_.wait().err};
        child_ = std::stoi(parent_.output());
    }
    Forker(const Forker&) = delete;
    Forker& operator=(const Forker&) = delete;
    ~Forker() { kill(child_, SIGKILL); }

    void end_parent(int signal) {
        parent_.signal(signal);
        parent_.wait();
    }

private:
    Process parent_;
    pid_t child_ = 0;
};

void expect_success(const Words& command) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST(Fork, AChildHoldsNoInterface) {
    SKIP_WITHOUT_HOSTS();
    const Host a, b;
    a.cable("eth0", b, "eth0");
    a.shell("ip addr add 198.18.1.1/24 dev eth0");
    for (const std::string port : {"af_xdp:eth0", "af_packet:eth0"}) {
        Forker forker{b.inside({}), "SPINDRIFT_ADDRESS=198.18.1.2/24 SPINDRIFT_PORT=" + port};
        expect_success(a.inside(words("ping -c 1 -w 20 198.18.1.2")));
        forker.end_parent(SIGKILL);
        EXPECT_EQ(b.shell("tail -n +2 /proc/net/packet"), "") << port;
        expect_success(b.tool("perf serve --seconds 0.01 --address 198.18.1.2 --port " + port));
    }
}

TEST(Fork, AChildHoldsNoTap) {
    SKIP_WITHOUT_HOSTS();
    if (!std::filesystem::exists("/dev/net/tun")) GTEST_SKIP() << "there is no /dev/net/tun";
    const Host host;
    Forker forker{host.inside({}), "SPINDRIFT_ADDRESS=198.18.1.2/24 SPINDRIFT_PORT=tap:tap0"};
    host.shell("ip addr add 198.18.1.1/24 dev tap0");
    expect_success(host.inside(words("ping -c 1 -w 20 198.18.1.2")));
    forker.end_parent(SIGKILL);
    EXPECT_EQ(host.shell("ip link").find("tap0"), std::string::npos);
}

TEST(Fork, AChildHoldsNoMemifSocket) {
    const TemporaryFolder folder;
    const std::string port = "memif:" + folder.path("m");
    Forker forker{{}, "SPINDRIFT_ADDRESS=198.18.1.2 SPINDRIFT_PORT=" + port};
    EXPECT_TRUE(std::filesystem::is_socket(folder.path("m")));
    forker.end_parent(SIGKILL);
    const Outcome heir = run_tool("perf serve --seconds 0.01 --address 198.18.1.2 --port " + port);
    EXPECT_TRUE(heir.says("listening at")) << heir;
}

TEST(Fork, AChildHoldsNoSlotOfASharedPort) {
    const TemporaryFolder folder;
    const std::string name = "test-" + std::to_string(getpid());
    Process owner{
        tool("share --processes 1 --address 198.18.1.2 --name " + name + " --port memif:" + folder.path("m"))};
    ASSERT_TRUE(owner.await("Sharing"));
    Forker forker{{}, "SPINDRIFT_PORT=shared:" + name};
    const Words serve = tool("perf serve --seconds 0.01 --port shared:" + name);
    EXPECT_TRUE(run(serve).says("no free endpoint number"));
    forker.end_parent(SIGKILL);
    expect_success(serve);
}

TEST(Fork, AChildAddsNothingToACapture) {
    const TemporaryFolder folder;
    Forker forker{{}, "SPINDRIFT_CAPTURE=" + folder.path("frames.pcap")};
    forker.end_parent(SIGINT);
    EXPECT_EQ(folder.read("frames.pcap").size(), 24U) << "one file header";
}

}  // namespace
}  // namespace spindrift::testing
