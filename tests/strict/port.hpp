#pragma once

#include "log.hpp"
#include "tss.hpp"

namespace strict {

struct Arrival {
    Address from;
    Packet packet;
};

// Wraps packets in Ethernet, IPv4, the entropy header and a CRC or TSS, and unwraps them.
class Port {
public:
    Port(const Options& options, Log& log);

    void send(const Address& to, const Packet& packet);
    // Logs the reason when it returns nothing.
    std::optional<Arrival> receive(View frame);
    std::vector<Bytes> take_frames();

private:
    std::string check_ip(View frame) const;
    std::string unwrap(View covered, Packet& packet);

    Address address_;
    Log& log_;
    std::optional<Tss> tss_;
    std::vector<Bytes> frames_;
};

}  // namespace strict
