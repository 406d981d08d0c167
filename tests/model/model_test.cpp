// Drives the public interface on the virtual clock, and holds every completion and byte against an oracle.
//
//   MODEL_SEEDS=1-10000   the seeds to run; one number runs that seed alone
//   MODEL_TALLY=1         go on after a seed fails, and list the seeds that show each kind of violation
//   MODEL_TRACE=1         print every call and completion
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "tests/model/scenario.hpp"

namespace spindrift::model {
namespace {

constexpr std::uint64_t kOperationsPerSeed = 10'000;

std::pair<std::uint64_t, std::uint64_t> chosen_seeds() {
    const char* variable = std::getenv("MODEL_SEEDS");
    const std::string range = variable != nullptr ? variable : "1-100";
    const std::size_t dash = range.find('-');
    return {std::stoull(range), std::stoull(dash == std::string::npos ? range : range.substr(dash + 1))};
}

TEST(Model, EveryOperationEndsAndEveryCompletionIsTrue) {
    const auto [first, last] = chosen_seeds();
    const bool tallies = std::getenv("MODEL_TALLY") != nullptr;
    spindrift_set_log_sink([](void*, spindrift_log_level, const char*) {}, nullptr);
    std::map<std::string, std::vector<std::uint64_t>> tally;
    std::uint64_t operations = 0;
    std::uint64_t seed = first;
    for (; seed <= last && (tallies || tally.empty()); ++seed) {
        Result result{};
        ASSERT_NO_THROW(result = run_seed(seed, kOperationsPerSeed)) << "MODEL_SEEDS=" << seed;
        operations += result.operations;
        for (const auto& [name, trace] : result.violations) {
            if (!tally.contains(name)) ADD_FAILURE() << name << " with MODEL_SEEDS=" << seed << ", " << trace;
            tally[name].push_back(seed);
        }
    }
    for (const auto& [name, seeds] : tally) fmt::print("{}: {}\n", name, fmt::join(seeds, " "));
    fmt::print("{} seeds, {} operations\n", seed - first, operations);
    EXPECT_TRUE(operations >= kOperationsPerSeed || !tally.empty()) << "next to nothing ran";
}

}  // namespace
}  // namespace spindrift::model
