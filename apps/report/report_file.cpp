#include "apps/report/report_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/utsname.h>

#include <array>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "apps/frame/readable.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps::report {
namespace {

std::string command_line() {
    std::ifstream file{"/proc/self/cmdline"};
    std::string line = "spindrift";
    std::string word;
    std::getline(file, word, '\0');
    while (std::getline(file, word, '\0')) line += word.find(' ') == std::string::npos ? " " + word : " '" + word + "'";
    return line;
}

std::string processor() {
    std::ifstream file{"/proc/cpuinfo"};
    for (std::string line; std::getline(file, line);) {
        if (line.starts_with("model name")) return std::string{trimmed(line.substr(line.find(':') + 1))};
    }
    return "unknown";
}

std::string date() {
    const std::time_t now = std::time(nullptr);
    std::tm parts{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%F %R UTC", gmtime_r(&now, &parts))};
}

Facts machine() {
    utsname system{};
    uname(&system);
    const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    return {{"host", system.nodename},
            {"processor", processor()},
            {"CPUs", std::to_string(sysconf(_SC_NPROCESSORS_ONLN))},
            {"memory", readable_bytes(memory)},
            {"system", fmt::format("{} {} on {}", system.sysname, system.release, system.machine)},
            {"Spindrift", SPINDRIFT_TOOL_VERSION},
            {"date", date()}};
}

}  // namespace

ReportFile::ReportFile(std::string path, std::string flag)
    : path_{std::move(path)}, flag_{std::move(flag)}, remove_{access(path_.c_str(), F_OK) != 0} {
    // Without O_NONBLOCK, a pipe that nobody reads would hold up the run for ever.
    const int number = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (number < 0) {
        throw InputError{"{}: cannot write '{}': {}. Name a file in a folder that you may write in.", flag_,
                         printable(path_), error_text()};
    }
    file_ = Descriptor{number};
    fcntl(number, F_SETFL, 0);
}

ReportFile::~ReportFile() {
    if (remove_) unlink(path_.c_str());
}

void ReportFile::write(Page page, const Facts& settings) {
    Facts all{{"command", command_line()}};
    all.insert(all.end(), settings.begin(), settings.end());
    page.heading("Settings");
    page.facts(all);
    page.heading("Machine");
    page.facts(machine());
    write(page.html());
}

bool ReportFile::is_same_file(const std::string& path) const {
    std::error_code absent;
    return std::filesystem::is_regular_file(path_, absent) && std::filesystem::equivalent(path_, path, absent);
}

void ReportFile::write(std::string_view text) {
    const auto fail = [this] {
        throw std::system_error{errno, std::generic_category(), fmt::format("{}: '{}'", flag_, printable(path_))};
    };
    if (ftruncate(file_.get(), 0) != 0 && errno != EINVAL) fail();  // a pipe or a device has no length
    for (std::string_view rest = text; !rest.empty();) {
        const ssize_t written = ::write(file_.get(), rest.data(), rest.size());
        if (written < 0 && errno != EINTR) fail();
        rest.remove_prefix(std::max<ssize_t>(written, 0));
    }
    remove_ = false;
}

}  // namespace spindrift::apps::report
