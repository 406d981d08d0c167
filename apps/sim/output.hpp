#pragma once

#include "apps/report/report_file.hpp"
#include "apps/sim/trial.hpp"

// Every function takes one trial at least, and each trial has a run.
namespace spindrift::apps::sim {

// Names stuck flows, wrong bytes, failed ranks and faulty programs on standard error. True if there were none.
bool report_failures(std::span<const Trial> trials);

// `single` asks for the details of the only run in place of a comparison.
void print_json(std::span<const Trial> trials, bool single, bool per_flow);
void print_text(std::span<const Trial> trials, bool single, bool per_flow);

std::string summary_csv(std::span<const Trial> trials);
std::string series_csv(std::span<const Trial> trials);  // of the traced runs

// Its charts over time show each trial's first run, which must have been traced.
void write_page(report::ReportFile& file, std::span<const Trial> trials);
std::string slowdown_figure(std::span<const Trial> trials);  // in SVG

}  // namespace spindrift::apps::sim
