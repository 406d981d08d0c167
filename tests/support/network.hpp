#pragma once

#include "tests/support/process.hpp"

namespace spindrift::testing {

// A host of the caller's own: a network namespace, with a /sys to match, that has no name and so cannot be left
// behind. It reaches nothing but the hosts that it is cabled to.
class Host {
public:
    static constexpr std::string_view kWhyUnavailable = "making network namespaces needs root";
    static bool available();

    Host();

    pid_t pid() const { return holder_.pid(); }  // of a process that is in its namespaces

    // The command line that runs `command` on this host, under the same process id.
    Words inside(const Words& command) const;
    Words tool(std::string_view arguments) const { return inside(testing::tool(arguments)); }

    // Runs a shell script here and returns its output. Throws if any of its commands fails.
    std::string shell(const std::string& script) const;

    // A veth pair, with both ends up.
    void cable(const std::string& interface, const Host& other, const std::string& other_interface) const;

    // A figure from /sys/class/net/INTERFACE/statistics, such as "rx_packets".
    std::uint64_t statistic(const std::string& interface, const std::string& name) const;

private:
    Process holder_;
};

}  // namespace spindrift::testing

#define SKIP_WITHOUT_HOSTS() \
    if (!::spindrift::testing::Host::available()) GTEST_SKIP() << ::spindrift::testing::Host::kWhyUnavailable
