#pragma once

#include "apps/report/report_file.hpp"
#include "apps/traffic/loads.hpp"
#include "runtime/settings.hpp"

namespace spindrift::apps::report {

struct Measurement {
    Run run;
    Tally tally;
};

// There is a measurement for each size, and at least one.
void write_perf_page(ReportFile& file, std::span<const Measurement> sweep, const std::string& setup,
                     const runtime::Settings& settings);

}  // namespace spindrift::apps::report
