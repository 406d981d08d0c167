#include "apps/prompt/grammar.hpp"
#include "base/error.hpp"
#include "tests/end-to-end/expect.hpp"

namespace spindrift::testing {
namespace {

class PromptGrammar : public ::testing::Test {
protected:
    PromptGrammar() {
        for (const std::string pattern : {"start", "stop", "show peers", "show port stats PORT|all", "set cc NAME"}) {
            grammar_.add(
                {pattern, "", [=, this](const std::string& text) { ran_ = pattern + '=' + text; }, {"all", "0"}});
        }
    }
    std::string outcome(const std::string& line) {
        ran_.clear();
        try {
            grammar_.execute(line);
        } catch (const InputError& error) {
            return error.what();
        }
        return ran_;
    }

    apps::Grammar grammar_;
    std::string ran_;
};

TEST_F(PromptGrammar, ReadsLinesAsPeopleTypeThem) {
    EXPECT_EQ(outcome("  SHOW\tPort  stats all # why\r\n"), "show port stats PORT|all=all");
    EXPECT_EQ(outcome("set cc My Folder/A#1.bpf.o"), "set cc NAME=My Folder/A#1.bpf.o");
    EXPECT_EQ(outcome(" \r"), "");
    EXPECT_EQ(outcome("# start"), "");
}

TEST_F(PromptGrammar, HintsAtTheNearestCommand) {
    for (const auto& [line, hint] :
         std::map<std::string, std::string>{{"strat", "'start'"},
                                            {"shwo peer", "'show peers'"},
                                            {"show port stats", "'show port stats PORT|all'"},
                                            {"stop now", "'stop'"},
                                            {"\x1b[2J", "'\\x1b[2J' is not"},
                                            {std::string(5000, 'x'), "at most 4096"}}) {
        EXPECT_PRED_FORMAT2(::testing::IsSubstring, hint, outcome(line));
    }
}

TEST_F(PromptGrammar, CompletesKeywordsAndArguments) {
    EXPECT_EQ(grammar_.completions("st"), words("start stop"));
    EXPECT_EQ(grammar_.completions("show "), words("peers port"));
    EXPECT_EQ(grammar_.completions("Show port stats A"), words("all"));
    EXPECT_EQ(grammar_.completions("show port stats all "), Words{});
}

Outcome session(const std::string& input, const std::string& flags = "") {
    return Process{tool("loopback -i --peer-timeout 60s " + flags), input}.wait();
}

// The number after each occurrence of a label.
std::vector<std::uint64_t> figures(const std::string& text, const std::string& label) {
    std::vector<std::uint64_t> found;
    for (std::size_t at = 0; (at = text.find(label, at + 1)) != std::string::npos;) {
        found.push_back(std::stoull(text.substr(at + label.size(), 30)));
    }
    return found;
}

TEST(Prompt, AnUnknownCommandGetsAHintAndTrafficGoesOn) {
    const Outcome run = session(
        "\xef\xbb\xbfshow port stats 0\r\nstart\r\nshow port stats 0\nshwo peers\nset size lots\nset cc nsc\nset loss "
        "2\n"
        "show port stats 9\nset depth 4\nshow port stats 0\nstop\nclear port stats all\nshow port xstats "
        "0\nhelp\nquit\nstart\n");
    ASSERT_EQ(run.status, 0) << run;
    for (const char* part :
         {"Did you mean 'show peers'?", "'lots'", "nscc", "0 errors, 0 mismatches", "set reorder CHANCE"}) {
        EXPECT_TRUE(run.prints(part)) << part << '\n' << run;
    }
    const std::vector<std::uint64_t> received = figures(run.out, "RX-packets:");
    ASSERT_EQ(received.size(), 3U) << run;
    EXPECT_EQ(received[0], 0U);
    EXPECT_GT(received[1], 0U);
    EXPECT_GT(received[2], received[1]);
    EXPECT_LT(figures(run.out, " rx_packets:").at(0), 10U) << "cleared, but for a late ACK";
    EXPECT_EQ(run.out.find("Traffic started"), run.out.rfind("Traffic started")) << "nothing after quit is obeyed";
}

TEST(Prompt, SetsFaultsSizesAndTheControllerUnderTraffic) {
    const Outcome run = session(
        "set op write\nset size 1MiB\nstart\nshow port xstats 0\nset loss 5%\nset cc swift\nset paths oblivious\n"
        "set size 512K\nshow peers\nshow paths\nshow config\nshow anomalies",
        "--json");
    ASSERT_TRUE(is_clean(run));
    EXPECT_EQ(figures(run.err, "link_lost:").at(0), 0U);
    EXPECT_GT(counter(run, "link_lost"), 0U);
    EXPECT_GT(counter(run, "tx_bytes"), run.json()["count"].count() * (512 << 10));
    for (const char* part : {"swift", "oblivious", "source port", "size: 512KiB", "loss: 0.05", "Traffic stopped"}) {
        EXPECT_TRUE(run.says(part)) << part << '\n' << run;
    }
}

TEST(Prompt, FailedTrafficStopsAndShowsInTheExitStatus) {
    const Outcome run = Process{tool("loopback -i --peer-timeout 50ms"), "set loss 1\nstart\nshow config\n"}.wait();
    EXPECT_TRUE(run.status == 1 && run.says("traffic has stopped") && run.prints("traffic: stopped")) << run;
    EXPECT_TRUE(is_refused(session("start\n", "--cc nonsense"), {"nonsense"}));
}

TEST(Prompt, OnATerminalHasCompletionAndHistory) {
    const Words terminal{"env", "TERM=xterm", "script", "-qec", tool().at(0) + " loopback -i", "/dev/null"};
    const Outcome run = Process{terminal, "sho\tan\t\n\x1b[A\nshow p\t\nquit\n"}.wait();
    ASSERT_EQ(run.status, 0) << run;
    EXPECT_TRUE(run.prints("spindrift> ") && run.prints("port  peers  paths")) << run;
    EXPECT_LT(run.out.find("No anomalies"), run.out.rfind("No anomalies")) << run;
}

}  // namespace
}  // namespace spindrift::testing
