#pragma once

#include <functional>
#include <optional>

#include "tests/support/process.hpp"

namespace spindrift::bench {

using testing::Json;

struct Method {
    unsigned rounds = 9;
    double seconds = 0.5;  // of each run
};

// One short run, which gives results in the form of `spindrift perf --json`. Those of one name are the same run.
struct Contender {
    std::string name;
    std::function<Json()> run;
};

// The JSON that a command printed. Throws unless it succeeded.
Json result_of(const testing::Outcome& outcome);

enum class Figure : std::uint8_t { p50, p999, rate, bandwidth };

struct Row {
    std::string work;
    Figure figure;
    Contender subject;
    Contender baseline;
    std::optional<double> at_least = {};  // targets for the ratio of the subject's best to the baseline's
    std::optional<double> at_most = {};
};

// Runs every contender once in each round, and prints each row's best against best.
void hold_contest(const Method& method, const std::string& subject, const std::string& baseline,
                  const std::vector<Row>& rows);

}  // namespace spindrift::bench
