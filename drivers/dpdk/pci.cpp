#include "drivers/dpdk/pci.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <rte_pci.h>
#include <unistd.h>

#include <algorithm>

#include "drivers/dpdk/device.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/dpdk/ports.hpp"

namespace spindrift::dpdk {
namespace {

using drivers::Findings;
using drivers::last_part;
using drivers::Machine;
using Status = drivers::Finding::Status;

constexpr std::uint64_t kMebibyte = 1 << 20;
constexpr const char* kNoIommuSwitch = "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode";

// NICs that want other advice than the usual.
struct Family {
    std::string plug_in;
    bool beside_kernel = false;
    bool in_cloud = false;  // where the machine's firmware is not the user's, and its first NIC is its only way in
};

Family family_of(std::optional<std::uint64_t> vendor) {
    switch (vendor.value_or(0)) {
        case 0x15b3: return {.plug_in = "mlx5", .beside_kernel = true};
        case 0x1d0f: return {.plug_in = "ena", .in_cloud = true};
        case 0x1ae0: return {.plug_in = "gve", .in_cloud = true};
        default: return {};
    }
}

struct Nic {
    Nic(const Machine& machine, const std::string& name)
        : address{name},
          path{"/sys/bus/pci/devices/" + name},
          driver{last_part(machine.link_target(path + "/driver"))},
          group{last_part(machine.link_target(path + "/iommu_group"))},
          no_iommu{machine.exists("/dev/vfio/noiommu-" + group)},
          family{family_of(machine.number(path + "/vendor"))} {
        if (driver == "mlx5_core" || driver == "mlx4_core" || driver == "mana") {
            family = {.plug_in = driver.substr(0, 4), .beside_kernel = true};
            with_own_driver = true;
        }
        const std::vector<std::string> uio_devices = machine.list(path + "/uio/uio*");
        if (!uio_devices.empty()) file = "/dev/" + last_part(uio_devices[0]);
        if (driver == "vfio-pci") file = (no_iommu ? "/dev/vfio/noiommu-" : "/dev/vfio/") + group;
    }

    bool uio() const { return driver == "igb_uio" || driver == "uio_pci_generic"; }
    std::string described() const { return fmt::format("{}, driver {}", address, driver.empty() ? "none" : driver); }

