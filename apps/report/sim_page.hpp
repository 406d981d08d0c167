#pragma once

#include "apps/report/report_file.hpp"
#include "apps/sim_report.hpp"

namespace spindrift::apps::report {

// The charts show each trial's first run, which must have been traced.
void write_sim_page(ReportFile& file, const fabric::Scenario& scenario, std::span<const Trial> trials);

}  // namespace spindrift::apps::report
