#include "settings/cpus.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::settings {
namespace {

std::vector<unsigned> cpus_in_mask(std::string_view hex) {
    std::vector<unsigned> cpus;
    for (unsigned place = 0; place < hex.size(); ++place) {
        const unsigned bits = whole_number<unsigned>(hex.substr(hex.size() - 1 - place, 1), 16).value_or(0);
        for (unsigned bit = 0; bit < 4; ++bit) {
            if ((bits >> bit & 1) != 0) cpus.push_back(place * 4 + bit);
        }
    }
    return cpus;
}

std::vector<unsigned> cpus_for_eal(std::span<const std::string> arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const std::string& flag = arguments[i];
        if (!flag.starts_with("-l") && !flag.starts_with("-c")) continue;
        const std::string value = flag.size() == 2 && i + 1 < arguments.size() ? arguments[i + 1] : flag.substr(2);
        return flag[1] == 'l' ? parse_cpus(value) : cpus_in_mask(value);
    }
    return {};
}

bool on_numa_node(unsigned cpu, int node) {
    return access(fmt::format("/sys/devices/system/cpu/cpu{}/node{}", cpu, node).c_str(), F_OK) == 0;
}

// A lock on one byte of /dev/null needs no privilege, leaves nothing behind, and holds across network namespaces.
Descriptor try_claim(unsigned cpu) {
    constexpr off_t kFirstByte = 0x5350'494e;  // far from any that another program might lock
    Descriptor claim{open("/dev/null", O_WRONLY | O_CLOEXEC)};
    const struct flock byte { .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = kFirstByte + cpu, .l_len = 1 };
    return fcntl(claim.get(), F_OFD_SETLK, &byte) == 0 ? std::move(claim) : Descriptor{};
}

}  // namespace

std::vector<unsigned> caller_cpus() {
    cpu_set_t mask{};
    sched_getaffinity(0, sizeof mask, &mask);
    std::vector<unsigned> cpus;
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
    }
    return cpus;
}

std::vector<unsigned> polling_cpus(const Settings& settings, int numa_node) {
    const std::vector<unsigned> wanted = settings.cpus.empty() ? cpus_for_eal(settings.eal) : settings.cpus;
    std::vector<unsigned> cpus = caller_cpus();
    if (!wanted.empty()) {
        std::erase_if(cpus, [&](unsigned cpu) { return std::ranges::find(wanted, cpu) == wanted.end(); });
        if (cpus.empty())
            throw InputError{
                "this process may use none of the CPUs named by cpus or by EAL's -l: see `taskset -cp $$`"};
    }
    if (numa_node >= 0)
        std::stable_partition(cpus.begin(), cpus.end(), [&](unsigned cpu) { return on_numa_node(cpu, numa_node); });
    return cpus;
}

CpuClaim::CpuClaim(std::span<const unsigned> cpus, bool pin) {
    for (const unsigned& cpu : cpus.first(pin ? cpus.size() : 0)) {
        claim_ = try_claim(cpu);
        if (pinned()) {
            cpus = {&cpu, 1};
            break;
        }
    }
    cpu_set_t mask{};
    for (const unsigned cpu : cpus) CPU_SET(cpu, &mask);
    sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace spindrift::settings
