#pragma once

#include "wire/framer.hpp"

// What a host says to its neighbours: ARP, IPv6 neighbour discovery and ICMP. Each writer gives the frame's length.
namespace spindrift::wire {

// Whether a frame is of those protocols. Cheap enough to ask of every frame.
inline bool is_for_neighbours(Bytes frame) {
    EthernetView ethernet;
    if (parse_ethernet(frame, ethernet) != Reject::none || frame.size() < ethernet.size + kIpv4Size) return false;
    const std::byte* const ip = frame.data() + ethernet.size;
    if (ethernet.ether_type == kEtherTypeIpv4) return ip_field::kProtocol.read(ip) == kProtocolIcmp;
    if (ethernet.ether_type == kEtherTypeIpv6) return ip_field::kNextProtocol.read(ip) == kProtocolIcmpV6;
    return ethernet.ether_type == kEtherTypeArp;
}

struct LinkAddress {
    IpAddress address;
    MacAddress mac{};
    std::optional<std::uint16_t> vlan;
};

// An ARP packet, a neighbour solicitation or a neighbour advertisement.
struct Discovery {
    std::optional<IpAddress> sender;  // empty in a probe, which claims no address yet
    MacAddress mac{};                 // the sender's
    std::optional<IpAddress> wanted;  // set in a question
};

std::optional<Discovery> parse_discovery(Bytes frame);

// Asks everyone, or only the MAC address that last had `wanted`.
std::uint32_t write_question(std::byte* frame, const LinkAddress& self, const IpAddress& wanted,
                             std::optional<MacAddress> only = {});
// Asks whether anyone else has our address.
std::uint32_t write_probe(std::byte* frame, const LinkAddress& self);
std::uint32_t write_answer(std::byte* frame, const LinkAddress& self, const Discovery& question);
std::uint32_t write_announcement(std::byte* frame, const LinkAddress& self);

// The ICMP message of a frame, if it is whole, undamaged and for this address.
std::optional<IpView> parse_icmp(Bytes frame, const IpAddress& self);

bool is_ping(const IpView& icmp);
// The reply's IP packet is as long as the request's.
std::uint32_t write_ping_reply(std::byte* frame, const LinkAddress& self, Bytes request, const IpView& icmp);

// A router's word that a packet did not fit its next link.
struct TooBig {
    IpAddress destination;
    std::uint32_t packet_size;
    std::uint32_t mtu;
};

// Only if the packet that it quotes is UET from the address that the message came to.
std::optional<TooBig> parse_too_big(const IpView& icmp, const Format& format);

}  // namespace spindrift::wire
