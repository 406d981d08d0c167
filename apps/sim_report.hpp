#pragma once

#include <span>
#include <string>
#include <vector>

#include "fabric/simulate.hpp"

namespace spindrift::apps {

struct SimRun {
    std::uint64_t seed;
    fabric::Result result;
};

// One controller and path policy on the scenario, with a run for each seed.
struct Trial {
    cc::ProgramPtr controller;
    cc::ProgramPtr paths;
    std::string controller_name;
    std::string paths_name;
    std::vector<SimRun> runs;
};

// Names stuck flows, wrong bytes and faulty programs on standard error. True if there were none.
bool report_failures(std::span<const fabric::Flow> flows, const Trial& trial, const SimRun& run);

// A heading, and then the means of each trial.
std::vector<std::vector<std::string>> comparison_rows(std::span<const Trial> trials);

// `single` asks for the details of the only run in place of a comparison.
void print_json(std::span<const fabric::Flow> flows, std::span<const Trial> trials, bool single, bool per_flow);
void print_text(std::span<const fabric::Flow> flows, std::span<const Trial> trials, bool single, bool per_flow);

}  // namespace spindrift::apps
