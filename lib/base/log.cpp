#include "base/log.hpp"

#include <cstdio>
#include <mutex>

namespace spindrift {
namespace {

struct Log {
    std::mutex mutex;
    spindrift_log_sink sink = nullptr;
    void* user = nullptr;
    bool verbose = false;
};
constinit Log process_log;

void write_line(spindrift_log_level level, const std::string& line) {
    const std::scoped_lock lock{process_log.mutex};
    if (process_log.sink != nullptr) {
        process_log.sink(process_log.user, level, line.c_str());
    } else if (level == SPINDRIFT_LOG_WARNING || process_log.verbose) {
        std::fprintf(stderr, "spindrift: %s\n", line.c_str());
    }
}

}  // namespace

void set_log_sink(spindrift_log_sink sink, void* user) {
    const std::scoped_lock lock{process_log.mutex};
    process_log.sink = sink;
    process_log.user = user;
}

void set_verbose(bool verbose) {
    const std::scoped_lock lock{process_log.mutex};
    process_log.verbose = verbose;
}

void log_warning(const std::string& line) { write_line(SPINDRIFT_LOG_WARNING, line); }
void log_info(const std::string& line) { write_line(SPINDRIFT_LOG_INFO, line); }

}  // namespace spindrift
