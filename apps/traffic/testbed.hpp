#pragma once

#include "apps/traffic/loads.hpp"
#include "apps/traffic/tool_node.hpp"
#include "settings/cpus.hpp"

namespace spindrift::apps {

// A client and its way to a server: one in this process, on a core of its own if there is one to spare, or the
// `perf serve` at a peer's address. Use it on the thread that made it, which it pins.
class Testbed {
public:
    // `stall` is as in Server::Options. Throws InputError.
    Testbed(settings::Settings settings, const std::string& peer, Duration stall = {});
    Testbed(const Testbed&) = delete;
    Testbed& operator=(const Testbed&) = delete;
    ~Testbed();

    // Adds what comes of it to `tally`.
    void run(const Run& run, Tally& tally);
    // Between runs: gives up the other core, and lets each end here answer what has arrived.
    void idle();

    // The port, the settings that bear on speed, and the cores.
    std::string description() const;
    // The near end, then the far one if it is in this process.
    const std::vector<Endpoint>& endpoints() const { return endpoints_; }

private:
    bool one_thread() const;
    void run_raw(const Run& run, Tally& tally);

    ToolNode node_;
    std::vector<Endpoint> endpoints_;
    std::string far_address_;
    std::unique_ptr<Server> server_;
    std::optional<Client> client_;
    std::optional<PollingThread> server_thread_;
    std::optional<settings::CpuClaim> claim_;
};

}  // namespace spindrift::apps
