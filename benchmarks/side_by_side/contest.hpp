#pragma once

#include "benchmarks/side_by_side/rounds.hpp"

namespace spindrift::bench {

// For the ratio of the subject's best to the baseline's.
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
    Contender baseline;
    Target target = {};
};

// Runs the rounds, and sets each row's best against best.
Findings hold_contest(const Method& method, const std::vector<Row>& rows);

}  // namespace spindrift::bench
