#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace spindrift::drivers {

// What checks of the machine may look at, so that a test can describe any machine.
struct Machine {
    static Machine here();

    bool exists(const std::string& path) const;
    bool may_open(const std::string& path) const;  // to read and write
    std::string contents(const std::string& path) const;
    // Nothing for a missing file, or for the -1 that stands for "unknown".
    std::optional<std::uint64_t> number(const std::string& path) const;
    std::string link_target(const std::string& path) const;  // empty if it is no link
    std::vector<std::string> list(const std::string& pattern) const;

    std::string root;        // stands before /sys, /proc and /dev
    std::string pmd_folder;  // where EAL finds its drivers
    std::function<bool(unsigned capability)> has_capability;
    std::vector<unsigned> cpus;
    std::uint64_t lockable_bytes = 0;
};

inline std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

struct Finding {
    enum class Status : std::uint8_t { ok, advice, failed };  // failed: a port that the settings name cannot open

    std::string check;
    Status status;
    std::string found;
    std::string fix;  // empty if ok
};

struct Findings {
    void require(std::string_view check, bool holds, const std::string& found, const std::string& fix) {
        add(check, holds ? Finding::Status::ok : shortfall, found, fix);
    }
    void advise(std::string_view check, bool holds, const std::string& found, const std::string& fix) {
        add(check, holds ? Finding::Status::ok : Finding::Status::advice, found, fix);
    }
    void add(std::string_view check, Finding::Status status, const std::string& found, const std::string& fix);
    const Finding* first_failed() const;

    Finding::Status shortfall = Finding::Status::failed;
    std::vector<Finding> all;
};

}  // namespace spindrift::drivers
