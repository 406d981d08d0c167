#include <fmt/core.h>

#include <algorithm>

#include "api/api.hpp"
#include "apps/doctor/checks.hpp"
#include "apps/doctor/peer.hpp"
#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"
#include "base/error.hpp"
#include "drivers/dpdk/pci.hpp"
#include "runtime/node.hpp"
#include "runtime/plan.hpp"

namespace spindrift::apps {
namespace {

std::string_view name_of(Finding::Status status) {
    return std::to_array<std::string_view>({"ok", "advice", "failed"}).at(static_cast<std::size_t>(status));
}

// What a NIC and its driver will do shows only when it is opened.
std::vector<Finding> examine_and_try(const settings::Settings& settings) {
    drivers::Findings findings{.all = examine(Machine::here(), settings)};
    if (findings.first_failed() != nullptr || dpdk::pci_devices(settings).empty()) return findings.all;
    try {
        const port::Link link = api::open_observed_link(settings);
        const port::PortInfo& info = link.at(0).info;
        const IpAddress address = info.address ? info.address->address : IpAddress::v4(0);
        const std::uint32_t payload = runtime::engine_config(runtime::load_files(settings), info, address).payload_mtu;
        findings.require("port", true, fmt::format("{} opens, with payloads of {} bytes", info.description, payload),
                         {});
        findings.require("link", link[0].queues.at(0)->link_up(), link[0].queues[0]->link_up() ? "up" : "down",
                         "Check the cable, and the port at its other end");
    } catch (const InputError& error) {
        findings.require("port", false, "it does not open", error.what());
    }
    return findings.all;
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
            peer_.empty() ? examine_and_try(settings) : PeerExamination{settings, peer_}.run();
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
