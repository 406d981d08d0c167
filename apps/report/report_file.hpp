#pragma once

#include "apps/report/page.hpp"
#include "base/descriptor.hpp"

namespace spindrift::apps::report {

// Where --report or another result goes. It is opened before the run, so that no run is wasted on a path that cannot be
// written. If nothing is written in the end, the path is left as it was found.
class ReportFile {
public:
    explicit ReportFile(std::string path, std::string flag = "--report");  // throws InputError
    ReportFile(const ReportFile&) = delete;
    ReportFile& operator=(const ReportFile&) = delete;
    ~ReportFile();

    bool is_same_file(const std::string& path) const;  // never for a device or a pipe
    void write(std::string_view text);                 // throws std::system_error
    // Ends the page with the settings, the command line and the machine.
    void write(Page page, const Facts& settings);

private:
    std::string path_, flag_;
    Descriptor file_;
    bool remove_ = false;
};

}  // namespace spindrift::apps::report
