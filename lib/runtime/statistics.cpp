#include "runtime/statistics.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/file_size_limit.hpp"
#include "base/log.hpp"

namespace spindrift::runtime {
namespace {

std::string draft_of(const std::string& path) { return path + ".part"; }

// A reader sees the old file or the new, never a part.
bool replace_file(const std::string& path, const std::string& text) {
    const FileSizeGuard guard;
    const std::string draft = draft_of(path);
    FILE* file = std::fopen(draft.c_str(), "we");
    if (file == nullptr) return false;
    const bool written = std::fputs(text.c_str(), file) >= 0;
    return std::fclose(file) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0;
}

// Processes on other hosts, or in other containers, may share the folder and have our PID. Whoever has made the draft
// of a file that does not exist yet owns its name.
std::string claim_file(const std::string& stem) {
    for (unsigned number = 1;; ++number) {
        std::string path = number == 1 ? stem + ".json" : fmt::format("{}-{}.json", stem, number);
        const auto exists = [&] { return access(path.c_str(), F_OK) == 0; };
        if (exists()) continue;
        const Descriptor draft{open(draft_of(path).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
        if (draft ? !exists() : errno != EEXIST) return path;  // any other error comes up again, and is reported
        if (draft) unlink(draft_of(path).c_str());
    }
}

}  // namespace

CounterValues values_of(const Counters& engine, const port::PortCounters& port,
                        const port::PortCounters& port_at_start) {
    CounterValues values{};
    std::size_t at = 0;
    for (const auto& counter : kCounters) values.at(at++) = engine.*counter.field;
    for (const auto& counter : port::kPortCounters)
        values.at(at++) = port.*counter.field - port_at_start.*counter.field;
    return values;
}

void prepare_stats_dir(const std::string& folder) {
    const std::string inside = folder + "/";
    for (std::size_t slash = 0; (slash = inside.find('/', slash + 1)) != std::string::npos;)
        mkdir(inside.substr(0, slash).c_str(), 0777);
    if (access(inside.c_str(), W_OK | X_OK) == 0) return;
    throw InputError{"stats-dir: cannot write in '{}': {}", folder, error_text()};
}

void add_to_stats_file(const std::string& folder, const CounterValues& values) {
    static constinit std::mutex mutex;
    // Never destroyed: a static node closes after main().
    static auto* const files = new std::map<std::string, std::pair<std::string, CounterValues>>;
    const std::scoped_lock lock{mutex};
    const std::string stem = fmt::format("{}/{}", folder, getpid());
    auto& [path, totals] = (*files)[stem];
    if (path.empty()) path = claim_file(stem);
    std::string members;
    for (std::size_t i = 0; i < kCounterCount; ++i) {
        members += fmt::format("{}\"{}\": {}", i == 0 ? "" : ", ", kCounterNames.at(i), totals.at(i) += values.at(i));
    }
    if (!replace_file(path, fmt::format("{{\"counters\": {{{}}}}}\n", members))) {
        log_warning(fmt::format("stats-dir: cannot write '{}': {}", path, error_text()));
    }
}

}  // namespace spindrift::runtime
