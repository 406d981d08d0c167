#include "tests/support/incast.hpp"

#include <fmt/core.h>

#include <list>

namespace spindrift::testing {

Incast::Incast(double seconds, const std::string& host_flags) {
    const TemporaryFolder folder;
    const auto port = [&](int host) { return "memif:" + folder.path(std::to_string(host)); };
    const auto flags = [&](int host) {
        return fmt::format("--port {} --address 198.18.1.{}/24 --trimming on --json {}", port(host), host, host_flags);
    };
    // The queue is short enough to overflow even once the windows have settled.
    Process switching{tool(fmt::format("switch --port {},{},{},{} --rate-gbps {} --queue-bytes 32KiB --json", port(1),
                                       port(2), port(3), port(4), kSwitchGbps))};
    switching.await("Switching");
    Process serving{tool("perf serve " + flags(1))};
    serving.await("Serving");

    // The warm-up covers the time between the first sender's start and the last one's.
    std::list<Process> sending;
    for (int host = 2; host <= 4; ++host) {
        sending.emplace_back(tool(
            fmt::format("perf send --size 64K --depth 8 --verify --warm-up 500ms --seconds {} --peer 198.18.1.1 {}",
                        seconds, flags(host))));
    }
    for (Process& sender : sending) senders.push_back(sender.wait());
    receiver = serving.stop();
    device = switching.stop();
}

}  // namespace spindrift::testing
