#pragma once

#include <cmath>

#include "apps/frame/table.hpp"
#include "apps/sim/trial.hpp"

// The numbers that runs give, and their means over seeds.
namespace spindrift::apps::sim {

struct Estimate {
    std::size_t seeds = 0;
    double mean = NAN;
    double margin = NAN;  // half of Student's 95 % confidence interval

    std::string to_string(int decimals) const;
};

Estimate estimate(std::span<const double> samples);

struct Figure {
    // What a run must have for the figure to exist, and to have a meaning.
    enum class Of : std::uint8_t { any, flows, completed_flows, collective, completed_collective };

    bool exists_in(const Trial& trial) const;
    Estimate over(const Trial& trial) const;

    std::string_view key;
    std::string_view label;
    std::string_view column;  // in a comparison; empty if left out
    int decimals;
    Of of;
    double (*value)(const Run&);
};

std::span<const Figure> figures();
const Figure& figure(std::string_view key);

// Each seed's figures for the flows of one size class count once.
struct SizeClass {
    std::uint64_t most_bytes;
    std::size_t flows;  // of all seeds
    Estimate mean, p50, p99;
};

std::vector<SizeClass> size_classes(const Trial& trial);

// Each has a heading first. The second has nothing else unless a trial has flows in several size classes.
std::vector<Table::Row> comparison_rows(std::span<const Trial> trials);
std::vector<Table::Row> slowdown_rows(std::span<const Trial> trials);

// The columns that tell trials apart.
Table::Row trial_heading(const Trial& trial);
Table::Row trial_cells(const Trial& trial);

}  // namespace spindrift::apps::sim
