#include "drivers/link.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/dpdk/pci.hpp"
#include "drivers/dpdk/ports.hpp"
#include "drivers/packet/port.hpp"
#include "drivers/shared/client.hpp"
#include "drivers/udp/port.hpp"
#include "drivers/xdp/port.hpp"
#include "port/rails.hpp"

namespace spindrift::drivers {
namespace {

using port::Link;
using port::LinkEnd;
using settings::Settings;

// A kind of port with one end in this process.
struct Kind {
    std::string_view form;  // with what must follow the name
    LinkEnd (*open)(const Settings&, std::string_view argument);

    std::string_view name() const { return form.substr(0, form.find(':')); }
};

constexpr auto kKinds = std::to_array<Kind>({
    {"af_packet:IFACE", packet::open_af_packet},
    {"af_xdp:IFACE", xdp::open_af_xdp},
    {"dpdk:DEVICE", dpdk::open_named},
    {"memif:SOCKET", dpdk::open_memif},
    {"shared", shared::open_client},
    {"tap:IFACE", dpdk::open_tap},
    {"udp", udp::open_udp},
});

LinkEnd open_end(const Settings& settings, std::string_view port) {
    if (dpdk::pci_name(port)) return dpdk::open_named(settings, port);
    const std::size_t colon = std::min(port.find(':'), port.size());
    const std::string_view argument = port.substr(std::min(colon + 1, port.size()));
    std::vector<std::string_view> names{"ring"};
    std::string forms;
    for (const Kind& kind : kKinds) {
        if (normal_name(kind.name()) == normal_name(port.substr(0, colon))) {
            if (argument.empty() && kind.form != kind.name())
                throw InputError{fmt::format("port: '{}' is incomplete: write {}", port, kind.form)};
            return kind.open(settings, argument);
        }
        names.push_back(kind.name());
        forms.append(kind.form).append(", ");
    }
    throw InputError{fmt::format("port: '{}' is not ring, tap, {}or a PCI address; did you mean '{}'?", port, forms,
                                 nearest_name(port.substr(0, colon), names))};
}

Link open_ring_pair(const Settings& settings) {
    Link link = dpdk::open_ring_pair(settings);
    for (LinkEnd& end : link) end.info.in_process = true;
    return link;
}

Link open_rail(const Settings& settings, std::string_view port) {
    if (normal_name(port) == "ring") return open_ring_pair(settings);
    if (normal_name(port) == "tap") return dpdk::open_tap_pair(settings);
    Link link;
    link.push_back(open_end(settings, port));
    return link;
}

}  // namespace

Link open_link(const Settings& settings) {
    if (settings.verbose) set_verbose(true);
    const dpdk::EalArguments eal{settings.eal};
    if (!eal.vdevs.empty() || !eal.allowed.empty()) {
        if (settings.ports.empty()) return dpdk::open_eal_devices(settings);
        throw InputError{"both the setting port and the EAL arguments name a device: remove one"};
    }
    if (settings.ports.empty()) return open_ring_pair(settings);
    std::vector<Link> rails;
    for (const std::string& port : settings.ports) rails.push_back(open_rail(settings, port));
    return port::join_rails(std::move(rails));
}

}  // namespace spindrift::drivers
