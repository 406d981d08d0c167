#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "apps/doctor/checks.hpp"
#include "apps/doctor/peer.hpp"
#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/interface.hpp"
#include "settings/cpus.hpp"

namespace spindrift::apps {
namespace {

std::string_view name_of(Finding::Status status) {
    return std::to_array<std::string_view>({"ok", "advice", "failed"}).at(static_cast<std::size_t>(status));
}

Machine this_machine() {
    rlimit lockable{};
    getrlimit(RLIMIT_MEMLOCK, &lockable);
    return {.pmd_folder = dpdk::plug_in_folder(),
            .has_capability = drivers::has_capability,
            .cpus = settings::caller_cpus(),
            .lockable_bytes = lockable.rlim_cur};
}

class Doctor final : public Command {
public:
    void declare(Flags& flags) override {
        const auto read_peer = [this](const std::string& text) { peer_ = runtime::to_text(runtime::parse_peer(text)); };
        flags.custom("--peer", "ADDRESS", read_peer,
                     "Check that this endpoint answers and has the same settings, instead of checking this machine");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        settings::Settings settings = settings::load_settings(invocation.settings);
        if (!peer_.empty() && settings.ports.empty() && settings.eal.empty()) settings.ports = {"udp"};
        const std::vector<Finding> findings =
            peer_.empty() ? examine(this_machine(), settings) : PeerExamination{settings, peer_}.run();
        const bool ready = std::ranges::count(findings, Finding::Status::failed, &Finding::status) == 0;
        if (invocation.json) {
            Json checks = Json::array();
            for (const auto& [check, status, found, fix] : findings) {
                checks.push(
                    Json{}.set("check", check).set("status", name_of(status)).set("found", found).set("fix", fix));
            }
            Json{}.set("ready", ready).set("checks", std::move(checks)).print();
        } else {
            for (const auto& [check, status, found, fix] : findings) {
                fmt::print("{:8}{:16}{}\n", name_of(status), check, found);
                if (!fix.empty()) fmt::print("{:24}fix: {}\n", "", fix);
            }
            if (settings.ports.empty() && peer_.empty())
                fmt::print(
                    "\nPorts ring, udp and memif need no privilege or hugepages. Add --port to check one port.\n");
        }
        return ready ? kExitSuccess : kExitRunFailed;
    }

private:
    std::string peer_;
};

}  // namespace

std::unique_ptr<Command> make_doctor() { return std::make_unique<Doctor>(); }

}  // namespace spindrift::apps
