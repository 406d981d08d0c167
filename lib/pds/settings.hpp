#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "base/address.hpp"
#include "base/bytes.hpp"
#include "base/time.hpp"
#include "spindrift/verbs.h"
#include "wire/format.hpp"

namespace spindrift::pds {

enum class CnpMode : std::uint8_t { as_controller_asks, on, off };

// Under TSS, what PDS needs of the keys.
struct Signer {
    std::function<std::uint64_t(Bytes)> secret_hash;
    std::function<std::array<std::byte, 16>(Bytes)> cnp_tag;
    std::function<bool(Bytes, const std::byte* tag)> cnp_tag_holds;
};

// The part of engine::Config that PDS goes by.
struct Settings {
    bool allows(const IpAddress& source) const { return is_among(allowed_peers, source); }
    // Frames to our own address never reach the port, and gain nothing from short headers.
    bool is_in_pod(const IpAddress& peer) const { return local && peer != address && is_among(pod, peer); }
    std::uint8_t class_of(std::uint8_t dscp) const {
        return static_cast<std::uint8_t>((std::ranges::find(dscps, dscp) - dscps.begin()) % dscps.size());
    }
    // The size of a packet as congestion control counts it.
    std::uint32_t charge_for(std::uint32_t nominal_size, std::size_t user_bytes) const {
        return header_bytes ? *header_bytes + static_cast<std::uint32_t>(user_bytes) : nominal_size;
    }
    static bool is_among(const std::vector<IpPrefix>& prefixes, const IpAddress& peer) {
        return prefixes.empty() ||
               std::ranges::any_of(prefixes, [&](const IpPrefix& each) { return each.contains(peer); });
    }

    IpAddress address;
    MacAddress mac;
    MacAddress next_hop;
    std::optional<std::uint16_t> vlan;
    wire::Format format;
    bool local;
    std::vector<IpPrefix> pod;
    bool port_carries_ufh;
    std::uint16_t endpoint;
    std::uint16_t endpoints;
    std::uint32_t job;
    double link_gbps;
    Duration base_rtt;
    Duration min_rtt;
    bool trimming;
    std::optional<std::uint32_t> header_bytes;
    std::array<std::uint8_t, SPINDRIFT_TRAFFIC_CLASSES> dscps;
    std::uint8_t control_dscp;
    std::uint8_t cnp_dscp;
    CnpMode cnp;
    Duration cnp_interval;
    Duration peer_timeout;
    Duration idle_timeout;
    bool explain;
    std::uint32_t psns_per_connection;
    std::vector<IpPrefix> allowed_peers;
    std::uint32_t connections;
    std::uint32_t packets;
    Signer signer;
};

}  // namespace spindrift::pds
