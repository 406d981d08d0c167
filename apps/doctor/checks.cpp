#include "apps/doctor/checks.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <net/if.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/dpdk/pci.hpp"
#include "drivers/xdp/port.hpp"
#include "runtime/plan.hpp"

namespace spindrift::apps {
namespace {

using drivers::last_part;
using Status = Finding::Status;
using Text = std::string_view;

constexpr std::uint64_t kMebibyte = 1 << 20;
constexpr std::uint64_t kLockedBytesWanted = 256 * kMebibyte;
constexpr std::uint64_t kSocketBytesWanted = 4 * kMebibyte;
constexpr std::uint32_t kFullPayload = 4096;

class Examination : drivers::Findings {
public:
    Examination(const Machine& machine, const settings::Settings& settings)
        : machine_{machine}, settings_{settings}, nics_{dpdk::pci_devices(settings)} {
        if (settings.ports.empty() && nics_.empty()) shortfall = Status::advice;
    }

    std::vector<Finding> run() {
        const std::size_t cpus = machine_.cpus.size();
        advise("cores", cpus >= 2, fmt::format("{} usable", cpus),
               "Allow two or more, with taskset or the container's CPU set: each polling thread needs a core");
        for (const std::string& port : settings_.ports) examine_port(port);
        for (const std::string& nic : nics_) examine_pci(*dpdk::pci_name(nic));
        if (shortfall == Status::advice) examine_everything();
        return std::move(all);
    }

private:
    void examine_port(const std::string& port) {
        if (dpdk::pci_name(port)) return;
        static constexpr auto kKinds =
            std::to_array<Text>({"ring", "tap", "udp", "shared", "memif", "af-xdp", "af-packet", "dpdk"});
        const std::vector<Text> parts = split(port, ":");
        const std::string kind = normal_name(parts.empty() ? "" : parts[0]);
        if (std::ranges::find(kKinds, kind) == kKinds.end() || (kind.starts_with("af-") && parts.size() < 2)) {
            throw InputError{fmt::format("port: '{}' is not a port, such as udp, af_xdp:eth0 or 0000:3b:00.0", port)};
        }
        examine_kind(kind);
        if (kind.starts_with("af-"))
            examine_interface(std::string{parts[1]}, kind == "af-xdp" ? xdp::kMtuOfFirstBuffer : UINT32_MAX);
    }

    void examine_kind(const std::string& kind) {
        if (kind == "udp") {
            const std::uint64_t most = machine_.number("/proc/sys/net/core/rmem_max").value_or(kSocketBytesWanted);
            advise("socket buffers", most >= kSocketBytesWanted,
                   fmt::format("a UDP socket can buffer {} KiB", most / 1024),
                   fmt::format("sysctl -w net.core.rmem_max={}", kSocketBytesWanted));
        } else if (kind == "af-xdp") {
            privilege("af_xdp", can(CAP_NET_RAW) && can(CAP_NET_ADMIN) && (can(CAP_BPF) || can(CAP_SYS_ADMIN)),
                      "cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock");
            const bool xdp = machine_.contents("/proc/net/protocols").find("\nXDP ") != std::string::npos;
            require("drivers", xdp, xdp ? "the kernel has AF_XDP" : "the kernel lacks AF_XDP",
                    "Boot a kernel with CONFIG_XDP_SOCKETS, or use port af_packet:IFACE");
            locked_memory();
        } else if (kind == "af-packet") {
            privilege("af_packet", can(CAP_NET_RAW), "cap_net_raw");
        } else if (kind == "tap") {
            privilege("tap", can(CAP_NET_ADMIN), "cap_net_admin");
            dpdk::examine_plug_in(machine_, kind, *this);
            const bool tun = machine_.exists("/dev/net/tun");
            require("drivers", tun, tun ? "/dev/net/tun is there" : "/dev/net/tun is missing",
                    "modprobe tun; give a container --device /dev/net/tun");
        } else if (kind != "dpdk" && kind != "shared") {
            dpdk::examine_plug_in(machine_, kind, *this);
        }
    }

