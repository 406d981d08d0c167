#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "base/random.hpp"
#include "cc/ebpf/load.hpp"
#include "cc/ebpf/rehearsal.hpp"
#include "tests/cc/hooks.hpp"
#include "tests/cc/objects.hpp"

namespace spindrift::cc::testing {
namespace {

using namespace std::chrono_literals;
using spindrift::testing::build_path;
using spindrift::testing::TemporaryFolder;
using ::testing::IsSubstring;

std::string refusal(const std::string& path, std::chrono::milliseconds limit = ebpf::kVerifierLimit) {
    try {
        ebpf::load(path, limit);
    } catch (const InputError& error) {
        return error.what();
    }
    return "accepted";
}

// Any size up to 2^bits, with small ones as likely as large ones.
std::uint64_t any_scale(Random& random, std::uint32_t bits) { return random.next() >> (63 - random.below(bits)); }

template <typename Context>
void expect_same_answers(const Program& program, std::uint64_t (*native)(Context*), std::uint64_t (*loaded)(Context*)) {
    ASSERT_EQ(native == nullptr, loaded == nullptr);
    if (native == nullptr) return;

    for (std::uint64_t seed = 0; seed < 24; ++seed) {
        Random random{seed};
        Context ours{.link = kLink};
        ours.link.rate = std::array{1ULL, 100ULL, 1600ULL}[seed % 3] * 125'000'000;
        ours.link.base_rtt = std::array{300, 9352, 9352, 500'000}[seed % 4];
        ours.link.trimming = seed / 12;
        std::ranges::copy(program.parameters, ours.parameters);

        for (int step = 0; step < 2000; ++step) {
            Context theirs = ours;
            ASSERT_EQ(native(&ours), SPINDRIFT_CC_OK);
            ASSERT_EQ(loaded(&theirs), SPINDRIFT_CC_OK) << "seed " << seed << ", step " << step;
            ASSERT_EQ(std::memcmp(&ours, &theirs, sizeof ours), 0) << "seed " << seed << ", step " << step;

            ours.event = {
                .kind = random.chance(0.4) ? std::uint32_t{SPINDRIFT_CC_ACK} : 1 + random.below(SPINDRIFT_CC_TURN),
                .flags = random.chance(0.5) ? 0 : random.below(16),
                .now = ours.event.now + any_scale(random, 20),
                .bytes = any_scale(random, 26),
                .rtt = random.chance(0.1) ? any_scale(random, 32) * (seed % 2)
                                          : ours.link.base_rtt + any_scale(random, 20),
                .entropy = random.below(SPINDRIFT_CC_ENTROPIES + 1),
                .credit = ours.event.credit + any_scale(random, 16),
                .penalty = any_scale(random, 7)};
            if constexpr (std::is_same_v<Context, spindrift_cc_sender>) {
                ours.in_flight = any_scale(random, 26);
                ours.backlog = any_scale(random, 40);
                ours.sent += any_scale(random, 22);
                ours.sharing = 1 + any_scale(random, 8);
            }
        }
    }
}

TEST(Ebpf, EveryShippedObjectVerifiesQuicklyAndAnswersAsItsBuiltIn) {
    for (const ProgramPtr& builtin : builtins()) {
        SCOPED_TRACE(builtin->name);
        const ProgramPtr loaded = ebpf::load(shipped(builtin->name), 500ms);
        EXPECT_EQ(loaded->parameters, builtin->parameters);
        EXPECT_EQ(loaded->parameter_names, builtin->parameter_names);
        EXPECT_EQ(loaded->export_names, builtin->export_names);
        EXPECT_EQ(loaded->wants_cnps, builtin->wants_cnps);
        expect_same_answers(*builtin, builtin->sender, loaded->sender);
        expect_same_answers(*builtin, builtin->receiver, loaded->receiver);
        expect_same_answers(*builtin, builtin->path, loaded->path);
    }
}

TEST(Ebpf, TakesParametersAfterAnyPath) {
    const TemporaryFolder folder;
    const std::string path = folder.write("my file:v=2.o", contents(shipped("fixed")));
    EXPECT_EQ(controller(path)->name, path);
    EXPECT_EQ(Sender{path + ":window=12345"}.window, 12345U);
    EXPECT_THROW(path_policy(path), InputError);
}

TEST(Ebpf, DivisionByZeroEndsTheHookWithAFault) {
    spindrift_cc_sender sender{};
    EXPECT_EQ(controller(faulty("divide"))->sender(&sender), 0U);
}

TEST(Ebpf, RefusesWithTheReasonAndTheSourceLine) {
    const std::array<std::array<const char*, 3>, 7> cases{{
        {"loop", "it loops", "while (cc->window > cc->in_flight)"},
        {"outside", "outside its state", "(cc + 1)"},
        {"index", "outside its state", "cc->state[cc->event.bytes]"},
        {"table", "outside its state", "= windows["},
        {"pointer", "outside its state", "*(uint64_t*)cc->state[1]"},
        {"global", "not a constant", "++calls"},
        {"call", "not inlined", "twice(cc->in_flight)"},
    }};
    for (const auto& [name, reason, source] : cases) {
        const std::string error = refusal(faulty(name));
        EXPECT_PRED_FORMAT2(IsSubstring, reason, error);
        EXPECT_PRED_FORMAT2(IsSubstring, "faulty.c:", error);
        EXPECT_PRED_FORMAT2(IsSubstring, source, error);
    }
}

TEST(Ebpf, LoadsAnObjectWhoseDescriptionEndsEarlier) {
    const ProgramPtr older = program(faulty("older"));
    EXPECT_EQ(older->summary, "An older program");
    EXPECT_FALSE(older->wants_csig);
    EXPECT_TRUE(program(shipped("csig"))->wants_csig);
}

TEST(Ebpf, RefusesWhatIsNotAProgramForThisVersion) {
    const TemporaryFolder folder;
    EXPECT_PRED_FORMAT2(IsSubstring, "version 99 of cc.h", refusal(faulty("newer")));
    EXPECT_PRED_FORMAT2(IsSubstring, "lacks SPINDRIFT_CC_PROGRAM", refusal(faulty("undeclared")));
    EXPECT_PRED_FORMAT2(IsSubstring, "needs a SPINDRIFT_CC_SENDER", refusal(faulty("hookless")));
    EXPECT_PRED_FORMAT2(IsSubstring, "No such file", refusal(folder.path("absent.o")));
    for (const std::string& path :
         {folder.write("empty.o", ""), folder.write("text.c", "int x;\n"), folder.path(),
          folder.write("huge.o", std::string(ebpf::kMaxObjectBytes + 1, 'x')), build_path("tests/cc/cc_test")}) {
        EXPECT_PRED_FORMAT2(IsSubstring, "not an eBPF object", refusal(path));
    }
}

TEST(Ebpf, RefusesAnObjectCutShortAnywhere) {
    const TemporaryFolder folder;
    const std::string whole = contents(shipped("reps"));
    for (const std::size_t size :
         {std::size_t{4}, std::size_t{63}, std::size_t{64}, whole.size() / 2, whole.size() - 1}) {
        EXPECT_PRED_FORMAT2(IsSubstring, "cut short", refusal(folder.write("short.o", whole.substr(0, size))));
    }
}

TEST(Ebpf, SurvivesDamagedObjects) {
    const TemporaryFolder folder;
    const std::string whole = contents(shipped("ecmp"));
    Random random{1};
    int refused = 0;
    for (int i = 0; i < 60; ++i) {
        std::string damaged = whole;
        for (int flips = 0; flips < 8; ++flips)
            damaged[random.next() % damaged.size()] = static_cast<char>(random.next());
        refused += refusal(folder.write("damaged.o", damaged)) != "accepted" ? 1 : 0;
    }
    EXPECT_GT(refused, 10);
}

TEST(Ebpf, StopsAVerificationThatTakesTooLongAndLeavesNoProcess) {
    EXPECT_PRED_FORMAT2(IsSubstring, "takes over 100ms", refusal(faulty("branches"), 100ms));
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

TEST(Rehearsal, ReportsACrashWithoutRunningTheHostsHandler) {
    const auto before = std::signal(SIGABRT, [](int) { throw InputError{"the host's handler ran"}; });
    EXPECT_EQ(ebpf::rehearse([] { std::abort(); }, 1s).end, ebpf::Rehearsal::End::crashed);
    std::signal(SIGABRT, before);
}

TEST(Rehearsal, WorksInAHostThatIgnoresItsChildren) {
    const auto before = std::signal(SIGCHLD, SIG_IGN);
    EXPECT_EQ(refusal(shipped("nscc")), "accepted");
    EXPECT_PRED_FORMAT2(IsSubstring, "it loops", refusal(faulty("loop")));
    std::signal(SIGCHLD, before);
}

}  // namespace
}  // namespace spindrift::cc::testing
