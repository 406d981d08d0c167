#pragma once

#include "base/descriptor.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {

// A runtime folder for DPDK, in which processes find each other's telemetry sockets and nobody else's.
class RuntimeFolder {
public:
    Words command(const Words& words) const { return Words{"env", "RUNTIME_DIRECTORY=" + folder_.path()} + words; }
    Words tool(std::string_view arguments) const { return command(testing::tool(arguments)); }
    std::string socket() const { return folder_.path("dpdk/rte/dpdk_telemetry.v2"); }  // of the first process

private:
    TemporaryFolder folder_;
};

// `spindrift exporter` on a free port of the loopback address. Failures throw.
class Exporter {
public:
    explicit Exporter(const RuntimeFolder& folder);

    const std::string& url() const { return url_; }
    Descriptor send(std::string_view request) const;  // leaves the answer unread
    std::string scrape() const;                       // gives the body

private:
    Process process_;
    std::string url_;
};

}  // namespace spindrift::testing
