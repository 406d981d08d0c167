// `spindrift cc`, and loaded programs on real workers.

#include <gtest/gtest.h>
#include <unistd.h>

#include "cc/program.hpp"
#include "tests/cc/objects.hpp"

namespace spindrift::cc::testing {
namespace {

using namespace spindrift::testing;

TEST(CcCommand, ListsEveryBuiltIn) {
    const Outcome text = run_tool("cc list");
    EXPECT_TRUE(text.prints(controller()->name + " (default)") && text.prints("g-inverse=256")) << text;
    EXPECT_EQ(run_tool("cc list --json").json()["programs"].items().size(), builtins().size());
}

TEST(CcCommand, BuildsSourceAsEditorsSaveIt) {
    std::string source = "\xef\xbb\xbf";
    for (const char letter : contents(source_path("config/starter.c")))
        source += letter == '\n' ? std::string{"\r\n"} : std::string{letter};
    const TemporaryFolder folder;
    const Outcome built = run(tool("cc build --json") + Words{folder.write("my own; $HOME.c", source)});
    ASSERT_EQ(built.status, 0) << built;
    EXPECT_EQ(built.json()["object"].text(), folder.path("my own; $HOME.bpf.o"));
    EXPECT_EQ(controller(built.json()["object"].text())->parameter_names.front(), "cut-percent");
}

TEST(CcCommand, BuildSaysWhyItCannot) {
    const TemporaryFolder folder;
    const std::string broken = folder.write("broken.c", "#include <spindrift/cc.h>\nint x = ;\n");
    const std::vector<std::pair<std::string, std::string>> cases{
        {broken, "broken.c:2"},
        {broken + " -o " + broken, "overwrite the source"},
        {broken + " --clang " + folder.path("absent"), "install clang"},
        {folder.path("absent.c"), "no such file"},
    };
    for (const auto& [arguments, reason] : cases) {
        const Outcome outcome = run_tool("cc build " + arguments);
        EXPECT_TRUE(outcome.status == 2 && outcome.says(reason)) << outcome;
    }
}

TEST(CcCommand, CheckFailsAProgramThatFaults) {
    const Outcome outcome = run_tool("cc check --json " + faulty("divide"));
    ASSERT_EQ(outcome.status, 1) << outcome;
    const Json first = outcome.json()["scenarios"].items().front();
    EXPECT_NE(first["program"]["failure"].text().find("replaced"), std::string::npos);
    EXPECT_EQ(first["default"]["failure"].text(), "");
}

TEST(CcCommand, EveryCommandRefusesABadObjectWithItsLine) {
    for (const char* command : {"cc check ", "sim --pattern incast --cc ", "loopback --cc ", "perf write --paths "}) {
        const Outcome outcome = run_tool(command + faulty("loop"));
        EXPECT_TRUE(outcome.status == 2 && outcome.says("it loops") && outcome.says("faulty.c:")) << outcome;
    }
}

TEST(OnTheRing, NoProgramHangsOrCrashesAWorker) {
    const std::vector<std::pair<std::string, bool>> cases{
        {"--cc " + faulty("window") + ":value=0", false},
        {"--cc " + faulty("window") + ":value=-1", false},
        {"--cc " + faulty("divide") + ":after=3", true},
        {"--cc " + faulty("hold"), true},
        {"--paths " + faulty("entropy") + ":value=70000,after=3", true},
    };
    for (const auto& [choice, replaced] : cases) {
        const Outcome outcome = run_tool("perf write --size 1MiB --depth 2 --verify --seconds 0.1 --json " + choice);
        ASSERT_EQ(outcome.status, 0) << outcome;
        EXPECT_EQ(outcome.says(".bpf.o"), replaced) << outcome;
    }
}

TEST(Tutorial, WorksAsWrittenForAnOrdinaryUser) {
    const std::string page = contents(source_path("docs/programmable-cc.md"));
    std::string script;
    for (std::size_t at = 0; (at = page.find("```sh\n", at)) != std::string::npos;) {
        at += 6;
        script += page.substr(at, page.find("```", at) - at);
    }

    // A copy of what the page uses, since another user may not be able to read the checkout.
    const TemporaryFolder folder;
    folder.write("tutorial.sh", script);
    const std::string set_up =
        R"(cd "$0" && mkdir build config && cp "$1" build && cp "$2" config && chmod -R a+rwX .)";
    ASSERT_EQ(run({"sh", "-c", set_up, folder.path(), build_path("spindrift"), source_path("config/starter.c")}).status,
              0);

    const Words as_user = geteuid() == 0 ? words("setpriv --reuid 65534 --regid 65534 --clear-groups") : Words{};
    const Outcome outcome =
        run(as_user + Words{"env", "-C", folder.path(), "TMPDIR=" + folder.path(), "sh", "-ex", "tutorial.sh"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_TRUE(outcome.prints("dead spine") && outcome.prints("RX-packets")) << outcome;
    EXPECT_NE(folder.read("mine.c"), contents(source_path("config/starter.c"))) << "the page's edit changed nothing";
}

}  // namespace
}  // namespace spindrift::cc::testing