    std::string address;
    std::string path;
    std::string driver;
    std::string group;  // of the IOMMU
    bool no_iommu;
    Family family;
    bool with_own_driver = false;
    std::string file;  // that DPDK opens
};

// The least: the packet buffers, and one page for all else.
std::uint64_t memory_needed(const settings::Settings& settings) {
    const std::uint64_t queues = std::max<std::size_t>(pci_devices(settings).size(), 1) * settings.workers;
    return queues * bytes_of_nic_queue(nic_mtu(settings)) + 2 * kMebibyte;
}

void examine_hugepages(const Machine& machine, std::optional<std::uint64_t> node, std::uint64_t needed,
                       Findings& findings) {
    std::string folder = node ? fmt::format("/sys/devices/system/node/node{}/hugepages", *node) : "";
    if (!node || !machine.exists(folder)) folder = "/sys/kernel/mm/hugepages";
    std::uint64_t free = 0;
    for (const std::string& path : machine.list(folder + "/hugepages-*kB")) {
        const std::uint64_t page = 1024 * std::strtoull(&path[path.rfind('-') + 1], nullptr, 10);
        free += page * machine.number(path + "/free_hugepages").value_or(0);
    }
    const std::string reserve = folder + "/hugepages-2048kB/nr_hugepages";
    const std::uint64_t pages = std::max<std::uint64_t>(512, machine.number(reserve).value_or(0) + needed / kMebibyte);
    findings.require("hugepages", free >= needed,
                     fmt::format("{} MiB of hugepages are free, and a PCI port with these settings needs over {} MiB",
                                 free / kMebibyte, needed / kMebibyte),
                     fmt::format("echo {} > {}", pages, reserve));
}

void examine_vfio(const Machine& machine, const Family& family, Findings& findings) {
    const bool loaded = machine.exists("/sys/bus/pci/drivers/vfio-pci");
    findings.require("drivers", loaded, loaded ? "vfio-pci is loaded" : "vfio-pci is not loaded; a PCI port needs it",
                     "modprobe vfio-pci");
    const std::string waive = fmt::format("modprobe vfio-pci; echo 1 > {}", kNoIommuSwitch);
    if (machine.contents(kNoIommuSwitch) == "Y") {
        return findings.advise("IOMMU", family.in_cloud, "no-IOMMU mode is enabled, so DMA may be unprotected",
                               "If the machine has an IOMMU, turn it on, and this mode off");
    }
    const bool on = !machine.list("/sys/kernel/iommu_groups/*").empty();
    findings.require("IOMMU", on, on ? "the IOMMU is on" : "the IOMMU is off; a PCI port needs it",
                     family.in_cloud ? waive
                                     : "Enable VT-d or AMD-Vi in the firmware, and boot with intel_iommu=on iommu=pt. "
                                       "In a virtual machine that has none: " +
                                           waive);
}

void examine_group(const Machine& machine, const Nic& nic, Findings& findings) {
    for (const std::string& path : machine.list(nic.path + "/iommu_group/devices/*")) {
        const Nic other{machine, last_part(path)};
        const bool yields = other.driver.empty() || other.driver == "vfio-pci" || other.driver == "pci-stub" ||
                            other.driver == "pcieport";
        if (yields) continue;
        findings.require("IOMMU", false,
                         fmt::format("{} shares its IOMMU group with {}", nic.address, other.described()),
                         fmt::format("dpdk-devbind.py --bind=vfio-pci {}; the kernel then no longer has that device",
                                     other.address));
    }
}

void examine_beside_kernel(const Machine& machine, const Nic& nic, Findings& findings) {
    findings.require(
        "NIC", nic.with_own_driver, nic.described(),
        fmt::format("dpdk-devbind.py --bind=mlx5_core {}; DPDK runs beside that driver, without VFIO", nic.address));
    if (!nic.with_own_driver) return;
    const bool verbs = !machine.list(nic.path + "/infiniband_verbs/uverbs*").empty();
    findings.require("drivers", verbs, fmt::format("{} has {} verbs device", nic.address, verbs ? "a" : "no"),
                     fmt::format("modprobe -a ib_uverbs {}_ib", nic.family.plug_in));
    const bool may = machine.has_capability(CAP_NET_RAW) && machine.has_capability(CAP_NET_ADMIN);
    findings.require("privileges", may, fmt::format("{} for {}", may ? "sufficient" : "insufficient", nic.address),
                     "Run as root, or: setcap cap_net_raw,cap_net_admin,cap_ipc_lock+ep PROGRAM");
}

void examine_dedicated(const Machine& machine, const Nic& nic, Findings& findings) {
    findings.require(
        "NIC", nic.uio() || nic.driver == "vfio-pci", nic.described(),
        fmt::format("dpdk-devbind.py --bind=vfio-pci {}; the kernel then no longer has this NIC{}", nic.address,
                    nic.family.in_cloud ? ", so keep the machine's first NIC and attach another" : ""));
    if (!nic.uio()) examine_vfio(machine, nic.family, findings);
    if (nic.driver == "vfio-pci") examine_group(machine, nic, findings);
    if (nic.uio() || nic.no_iommu) {
        findings.require("privileges", machine.has_capability(CAP_SYS_ADMIN),
                         "without an IOMMU, DPDK needs physical addresses", "Run as root");
    }
    if (!machine.exists(nic.file) || nic.file.empty()) return;
    const bool open = machine.may_open(nic.file);
    findings.require("privileges", open, nic.file + (open ? " can be opened" : " cannot be opened"),
                     "chown \"$USER\" " + nic.file);
}

}  // namespace

std::optional<std::string> pci_name(std::string_view device) {
    rte_pci_addr address{};
    if (rte_pci_addr_parse(std::string{device.substr(0, device.find(','))}.c_str(), &address) != 0) return std::nullopt;
    std::array<char, 32> name{};
    rte_pci_device_name(&address, name.data(), name.size());
    return name.data();
}

std::vector<std::string> pci_devices(const settings::Settings& settings) {
    std::vector<std::string> devices = EalArguments{settings.eal}.allowed;
    for (const std::string& port : settings.ports)
        devices.push_back(pci_name(port) ? port : port.substr(port.find(':') + 1));
    std::erase_if(devices, [](const std::string& device) { return !pci_name(device); });
    return devices;
}

void examine_access(const Machine& machine, const settings::Settings& settings, const std::string& address,
                    Findings& findings) {
    const Nic nic{machine, address};
    if (!machine.exists(nic.path))
        return findings.require("NIC", false, "there is no PCI device " + address, "`lspci -D` lists the devices");
    if (nic.uio() && machine.contents(nic.path + "/iommu_group/type").starts_with("DMA")) {
        findings.require("IOMMU", false, fmt::format("the IOMMU would block {} under uio", address),
                         fmt::format("dpdk-devbind.py --bind=vfio-pci {}, or boot with iommu=pt", address));
    }
    const bool locks = nic.with_own_driver || (nic.driver == "vfio-pci" && !nic.no_iommu);
    if (const std::uint64_t needed = memory_needed(settings); locks && !machine.has_capability(CAP_IPC_LOCK)) {
        findings.require(
            "locked memory", machine.lockable_bytes >= needed,
            fmt::format(
                "{} needs over {} MiB of locked memory, and the limit is {}", address, needed / kMebibyte,
                machine.lockable_bytes >= needed ? "higher" : fmt::format("{} KiB", machine.lockable_bytes / 1024)),
            "ulimit -l unlimited, or grant cap_ipc_lock");
    }
    if (nic.file.empty()) return;
    for (const std::string& path : machine.list("/proc/[0-9]*/fd/*")) {
        const std::string process = path.substr(0, path.find("/fd/"));
        if (last_part(process) == std::to_string(getpid()) || machine.link_target(path) != nic.file) continue;
        return findings.require("NIC", false,
                                fmt::format("{} is held by process {} ({})", address, last_part(process),
                                            machine.contents(process + "/comm")),
                                "Stop that process, or let `spindrift share` hold the NIC for both");
    }
}

void examine_pci(const Machine& machine, const settings::Settings& settings, const std::string& address,
                 Findings& findings) {
    examine_access(machine, settings, address, findings);
    const Nic nic{machine, address};
    if (!machine.exists(nic.path)) return;
    nic.family.beside_kernel ? examine_beside_kernel(machine, nic, findings)
                             : examine_dedicated(machine, nic, findings);
    if (!nic.family.plug_in.empty()) examine_plug_in(machine, nic.family.plug_in, findings);
    if (std::ranges::count(settings.eal, "--no-huge") == 0)
        examine_hugepages(machine, machine.number(nic.path + "/numa_node"), memory_needed(settings), findings);
}

void examine_for_any_pci(const Machine& machine, Findings& findings) {
    examine_hugepages(machine, {}, memory_needed({}), findings);
    examine_vfio(machine, {}, findings);
    for (const std::string& path : machine.list("/sys/bus/pci/devices/*")) {
        if (machine.contents(path + "/class").starts_with("0x02"))
            findings.add("NIC", Status::ok, Nic{machine, last_part(path)}.described(), {});
    }
}

void examine_plug_in(const Machine& machine, std::string_view driver, Findings& findings) {
    const bool there = !machine.list(fmt::format("{}/librte_net_{}.so*", machine.pmd_folder, driver)).empty();
    findings.require("drivers", there, fmt::format("DPDK {} net_{}", there ? "has" : "lacks", driver),
                     fmt::format("apt-get install 'librte-net-{}[0-9]*'", driver));
}

}  // namespace spindrift::dpdk
