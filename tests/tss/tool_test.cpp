#include <gtest/gtest.h>
#include <sys/stat.h>

#include <set>

#include "tests/runtime/harness.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

class Keys : public ::testing::Test {
protected:
    Keys() { EXPECT_EQ(run_tool("keygen " + file_).status, 0); }

    std::string secret() const {
        const std::string text = folder_.read("keys");
        return text.substr(text.find("key-0 = \"") + 9, 16);
    }

    TemporaryFolder folder_;
    std::string file_ = folder_.path("keys");
};

TEST_F(Keys, KeygenWritesAPrivateFreshFileAndReplacesOneOnlyIfForced) {
    struct stat status {};
    ASSERT_EQ(stat(file_.c_str(), &status), 0);
    EXPECT_EQ(status.st_mode & 0777, 0600U);
    const std::string first = secret();
    const Outcome again = run_tool("keygen " + file_);
    EXPECT_TRUE(again.status == 2 && again.says("--force")) << again;
    EXPECT_EQ(secret(), first);
    const Outcome forced = run_tool("keygen --force --mode direct --json " + file_);
    EXPECT_EQ(forced.json()["mode"].text(), "direct");
    EXPECT_NE(secret(), first);
    EXPECT_FALSE(forced.prints(secret()));
    EXPECT_EQ(run_tool("keygen --rotate retire " + file_).status, 2);
    EXPECT_EQ(run_tool("keygen " + folder_.path("no/such/folder")).status, 2);
}

TEST_F(Keys, AFileThatIsMissingMalformedOrReadableByOthersExitsTwoAndSaysWhich) {
    const std::string malformed = folder_.write("cut", folder_.read("keys").substr(0, 160));
    chmod(malformed.c_str(), 0600);
    chmod(file_.c_str(), 0640);
    for (const std::string command : {"loopback", "sim --pattern incast", "decode -"}) {
        for (const auto& [path, cause] : {std::pair{folder_.path("none"), "is missing"},
                                          {malformed, "is malformed"},
                                          {file_, "readable by others"},
                                          {folder_.path(), "not a regular file"}}) {
            const Outcome outcome = run_tool(command + " --key-file " + path);
            EXPECT_TRUE(outcome.status == 2 && outcome.says(cause) && outcome.says(path)) << outcome;
            EXPECT_FALSE(outcome.says(secret()));
        }
    }
}

TEST_F(Keys, TwoCapturedRunsWithFaultsAreAllTssAndShareNoNonce) {
    std::set<std::array<std::uint64_t, 3>> nonces;
    const std::string capture = folder_.path("frames.pcap");
    for (int life = 0; life < 2; ++life) {
        const Outcome ran = run_tool(
            "loopback --seconds 0.05 --json --verbose on --loss 0.02 --link-gbps 1 --class-gbps 0.2 --key-file " +
            file_ + " --capture " + capture);
        ASSERT_EQ(ran.status, 0) << ran;
        EXPECT_FALSE(ran.prints(secret()) || ran.says(secret()));
        const std::vector<Json> frames = run_tool("decode --json --key-file " + file_ + " " + capture).json_lines();
        ASSERT_GT(frames.size(), 4U);
        for (const Json& frame : frames) {
            const Json fields = frame["fields"];
            ASSERT_TRUE(fields.has("pds.type"));
            EXPECT_TRUE(
                nonces.insert({fields["tss.ssi"].count(), fields["tss.epoch"].count(), fields["tss.counter"].count()})
                    .second);
        }
    }
    const Outcome blind = run_tool("decode " + capture);
    EXPECT_TRUE(blind.prints("valid: 0") && blind.prints("--key-file")) << blind;
}

TEST_F(Keys, RunsWithAFixedEpochTakeNewCountersFromTheCounterFile) {
    folder_.write("keys", folder_.read("keys") + "source-ids = false\nepoch = 0\n");
    const std::string command = "loopback --seconds 0.02 --key-file " + file_;
    ASSERT_EQ(run_tool(command).status, 0);
    const std::uint64_t first = std::stoull(folder_.read("keys.counter"));
    ASSERT_EQ(run_tool(command).status, 0);
    EXPECT_GE(std::stoull(folder_.read("keys.counter")), first + (std::uint64_t{2} << 28));

    const Outcome unwritable = run_tool(command + " --counter-file " + folder_.path("no/such/folder"));
    EXPECT_TRUE(unwritable.status == 1 && unwritable.says("cannot record nonces")) << unwritable;
    folder_.write("keys.counter", "many");
    const Outcome damaged = run_tool(command);
    EXPECT_TRUE(damaged.status == 1 && damaged.says("damaged")) << damaged;
}

TEST_F(Keys, TheModelRunsWithAKeyRepeatablyAndTrimsStillGetNacks) {
    const std::string command =
        "sim --json --hosts 16 --hosts-per-leaf 8 --spines 4 --pattern incast --size 256K --key-file " + file_;
    const Outcome outcome = run_tool(command);
    ASSERT_EQ(outcome.status, 0) << outcome;
    const Json result = outcome.json();
    EXPECT_EQ(result["completed"].count(), 15U);
    EXPECT_GT(result["trims"].count(), 0U);
    EXPECT_LT(result["makespan_us"].number(), 1.3 * result["ideal_us"].number());
    EXPECT_EQ(run_tool(command).json()["makespan_us"].number(), result["makespan_us"].number());
}

TEST_F(Keys, ANodeWithSeveralEndpointsRotatesThemUnderTraffic) {
    const auto cable = std::make_shared<Cable>();
    Node node =
        open_node(link_over({cable}), {{"key-file", file_}, {"endpoints", "2"}, {"loss", "0.02"}, {"corrupt", "0.02"}});
    Pair first{node};
    Pair second{node};
    for (const std::string step : {"add", "use", "retire"}) {
        ASSERT_EQ(run_tool("keygen " + file_ + " --rotate " + step).status, 0);
        node.load_keys();
        EXPECT_TRUE(first.round_trip(100'000) && second.round_trip(100'000));
    }
    EXPECT_REFUSED(node.load_keys(folder_.path("none")), "is missing");
    EXPECT_TRUE(second.round_trip(8));
    EXPECT_REFUSED(open_node(link_over({cable}), {}).load_keys(file_), "key-file");
    EXPECT_REFUSED(open_node(link_over({cable}), {{"key-file", ""}}), "empty");
}

}  // namespace
}  // namespace spindrift::testing
