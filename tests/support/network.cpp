#include "tests/support/network.hpp"

#include <fmt/core.h>

#include <stdexcept>

namespace spindrift::testing {
namespace {

Words in_new_namespace(const std::string& last_command) {
    return words("unshare --net --mount sh -ec") +
           Words{"mount -t sysfs sysfs /sys; ip link set lo up; echo ready; exec " + last_command};
}

}  // namespace

bool Host::available() {
    static const bool can = run(in_new_namespace("true")).status == 0;
    return can;
}

Host::Host() : holder_{in_new_namespace("sleep infinity")} {
    if (!holder_.await("ready\n")) throw std::runtime_error{fmt::format("{}: {}", kWhyUnavailable, holder_.wait().err)};
}

Words Host::inside(const Words& command) const {
    return words(fmt::format("nsenter --target {} --net --mount --wd", holder_.pid())) + command;
}

std::string Host::shell(const std::string& script) const {
    const Outcome outcome = run(inside({"sh", "-ec", script}));
    if (outcome.status != 0) throw std::runtime_error{fmt::format("{}\n{}{}", script, outcome.out, outcome.err)};
    return outcome.out;
}

void Host::cable(const std::string& interface, const Host& other, const std::string& other_interface) const {
    shell(fmt::format("ip link add {0} type veth peer name {1} netns {2}; ip link set {0} up", interface,
                      other_interface, other.holder_.pid()));
    other.shell(fmt::format("ip link set {} up", other_interface));
}

std::uint64_t Host::statistic(const std::string& interface, const std::string& name) const {
    return std::stoull(shell(fmt::format("cat /sys/class/net/{}/statistics/{}", interface, name)));
}

}  // namespace spindrift::testing
