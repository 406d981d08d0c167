#include "apps/doctor/checks.hpp"

#include <fmt/core.h>
#include <glob.h>
#include <linux/capability.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/dpdk/ports.hpp"
#include "runtime/plan.hpp"

namespace spindrift::apps {
namespace {

using Status = Finding::Status;
using Text = std::string_view;

constexpr std::uint64_t kMebibyte = 1 << 20;
constexpr std::uint64_t kHugeBytesWanted = 128 * kMebibyte;
constexpr std::uint64_t kLockedBytesWanted = 256 * kMebibyte;
constexpr std::uint64_t kSocketBytesWanted = 4 * kMebibyte;
constexpr std::uint32_t kFullPayload = 4096;

std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

class Examination {
public:
    Examination(const Machine& machine, const settings::Settings& settings)
        : machine_{machine},
          settings_{settings},
          shortfall_{settings.ports.empty() ? Status::advice : Status::failed} {}

    std::vector<Finding> run() {
        const std::size_t cpus = machine_.cpus.size();
        advise("cores", cpus >= 2, fmt::format("{} usable", cpus),
               "Allow two or more, with taskset or the container's CPU set: each polling thread needs a core");
        for (const std::string& port : settings_.ports) examine_port(port);
        if (settings_.ports.empty()) examine_everything();
        return std::move(findings_);
    }

private:
    void examine_port(const std::string& port) {
        if (const auto address = dpdk::pci_name(port.substr(0, port.find(',')))) return examine_pci(*address);
        static constexpr auto kKinds =
            std::to_array<Text>({"ring", "tap", "udp", "shared", "memif", "af-xdp", "af-packet", "dpdk"});
        const std::vector<Text> parts = split(port, ":");
        const std::string kind = normal_name(parts.empty() ? "" : parts[0]);
        if (std::ranges::find(kKinds, kind) == kKinds.end() || (kind.starts_with("af-") && parts.size() < 2)) {
            throw InputError{fmt::format("port: '{}' is not a port, such as udp, af_xdp:eth0 or 0000:3b:00.0", port)};
        }
        examine_kind(kind);
        if (kind.starts_with("af-")) examine_interface(std::string{parts[1]});
    }

    void examine_kind(const std::string& kind) {
        if (kind == "udp") {
            const std::uint64_t most = number("/proc/sys/net/core/rmem_max").value_or(kSocketBytesWanted);
            advise("socket buffers", most >= kSocketBytesWanted,
                   fmt::format("a UDP socket can buffer {} KiB", most / 1024),
                   fmt::format("sysctl -w net.core.rmem_max={}", kSocketBytesWanted));
        } else if (kind == "af-xdp") {
            privilege("af_xdp", can(CAP_NET_RAW) && can(CAP_NET_ADMIN) && (can(CAP_BPF) || can(CAP_SYS_ADMIN)),
                      "cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock");
            const bool xdp = contents("/proc/net/protocols").find("\nXDP ") != std::string::npos;
            require("drivers", xdp, xdp ? "the kernel has AF_XDP" : "the kernel lacks AF_XDP",
                    "Boot a kernel with CONFIG_XDP_SOCKETS, or use port af_packet:IFACE");
            locked_memory();
        } else if (kind == "af-packet") {
            privilege("af_packet", can(CAP_NET_RAW), "cap_net_raw");
        } else if (kind == "tap") {
            privilege("tap", can(CAP_NET_ADMIN), "cap_net_admin");
            plug_in("tap", "tap");
            const bool tun = exists("/dev/net/tun");
            require("drivers", tun, tun ? "/dev/net/tun is there" : "/dev/net/tun is missing",
                    "modprobe tun; give a container --device /dev/net/tun");
        } else if (kind != "dpdk" && kind != "shared") {
            plug_in(kind, kind);
        }
    }

