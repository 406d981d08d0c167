#pragma once

#include "apps/report/report_file.hpp"
#include "apps/traffic/loads.hpp"
#include "settings/settings.hpp"

namespace spindrift::apps::report {

struct Measurement {
    Run run;
    Tally tally;
};

// There is a measurement for each size, and at least one.
void write_perf_page(ReportFile& file, std::span<const Measurement> sweep, const std::string& setup,
                     const settings::Settings& settings);

}  // namespace spindrift::apps::report
