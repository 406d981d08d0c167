#include "drivers/machine.hpp"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/file_size_limit.hpp"
#include "base/text.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/interface.hpp"
#include "settings/cpus.hpp"

namespace spindrift::drivers {

Machine Machine::here() {
    return {.pmd_folder = dpdk::plug_in_folder(),
            .has_capability = drivers::has_capability,
            .cpus = settings::caller_cpus(),
            .lockable_bytes = soft_limit(RLIMIT_MEMLOCK)};
}

bool Machine::exists(const std::string& path) const { return access((root + path).c_str(), F_OK) == 0; }
bool Machine::may_open(const std::string& path) const { return eaccess((root + path).c_str(), R_OK | W_OK) == 0; }

std::string Machine::contents(const std::string& path) const {
    std::string text;
    std::getline(std::ifstream{root + path}, text, '\0');
    return std::string{trimmed(text)};
}

std::optional<std::uint64_t> Machine::number(const std::string& path) const {
    const std::string text = contents(path);
    if (text.empty() || text[0] < '0' || text[0] > '9') return {};
    return std::strtoull(text.c_str(), nullptr, 0);
}

std::string Machine::link_target(const std::string& path) const {
    std::error_code no_link;
    return std::filesystem::read_symlink(root + path, no_link);
}

std::vector<std::string> Machine::list(const std::string& pattern) const {
    glob_t matches{};
    glob((root + pattern).c_str(), 0, nullptr, &matches);
    std::vector<std::string> paths;
    for (const char* path : std::span{matches.gl_pathv, matches.gl_pathc}) paths.emplace_back(path + root.size());
    globfree(&matches);
    return paths;
}

void Findings::add(std::string_view check, Finding::Status status, const std::string& found, const std::string& fix) {
    if (std::ranges::find(all, found, &Finding::found) != all.end()) return;  // Rails share their needs.
    all.push_back({std::string{check}, status, found, status == Finding::Status::ok ? "" : fix});
}

const Finding* Findings::first_failed() const {
    const auto found = std::ranges::find(all, Finding::Status::failed, &Finding::status);
    return found == all.end() ? nullptr : &*found;
}

}  // namespace spindrift::drivers
