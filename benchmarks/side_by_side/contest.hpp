#pragma once

#include "benchmarks/side_by_side/rounds.hpp"

namespace spindrift::bench {

// For the ratio of the subject's score to the baseline's, or for the score itself in a row without a baseline.
struct Target {
    enum class Kind : std::uint8_t { none, at_least, at_most } kind = Kind::none;
    double ratio = 0;
};
constexpr Target at_least(double ratio) { return {Target::Kind::at_least, ratio}; }
constexpr Target at_most(double ratio) { return {Target::Kind::at_most, ratio}; }

struct Row {
    std::string work;
    Figure figure;
    Contender subject;
    std::optional<Contender> baseline;
    Target target = {};
};

std::vector<Contender> contenders_in(const std::vector<Row>& rows);
// Sets each row's score against score. The caller owns up to failures.
Findings judge(const Rounds& rounds, const std::vector<Row>& rows);
// Runs the rounds, and judges them.
Findings hold_contest(const Method& method, const std::vector<Row>& rows);

}  // namespace spindrift::bench
