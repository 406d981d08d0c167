#pragma once

#include "drivers/machine.hpp"
#include "settings/settings.hpp"

// What a PCI port needs of the machine. `doctor` lists it, and a port that fails to open names it. Only reads.
namespace spindrift::dpdk {

// If this starts with a PCI address, the one spelling of it that DPDK and the kernel know a device by.
std::optional<std::string> pci_name(std::string_view device);
// The PCI devices that the ports or the EAL arguments name, each with its arguments.
std::vector<std::string> pci_devices(const settings::Settings& settings);

void examine_pci(const drivers::Machine& machine, const settings::Settings& settings, const std::string& address,
                 drivers::Findings& findings);
// What any of them might need.
void examine_for_any_pci(const drivers::Machine& machine, drivers::Findings& findings);
void examine_plug_in(const drivers::Machine& machine, std::string_view driver, drivers::Findings& findings);

// The part that DPDK would not notice. It opens a NIC that cannot reach memory, or that another process has under uio.
void examine_access(const drivers::Machine& machine, const settings::Settings& settings, const std::string& address,
                    drivers::Findings& findings);

}  // namespace spindrift::dpdk
