#include <gtest/gtest.h>
#include <linux/capability.h>

#include <filesystem>

#include "apps/doctor/checks.hpp"
#include "tests/support/process.hpp"

namespace spindrift::apps {
namespace {

using namespace spindrift::testing;
using Status = Finding::Status;

// A two-socket server, ready for a PCI port, with its NIC on the second node.
class DescribedMachine : public ::testing::Test {
protected:
    static constexpr const char* kNic = "sys/bus/pci/devices/0000:3b:00.0/";
    static constexpr const char* kFreePages = "sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages";

    DescribedMachine() {
        put(std::string{kNic} + "numa_node", "1");
        put(std::string{kNic} + "class", "0x020000");
        bind("vfio-pci");
        put(kFreePages, "512");
        put("sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages", "2");
        put("sys/devices/system/node/node1/cpulist", "8-15");
        put("sys/kernel/iommu_groups/7/type", "DMA");
        put("sys/bus/pci/drivers/vfio-pci/bind", "");
        put("sys/class/net/eth0/mtu", "1500");
        put("sys/class/net/eth0/flags", "0x1003");
        put("proc/net/protocols", "protocol size\nXDP 1024\nUDP 1152");
    }

    void put(const std::string& path, const std::string& text) const {
        std::filesystem::create_directories(std::filesystem::path{folder_.path(path)}.parent_path());
        folder_.write(path, text + '\n');
    }

    void bind(const std::string& driver) const {
        remove(std::string{kNic} + "driver");
        std::filesystem::create_symlink("../../drivers/" + driver, folder_.path(kNic) + "driver");
    }

    void remove(const std::string& path) const { std::filesystem::remove_all(folder_.path(path)); }

    // What is not ok, one finding to a line.
    std::string complaints(const settings::GivenSettings& given) const {
        std::string text;
        for (const Finding& finding : examine(machine_, settings::load_settings(given))) {
            EXPECT_EQ(finding.fix.empty(), finding.status == Status::ok) << finding.found;
            if (finding.status == Status::ok) continue;
            text +=
                (finding.status == Status::failed ? "failed " : "advice ") + finding.check + ": " + finding.fix + '\n';
        }
        return text;
    }