    void examine_everything() {
        for (const char* kind : {"ring", "memif", "udp", "tap", "af-packet", "af-xdp"}) examine_kind(kind);
        hugepages({});
        iommu();
        vfio();
        add("NUMA", Status::ok,
            fmt::format("nodes: {}", std::max<std::size_t>(1, list("/sys/devices/system/node/node[0-9]*").size())), {});
        for (const std::string& path : list("/sys/bus/pci/devices/*")) {
            if (!contents(path + "/class").starts_with("0x02")) continue;
            const std::string driver = link_target(path + "/driver");
            add("NIC", Status::ok, fmt::format("{}, driver {}", last_part(path), driver.empty() ? "none" : driver), {});
        }
        for (const std::string& path : list("/sys/class/net/*")) {
            if (contents(path + "/operstate") == "up") examine_interface(last_part(path));
        }
    }

    void examine_interface(const std::string& name) {
        const std::string path = "/sys/class/net/" + name;
        const std::optional<std::uint64_t> mtu = number(path + "/mtu");
        if (!mtu) return require("interface", false, "there is no " + name, "`ip link` lists the interfaces");
        const bool up = (number(path + "/flags").value_or(0) & IFF_UP) != 0;
        if (!up) require("interface", false, name + " is down", fmt::format("ip link set {} up", name));
        if (up && contents(path + "/carrier") == "0") {
            advise("interface", false, name + " has no carrier", "Check the cable, and the port at its other end");
        }
        const std::string raise =
            fmt::format("ip link set {} mtu 9000, if every host and switch on the path does the same", name);
        try {
            const IpAddress address = settings_.address ? settings_.address->address : IpAddress::v4(0);
            const std::uint32_t payload =
                runtime::engine_config(settings_, {.mtu = static_cast<std::uint32_t>(*mtu)}, address).payload_mtu;
            advise("MTU", payload >= kFullPayload || settings_.payload_mtu,
                   fmt::format("{} has an MTU of {}, which allows payloads of {} bytes", name, *mtu, payload), raise);
        } catch (const InputError& error) {
            require("MTU", false, fmt::format("{}: {}", name, error.what()), raise);
        }
        if (const auto node = number(path + "/device/numa_node")) numa(name, *node);
    }

    void examine_pci(const std::string& address) {
        const std::string path = "/sys/bus/pci/devices/" + address;
        if (!exists(path)) return require("NIC", false, "there is no " + address, "`lspci -D` lists the devices");
        const std::optional<std::uint64_t> node = number(path + "/numa_node");
        hugepages(node);
        locked_memory();
        if (node) numa(address, *node);
        // These drivers serve DPDK as they are, beside the kernel.
        const std::string driver = link_target(path + "/driver");
        const bool shared = driver == "mlx5_core" || driver == "mlx4_core" || driver == "mana";
        const bool uio = driver == "igb_uio" || driver == "uio_pci_generic";
        require("NIC", shared || uio || driver == "vfio-pci",
                fmt::format("{}, driver {}", address, driver.empty() ? "none" : driver),
                fmt::format("dpdk-devbind.py --bind=vfio-pci {}; the kernel then no longer has this NIC", address));
        if (shared || uio) return;
        iommu();
        vfio();
        if (const std::string group = "/dev/vfio/" + link_target(path + "/iommu_group");
            driver == "vfio-pci" && exists(group)) {
            const bool open = access((machine_.root + group).c_str(), R_OK | W_OK) == 0;
            require("privileges", open, group + (open ? " can be opened" : " cannot be opened"),
                    "chown \"$USER\" " + group);
        }
    }

