#pragma once

#include <string>

#include "settings/settings.hpp"
#include "shm/links.hpp"

// How the owner of a shared port and its clients find each other, and what they agree on. An extension.
//
// Each client has one link in shared memory to the owner. The owner's first packet on it holds the terms, and every
// other packet, either way, is an Ethernet frame.
namespace spindrift::shared {

inline constexpr std::string_view kDefaultName = "default";

// Both ends are on one host, so this travels as it lies in memory.
struct Terms {
    static constexpr std::uint32_t kVersion = 1;

    std::uint32_t version = kVersion;
    std::uint32_t mtu = 0;
    double link_gbps = 0;
    Duration base_rtt{};
    IpAddress address;
    MacAddress mac{};
    std::uint16_t prefix_length = 0;
    std::int32_t vlan = -1;  // negative for none
    std::uint16_t udp_port = 0;
    std::uint16_t slots = 0;
    std::uint8_t guesses_gbps = 0;  // these three as in port::PortInfo, in bytes that may hold any value
    std::uint8_t guesses_rtt = 0;
    std::uint8_t segments = 0;
};

// Nothing if the packet is of another version, or makes no sense.
std::optional<Terms> read_terms(Bytes packet);

// Throws InputError unless frames say by their UDP port whom they are for.
void require_udp_encapsulation(const settings::Settings& settings);

// The places at a shared port of one name: the owner's, and one for each slot.
class Meeting {
public:
    static constexpr shm::Address kOwner{};
    static shm::Address place_of(std::uint16_t slot) { return {.endpoint = static_cast<std::uint16_t>(slot + 1)}; }
    static std::uint16_t slot_at(const shm::Address& place) { return static_cast<std::uint16_t>(place.endpoint - 1); }

    explicit Meeting(std::string_view name);  // throws InputError

    const std::string& name() const { return name_; }
    std::string port() const;  // as the setting `port` has it

    // The place is the caller's for as long as it holds this, and no longer than its process lives. Nothing if the
    // place is taken. Throws InputError.
    shm::Socket lease(const shm::Address& place) const;
    shm::Config links_at(const shm::Address& place) const;

private:
    std::string name_;
};

}  // namespace spindrift::shared
