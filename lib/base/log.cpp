#include "base/log.hpp"

#include <cstdio>
#include <mutex>

namespace spindrift {
namespace {

constinit std::mutex log_mutex;
spindrift_log_sink log_sink = nullptr;
void* log_user = nullptr;
bool log_verbose = false;

void write_line(spindrift_log_level level, const std::string& line) {
    const std::scoped_lock lock{log_mutex};
    if (log_sink != nullptr) {
        log_sink(log_user, level, line.c_str());
    } else if (level == SPINDRIFT_LOG_WARNING || log_verbose) {
        std::fprintf(stderr, "spindrift: %s\n", line.c_str());
    }
}

}  // namespace

void set_log_sink(spindrift_log_sink sink, void* user) {
    const std::scoped_lock lock{log_mutex};
    log_sink = sink;
    log_user = user;
}

void set_verbose(bool verbose) {
    const std::scoped_lock lock{log_mutex};
    log_verbose = verbose;
}

void log_warning(const std::string& line) { write_line(SPINDRIFT_LOG_WARNING, line); }
void log_info(const std::string& line) { write_line(SPINDRIFT_LOG_INFO, line); }

}  // namespace spindrift