    TemporaryFolder folder_;
    Machine machine_{folder_.path(), "/pmds", [](unsigned) { return true; }, {7, 8}};
};

#define EXPECT_HOLDS(text, part) EXPECT_NE((text).find(part), std::string::npos) << (text)

TEST_F(DescribedMachine, EachFaultOfAPciPortGetsItsFix) {
    const settings::GivenSettings port{{"port", "3b:00.0"}};
    EXPECT_EQ(complaints(port), "");
    put(kFreePages, "0");
    EXPECT_EQ(complaints(port),
              "failed hugepages: echo 512 > /sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages\n");
    machine_.cpus = {0, 1};
    EXPECT_HOLDS(complaints(port), "advice NUMA: Run under `taskset -c 8-15`");
    bind("ice");
    EXPECT_HOLDS(complaints(port), "failed NIC: dpdk-devbind.py --bind=vfio-pci 0000:3b:00.0");
    remove("sys/kernel/iommu_groups/7");
    remove("sys/bus/pci/drivers/vfio-pci");
    EXPECT_HOLDS(complaints(port), "failed IOMMU");
    EXPECT_HOLDS(complaints(port), "failed drivers: modprobe vfio-pci");
    EXPECT_HOLDS(complaints({{"port", "0000:3c:00.0"}}), "lspci");
}

TEST_F(DescribedMachine, ANicThatSharesItsDriverNeedsNoVfio) {
    const settings::GivenSettings port{{"port", "0000:3b:00.0"}};
    put(std::string{kNic} + "vendor", "0x15b3");
    EXPECT_HOLDS(complaints(port), "failed NIC: dpdk-devbind.py --bind=mlx5_core 0000:3b:00.0");
    bind("mlx5_core");
    remove("sys/kernel/iommu_groups/7");
    EXPECT_EQ(
        complaints(port),
        "failed drivers: modprobe -a ib_uverbs mlx5_ib\nfailed drivers: apt-get install 'librte-net-mlx5[0-9]*'\n");
    put(std::string{kNic} + "infiniband_verbs/uverbs0/dev", "231:192");
    put("pmds/librte_net_mlx5.so.23", "");
    EXPECT_EQ(complaints(port), "");
    for (const unsigned missing : {CAP_NET_RAW, CAP_NET_ADMIN}) {
        machine_.has_capability = [=](unsigned capability) { return capability != missing; };
        EXPECT_HOLDS(complaints(port), "failed privileges: Run as root, or: setcap cap_net_raw,cap_net_admin");
    }
    machine_.has_capability = [](unsigned) { return false; };
    EXPECT_HOLDS(complaints(port), "failed locked memory: ulimit -l");
}

TEST_F(DescribedMachine, ACloudsNicGetsAdviceThatItsUserCanFollow) {
    const settings::GivenSettings port{{"port", "0000:3b:00.0"}};
    remove("sys/kernel/iommu_groups/7");
    for (const auto& [vendor, driver] : {std::pair<std::string, std::string>{"0x1d0f", "ena"}, {"0x1ae0", "gve"}}) {
        put(std::string{kNic} + "vendor", vendor);
        bind(driver);
        remove("sys/module");
        EXPECT_HOLDS(complaints(port), "keep the machine's first NIC and attach another");
        EXPECT_HOLDS(complaints(port), "failed IOMMU: modprobe vfio-pci; echo 1 > /sys/module/vfio/parameters/");
        EXPECT_HOLDS(complaints(port), "librte-net-" + driver);
        put("sys/module/vfio/parameters/enable_unsafe_noiommu_mode", "Y");
        put("pmds/librte_net_" + driver + ".so.23", "");
        bind("vfio-pci");
        EXPECT_EQ(complaints(port), "");
    }
}

TEST_F(DescribedMachine, HugepagesMustSufficeForTheSettings) {
    put(kFreePages, "32");
    EXPECT_EQ(complaints({{"port", "3b:00.0"}, {"workers", "2"}}), "");
    EXPECT_HOLDS(complaints({{"port", "3b:00.0"}, {"workers", "6"}, {"payload-mtu", "4096"}}), "failed hugepages");
}

TEST_F(DescribedMachine, JumboFramesOnAfXdpPromiseOnlyWhatThePortGives) {
    put("sys/class/net/eth0/mtu", "9000");
    const std::vector<Finding> findings = examine(machine_, settings::load_settings({{"port", "af_xdp:eth0"}}));
    const Finding& mtu = *std::ranges::find(findings, "MTU", &Finding::check);
    EXPECT_EQ(mtu.status, Status::ok);
    EXPECT_HOLDS(mtu.found, "payloads of 2944 bytes");
}

TEST_F(DescribedMachine, EachFaultOfASharedNicGetsItsFix) {
    const settings::GivenSettings port{{"port", "af_xdp:eth0"}};
    EXPECT_EQ(complaints({port[0], {"payload-mtu", "1024"}}), "");
    EXPECT_HOLDS(complaints(port), "advice MTU: ip link set eth0 mtu 9000");
    EXPECT_HOLDS(complaints({port[0], {"payload-mtu", "4096"}}), "failed MTU");
    machine_.has_capability = [](unsigned) { return false; };
    put("sys/class/net/eth0/flags", "0x1002");
    for (const char* fix : {"failed privileges: Run as root", "ulimit -l", "failed interface: ip link set eth0 up"}) {
        EXPECT_HOLDS(complaints(port), fix);
    }
    EXPECT_HOLDS(complaints({{"port", "tap:tap0"}}), "failed drivers: apt-get install");
}

TEST_F(DescribedMachine, WithoutAPortNothingFails) {
    remove("sys");
    const std::string text = complaints({});
    EXPECT_HOLDS(text, "advice hugepages");
    EXPECT_EQ(text.find("failed"), std::string::npos) << text;
}

TEST(Doctor, ExitsByWhatItFinds) {
    const Outcome ring = run_tool("doctor --port ring --json");
    EXPECT_EQ(ring.status, 0) << ring;
    EXPECT_TRUE(ring.json()["ready"].boolean());
    EXPECT_TRUE(run_tool("doctor").prints("hugepages"));
    const Outcome missing = run_tool("doctor --port af_xdp:no-such-nic");
    EXPECT_EQ(missing.status, 1) << missing;
    EXPECT_TRUE(missing.prints("there is no no-such-nic")) << missing;
    EXPECT_EQ(run_tool("doctor --port rnig").status, 2);
}

}  // namespace
}  // namespace spindrift::apps