    void examine_everything() {
        for (const char* kind : {"ring", "memif", "udp", "tap", "af-packet", "af-xdp"}) examine_kind(kind);
        dpdk::examine_for_any_pci(machine_, *this);
        add("NUMA", Status::ok,
            fmt::format("nodes: {}",
                        std::max<std::size_t>(1, machine_.list("/sys/devices/system/node/node[0-9]*").size())),
            {});
        for (const std::string& path : machine_.list("/sys/class/net/*")) {
            if (machine_.contents(path + "/operstate") == "up") examine_interface(last_part(path));
        }
    }

    // The port may be sure of no more than `most` bytes of a large MTU.
    void examine_interface(const std::string& name, std::uint32_t most = UINT32_MAX) {
        const std::string path = "/sys/class/net/" + name;
        const std::optional<std::uint64_t> mtu = machine_.number(path + "/mtu");
        if (!mtu) return require("interface", false, "there is no " + name, "`ip link` lists the interfaces");
        const bool up = (machine_.number(path + "/flags").value_or(0) & IFF_UP) != 0;
        if (!up) require("interface", false, name + " is down", fmt::format("ip link set {} up", name));
        if (up && machine_.contents(path + "/carrier") == "0") {
            advise("interface", false, name + " has no carrier", "Check the cable, and the port at its other end");
        }
        const std::string raise =
            fmt::format("ip link set {} mtu 9000, if every host and switch on the path does the same", name);
        try {
            const IpAddress address = settings_.address ? settings_.address->address : IpAddress::v4(0);
            const auto usable =
                static_cast<std::uint32_t>(settings_.payload_mtu ? *mtu : std::min<std::uint64_t>(*mtu, most));
            const std::uint32_t payload = runtime::engine_config(settings_, {.mtu = usable}, address).payload_mtu;
            advise("MTU", payload >= kFullPayload || usable == most || settings_.payload_mtu,
                   fmt::format("{} has an MTU of {}, which allows payloads of {} bytes", name, *mtu, payload), raise);
        } catch (const InputError& error) {
            require("MTU", false, fmt::format("{}: {}", name, error.what()), raise);
        }
        if (const auto node = machine_.number(path + "/device/numa_node")) numa(name, *node);
    }

    void examine_pci(const std::string& address) {
        dpdk::examine_pci(machine_, settings_, address, *this);
        if (const auto node = machine_.number("/sys/bus/pci/devices/" + address + "/numa_node")) numa(address, *node);
    }

    void numa(const std::string& device, std::uint64_t node) {
        const std::string text = machine_.contents(fmt::format("/sys/devices/system/node/node{}/cpulist", node));
        if (text.empty()) return;
        const std::vector<unsigned> local = settings::parse_cpus(text);
        const std::vector<unsigned>& chosen = settings_.cpus.empty() ? machine_.cpus : settings_.cpus;
        const bool near = std::ranges::find_first_of(chosen, local) != chosen.end();
        advise(
            "NUMA", near,
            fmt::format("{} is on NUMA node {}, which has {} of the usable CPUs", device, node, near ? "some" : "none"),
            fmt::format("Run under `taskset -c {0}`, with --cpus {0}", text));
    }

    void locked_memory() {
        const bool enough = can(CAP_IPC_LOCK) || machine_.lockable_bytes >= kLockedBytesWanted;
        advise("locked memory", enough,
               enough ? "the limit is high enough"
                      : fmt::format("the limit is only {} KiB", machine_.lockable_bytes / 1024),
               "ulimit -l unlimited, or grant cap_ipc_lock");
    }

    void privilege(Text port, bool held, Text capabilities) {
        require("privileges", held, fmt::format("{} for port {}", held ? "sufficient" : "insufficient", port),
                fmt::format("Run as root, or: setcap {}+ep PROGRAM", capabilities));
    }

    bool can(unsigned capability) const { return machine_.has_capability(capability); }

    const Machine& machine_;
    const settings::Settings& settings_;
    const std::vector<std::string> nics_;
};

}  // namespace

std::vector<Finding> examine(const Machine& machine, const settings::Settings& settings) {
    return Examination{machine, settings}.run();
}

}  // namespace spindrift::apps
