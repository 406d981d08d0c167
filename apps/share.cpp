#include <fmt/core.h>

#include "apps/frame/command.hpp"
#include "apps/frame/interrupt.hpp"
#include "apps/frame/json.hpp"
#include "apps/frame/table.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/link.hpp"
#include "drivers/shared/owner.hpp"
#include "runtime/idler.hpp"
#include "settings/cpus.hpp"
#include "wire/endpoints.hpp"

namespace spindrift::apps {
namespace {

port::LinkEnd open_device(const settings::Settings& settings) {
    const std::string fix = "name a device with --port, such as af_xdp:eth0 or a PCI address";
    for (const std::string& port : settings.ports) {
        const std::string kind = normal_name(port.substr(0, port.find(':')));
        if (kind == "udp") throw InputError{"processes share port udp without an owner: use it as it is, or " + fix};
        if (kind == "shared") throw InputError{"port shared is for the owner's clients: " + fix};
    }
    port::Link link = drivers::open_link(settings);
    if (link.size() != 1) throw InputError{"only a port with one end here can be shared: " + fix};
    return std::move(link[0]);
}

class ShareCommand final : public Command {
public:
    void declare(Flags& flags) override {
        flags.text("--name", name_, "NAME", "Serve the processes that set port to shared:NAME");
        flags.count("--processes", processes_, 1, wire::kSlots,
                    "The most processes at a time; each takes one UDP port, counted from udp-port");
        flags.seconds("--seconds", length_, "Stop after this long; by default when signalled");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        settings::Settings settings = settings::load_settings(invocation.settings);
        if (settings.faults.any() || !settings.capture.empty())
            throw InputError{"capture and the link faults have no effect on an owner: give them to its clients"};
        settings.slots = processes_;
        settings.workers = 1;  // so the device has one queue, which gets the frames of every slot
        catch_interrupts();
        shared::Owner owner{name_, settings, [&] { return open_device(settings); }};
        const settings::CpuClaim claim{settings::polling_cpus(settings, owner.info().numa_node),
                                       !settings.cpus.empty()};
        fmt::print(stderr, "Sharing {} at {} with up to {} processes that set port to {}\n", owner.info().description,
                   owner.info().address->address.to_string(), processes_, owner.meeting().port());
        serve(owner, settings.idle != settings::Idle::spin);
        report(owner, invocation.json);
        return kExitSuccess;
    }

private:
    void serve(shared::Owner& owner, bool naps) const {
        const Clock clock;
        runtime::Bell bell;
        // The owner often shares its core with the clients, so it offers it up soon.
        runtime::Idler idler{{.spin = std::chrono::microseconds{2}, .naps = naps}, bell};
        const Time stop = length_ > Duration{} ? clock.now() + length_ : kNever;
        for (Time now = clock.now(); now < stop && !interrupted(); now = clock.now()) {
            if (owner.turn(now)) {
                idler.worked();
            } else if (idler.wants_nap(now)) {
                runtime::SleepPlan plan{std::min(stop, owner.prepare_to_sleep()), owner.device_wakes()};
                for (const int each : owner.descriptors()) plan.descriptors.push_back({each, POLLIN, 0});
                idler.nap(idler.end_of_nap(now, plan) - now, plan);
            }
        }
    }

    static void report(const shared::Owner& owner, bool json) {
        const shared::Owner::Counters& counters = owner.counters();
        port::PortCounters device;
        owner.device().add_counters(device);
        Table table{{"counter", "value"}};
        Json all;
        for (const auto& [name, value] : {std::pair{"attachments", counters.attachments},
                                          {"sent", counters.sent},
                                          {"delivered", counters.delivered},
                                          {"drop_no_client", counters.drop_no_client},
                                          {"drop_ring_full", counters.drop_ring_full},
                                          {"drop_refused", counters.drop_refused},
                                          {"drop_no_neighbour", device.drop_no_neighbour},
                                          {"drop_port", device.drop_port}}) {
            table.add({name, std::to_string(value)});
            all.set(name, value);
        }
        json ? all.print() : table.print();
    }

    std::string name_{shared::kDefaultName};
    std::uint16_t processes_ = 64;
    Duration length_{};
};

}  // namespace

std::unique_ptr<Command> make_share() { return std::make_unique<ShareCommand>(); }

}  // namespace spindrift::apps
