#pragma once

#include <gtest/gtest.h>

#include "tests/support/process.hpp"

namespace spindrift::testing {

// A run of `perf --json` or `loopback --json` that did some work, and all of it right.
inline ::testing::AssertionResult is_clean(const Outcome& run) {
    if (run.status != 0) return ::testing::AssertionFailure() << run;
    for (const Json& result : run.out.starts_with('[') ? run.json().items() : std::vector{run.json()}) {
        if (result["count"].count() == 0 || result["errors"].count() != 0 || result["mismatches"].count() != 0) {
            return ::testing::AssertionFailure() << run;
        }
    }
    return ::testing::AssertionSuccess();
}

// A run that was turned down as bad input, with each of these in its message and nothing on standard output.
inline ::testing::AssertionResult is_refused(const Outcome& run, const Words& naming) {
    bool refused = run.status == 2 && run.out.empty();
    for (const std::string& word : naming) refused = refused && run.says(word);
    return refused ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << run;
}

inline std::uint64_t counter(const Outcome& run, std::string_view name) { return run.json()["counters"][name].count(); }

// GoogleTest takes only letters, digits and underscores in the name of a case.
inline std::string case_name(const ::testing::TestParamInfo<std::string>& info) {
    std::string name = info.param;
    for (char& letter : name) letter = std::isalnum(letter) != 0 ? letter : '_';
    return name;
}

}  // namespace spindrift::testing
