#pragma once

#include "drivers/interface.hpp"
#include "port/port.hpp"

namespace spindrift::drivers {

// The kernel needs ARP, neighbour discovery and "too big" as much as a port beside it does, and neither XDP nor a NIC
// can give a frame to both. So the kernel gets them, and this packet socket overhears them.
class Listener {
public:
    // `info` has the address. Throws InputError.
    Listener(const Interface& interface, const port::PortInfo& info, std::optional<std::uint16_t> vlan);

    int descriptor() const { return socket_.get(); }
    // Empty if there is none. Valid until the next call.
    Bytes overhear(Time now) { return now < listen_at_ ? Bytes{} : listen(now); }

private:
    Bytes listen(Time now);

    CloseOnForkDescriptor socket_;
    Time listen_at_ = Time::min();
    std::array<std::byte, 1536> frame_{};
};

}  // namespace spindrift::drivers