    void hugepages(std::optional<std::uint64_t> node) {
        std::string folder = node ? fmt::format("/sys/devices/system/node/node{}/hugepages", *node) : "";
        if (!node || !exists(folder)) folder = "/sys/kernel/mm/hugepages";
        std::uint64_t free = 0;
        for (const std::string& path : list(folder + "/hugepages-*kB")) {
            const std::uint64_t page = 1024 * std::strtoull(&path[path.rfind('-') + 1], nullptr, 10);
            free += page * number(path + "/free_hugepages").value_or(0);
        }
        require("hugepages", free >= kHugeBytesWanted,
                fmt::format("{} MiB free; a PCI port needs {} MiB", free / kMebibyte, kHugeBytesWanted / kMebibyte),
                fmt::format("echo 512 > {}/hugepages-2048kB/nr_hugepages", folder));
    }

    void iommu() {
        const bool on = !list("/sys/kernel/iommu_groups/*").empty();
        const bool waived = contents("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y";
        add("IOMMU",
            on && !waived ? Status::ok
            : waived      ? Status::advice
                          : shortfall_,
            waived ? "no-IOMMU mode is enabled, so DMA may be unprotected"
            : on   ? "on"
                   : "off; a PCI port needs it",
            "Enable VT-d or AMD-Vi in the firmware, and boot with intel_iommu=on iommu=pt");
    }

    void vfio() {
        const bool loaded = exists("/sys/bus/pci/drivers/vfio-pci");
        require("drivers", loaded, loaded ? "vfio-pci is loaded" : "vfio-pci is not loaded; a PCI port needs it",
                "modprobe vfio-pci");
    }

    void numa(const std::string& device, std::uint64_t node) {
        const std::string text = contents(fmt::format("/sys/devices/system/node/node{}/cpulist", node));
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

    void plug_in(Text driver, Text package) {
        const bool there = !list(fmt::format("{}/librte_net_{}.so*", machine_.pmd_folder, driver)).empty();
        require("drivers", there, fmt::format("DPDK {} net_{}", there ? "has" : "lacks", driver),
                fmt::format("apt-get install 'librte-net-{}[0-9]*'", package));
    }

    void require(Text check, bool holds, const std::string& found, const std::string& fix) {
        add(check, holds ? Status::ok : shortfall_, found, fix);
    }
    void advise(Text check, bool holds, const std::string& found, const std::string& fix) {
        add(check, holds ? Status::ok : Status::advice, found, fix);
    }
    void add(Text check, Status status, const std::string& found, const std::string& fix) {
        if (std::ranges::find(findings_, found, &Finding::found) != findings_.end())
            return;  // Rails share their needs.
        findings_.push_back({std::string{check}, status, found, status == Status::ok ? "" : fix});
    }

    bool can(unsigned capability) const { return machine_.has_capability(capability); }
    bool exists(const std::string& path) const { return access((machine_.root + path).c_str(), F_OK) == 0; }

    std::string contents(const std::string& path) const {
        std::string text;
        std::getline(std::ifstream{machine_.root + path}, text, '\0');
        return std::string{trimmed(text)};
    }

    // Nothing for a missing file, or for the -1 that stands for "unknown".
    std::optional<std::uint64_t> number(const std::string& path) const {
        const std::string text = contents(path);
        if (text.empty() || text[0] < '0' || text[0] > '9') return {};
        return std::strtoull(text.c_str(), nullptr, 0);
    }

    std::string link_target(const std::string& path) const {
        std::array<char, 512> target{};
        return readlink((machine_.root + path).c_str(), target.data(), target.size() - 1) > 0 ? last_part(target.data())
                                                                                              : "";
    }

    std::vector<std::string> list(const std::string& pattern) const {
        glob_t matches{};
        glob((machine_.root + pattern).c_str(), 0, nullptr, &matches);
        std::vector<std::string> paths;
        for (const char* path : std::span{matches.gl_pathv, matches.gl_pathc})
            paths.emplace_back(path + machine_.root.size());
        globfree(&matches);
        return paths;
    }

    const Machine& machine_;
    const settings::Settings& settings_;
    Status shortfall_;
    std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> examine(const Machine& machine, const settings::Settings& settings) {
    return Examination{machine, settings}.run();
}

}  // namespace spindrift::apps
