#include "drivers/dpdk/eal.hpp"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "drivers/dpdk/runtime_folder.hpp"
#include "settings/cpus.hpp"

namespace spindrift::dpdk {
namespace {

constexpr std::size_t kLongestComplaint = 400;

// Never destroyed: EAL's threads outlive main(), and EAL keeps pointers into its command line.
struct Process {
    std::recursive_mutex control;
    std::vector<std::string> command_line;
    std::vector<std::string> given;
    std::string failure;
    bool hardware = false;

    std::mutex logging;
    std::string complaints;
    std::string mapping_failure;
};

Process& process() {
    static auto* const state = new Process;
    return *state;
}

ssize_t forward_log(void* /*cookie*/, const char* text, std::size_t size) {
    const std::string line{trimmed({text, size})};
    if (rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR)) {
        const std::scoped_lock lock{process().logging};
        std::string& complaints = process().complaints;
        if (complaints.size() < kLongestComplaint) complaints.append(complaints.empty() ? "" : "; ").append(line);
        if (line.find("set up DMA remapping") != std::string::npos) process().mapping_failure = line;
    }
    log_info("DPDK: " + line);
    return static_cast<ssize_t>(size);
}

// The value of an option in any of getopt's spellings, moving `at` past it.
std::optional<std::string> take_value(std::span<const std::string> words, std::size_t& at, std::string_view option) {
    const std::string& word = words[at];
    if (word == option) {
        if (++at == words.size()) throw InputError{fmt::format("EAL's {} needs a value", option)};
        return words[at];
    }
    const std::string joined = std::string{option} + (option.starts_with("--") ? "=" : "");
    return word.starts_with(joined) ? std::optional{word.substr(joined.size())} : std::nullopt;
}

// EAL does not start at all if it cannot make the telemetry socket, and traffic must not depend on that.
void forgo_telemetry_without_a_folder(std::vector<std::string>& command_line) {
    if (std::ranges::count(command_line, "--no-telemetry") != 0) return;
    std::string prefix = "rte";
    for (std::size_t at = 0; at < command_line.size(); ++at) {
        prefix = take_value(command_line, at, "--file-prefix").value_or(prefix);
    }
    const std::string folder = runtime_folder() + '/' + prefix;
    for (const std::string& path : {runtime_folder(), folder}) mkdir(path.c_str(), 0700);
    const bool fits = (folder + "/dpdk_telemetry.v2:9999").size() < sizeof sockaddr_un::sun_path;
    if (fits && access(folder.c_str(), W_OK | X_OK) == 0) return;
    command_line.emplace_back("--no-telemetry");
    log_warning(fmt::format(
        "no telemetry socket can be made in '{}': set RUNTIME_DIRECTORY to a short, writable path, or telemetry to off",
        folder));
}

// EAL makes the thread that starts it an lcore and pins it, so it gets one of its own.
std::string initialise(std::vector<std::string>& command_line) {
    std::string failure;
    std::thread{[&] {
        std::vector<char*> argv;
        for (std::string& word : command_line) argv.push_back(word.data());
        argv.push_back(nullptr);
        rte_openlog_stream(fopencookie(nullptr, "w", {.write = forward_log}));
        if (rte_eal_init(static_cast<int>(command_line.size()), argv.data()) < 0) failure = failure_reason(rte_errno);
    }}.join();
    return failure;
}

}  // namespace

EalArguments::EalArguments(std::span<const std::string> given) {
    for (std::size_t at = 0; at < given.size(); ++at) {
        const auto take = [&](std::string_view option) { return take_value(given, at, option); };
        if (given[at] == "-h" || given[at] == "--help") {  // EAL would end the process
            throw InputError{"EAL's options are listed by `dpdk-testpmd --help`"};
        }
        if (const auto vdev = take("--vdev")) {
            vdevs.push_back(*vdev);
        } else if (auto device = take("-a"); device || (device = take("--allow"))) {
            allowed.push_back(*device);
        } else if (!take("-l") && !take("-c") && !take("--main-lcore")) {  // Spindrift pins its own threads to these
            rest.push_back(given[at]);
        }
    }
}

std::vector<std::string> EalArguments::command_line(std::span<const std::string> nics,
                                                    std::span<const unsigned> cpus) const {
    const bool hardware = !nics.empty();
    const auto has = [&](auto... options) {
        return std::ranges::any_of(rest, [&](const std::string& word) { return (word.starts_with(options) || ...); });
    };
    std::vector<std::string> line{"spindrift"};
    if (!has("--lcores")) {
        std::string list;
        for (const unsigned cpu : cpus) list += fmt::format("{}{}", list.empty() ? "" : ",", cpu);
        line.push_back(fmt::format("--lcores=0@({})", list));
    }
    if (!hardware && !has("--no-huge", "--huge-", "--socket-mem", "--in-memory")) line.emplace_back("--no-huge");
    if (!has("--no-shconf", "--in-memory", "--proc-type")) {
        line.emplace_back(hardware && !has("--no-huge") ? "--in-memory" : "--no-shconf");
    }
    if (!hardware && !has("--no-pci")) line.emplace_back("--no-pci");
    if (!has("-b", "--block")) {
        for (const std::string& nic : nics) line.push_back("--allow=" + nic);
    }
    line.insert(line.end(), rest.begin(), rest.end());
    return line;
}

void start_eal(const EalArguments& arguments, std::span<const std::string> nics) {
    const bool hardware = !nics.empty();
    const auto lock = lock_control();
    Process& state = process();
    if (state.failure.empty() && rte_lcore_count() == 0) {
        state.given = arguments.rest;
        state.hardware = hardware;
        state.command_line = arguments.command_line(nics, settings::caller_cpus());
        forgo_telemetry_without_a_folder(state.command_line);
        if (const std::string reason = initialise(state.command_line); !reason.empty()) {
            std::string given;
            for (const std::string& word : state.given) given += " " + word;
            state.failure =
                fmt::format("DPDK's EAL did not start{}{}: {}. {}", given.empty() ? "" : " with", given, reason,
                            hardware ? "A PCI port needs hugepages and VFIO: run `spindrift doctor`"
                                     : "Check the EAL arguments; none are needed");
        }
    }
    if (!state.failure.empty()) throw InputError{state.failure};
    if (hardware && !state.command_line.empty() && !state.hardware) {
        throw InputError{"EAL was started for virtual ports only: open the node with the PCI port first"};
    }
    if (!arguments.rest.empty() && arguments.rest != state.given) {
        log_warning("EAL is running already, so of the EAL arguments only devices and CPUs take effect");
    }
}

bool eal_is_ours() {
    const auto lock = lock_control();
    return !process().command_line.empty();
}

void require_memory_mapped() {
    const std::scoped_lock lock{process().logging};
    if (process().mapping_failure.empty()) return;
    throw InputError{"the NIC cannot reach its buffers ({}): run `ulimit -l unlimited`, or grant cap_ipc_lock",
                     process().mapping_failure};
}

ControlLock lock_control() {
    std::unique_lock lock{process().control};
    const std::scoped_lock logging{process().logging};
    process().complaints.clear();
    return {std::move(lock), {}};
}

std::string failure_reason(int code) {
    const std::scoped_lock lock{process().logging};
    return process().complaints.empty() ? rte_strerror(std::abs(code)) : process().complaints;
}

std::string unique_name(std::string_view stem) {
    static std::atomic<unsigned> count{0};
    return fmt::format("{}_sd{}", stem, count++);
}

const char* plug_in_folder() { return RTE_EAL_PMD_PATH; }

}  // namespace spindrift::dpdk
