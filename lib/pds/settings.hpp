#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "base/address.hpp"
#include "base/bytes.hpp"
#include "base/time.hpp"
#include "pds/peer.hpp"
#include "spindrift/verbs.h"
#include "wire/endpoints.hpp"
#include "wire/pds.hpp"

namespace spindrift::pds {

enum class CnpMode : std::uint8_t { as_controller_asks, on, off };

// Under TSS, what PDS needs of the keys.
struct Signer {
    std::function<std::uint64_t(Bytes)> secret_hash;
    std::function<std::array<std::byte, 16>(Bytes)> cnp_tag;
    std::function<bool(Bytes, const std::byte* tag)> cnp_tag_holds;
};

enum class Profile : std::uint8_t { ip, local };

struct TrafficClass {
    std::uint8_t dscp = 10;
    double max_gbps = 0;  // zero for no limit
};

// The part of engine::Config that PDS goes by.
struct Options {
    IpAddress address;
    MacAddress mac{};
    MacAddress next_hop{};  // the destination of every frame; a port with several neighbours overwrites it
    std::optional<std::uint16_t> vlan;
    wire::Format format;
    Profile profile = Profile::ip;
    std::vector<IpPrefix> pod;  // with Profile::local, the peers that have it too; empty for all
    wire::SourcePorts source_ports;
    bool names_endpoints = false;  // in its source ports, for the NIC at the other end
    bool kernel_frames = false;    // the port carries only IP and UDP, and only to and from its own UDP port

    // The engines of one process divide the PDC ids, so that an id names its owner.
    std::uint16_t endpoint = 0;
    std::uint16_t first_endpoint = 0;  // of this process
    std::uint16_t endpoints = 1;
    std::uint32_t life = 0;  // not zero if Spindrift chose this endpoint's address
    std::uint32_t job = 0;   // 24 bits

    std::uint32_t payload_mtu = 4096;
    double link_gbps = 100;
    Duration base_rtt = std::chrono::microseconds{12};  // of the longest path, unloaded
    Duration min_rtt{0};                                // a floor under every measured round trip
    bool trimming = false;
    std::optional<std::uint32_t> header_bytes;  // charge this overhead per packet in place of the real headers

    std::array<TrafficClass, SPINDRIFT_TRAFFIC_CLASSES> classes{{{10}, {18}, {26}, {34}}};
    std::uint8_t control_dscp = 46;
    std::uint8_t cnp_dscp = 48;
    CnpMode cnp = CnpMode::as_controller_asks;
    Duration cnp_interval = std::chrono::microseconds{50};

    std::uint32_t peer_window = wire::kPacketsPerMpr;  // of standard peers, until they tell theirs
    bool sync_groups = false;                          // whether they serve those

    Duration peer_timeout = std::chrono::seconds{5};
    Duration idle_timeout = std::chrono::seconds{1};
    bool explain = false;  // keep the timings that Engine::explain() gives

    // Hears of each peer that we begin to send to by the network. It must not call the engine.
    std::function<void(const PeerAddress&)> on_network_peer;
};

struct Settings : Options {
    std::uint32_t index() const { return endpoint - first_endpoint; }
    bool is_our_job(std::uint32_t job_id) const { return job_id == job || job_id == (job ^ life); }
    bool allows(const IpAddress& source) const { return is_among(allowed_peers, source); }
    // Frames to our own address never reach the port, and gain nothing from short headers.
    bool is_in_pod(const IpAddress& peer) const { return local && peer != address && is_among(pod, peer); }
    std::uint8_t class_of(std::uint8_t dscp) const {
        return static_cast<std::uint8_t>((std::ranges::find(classes, dscp, &TrafficClass::dscp) - classes.begin()) %
                                         classes.size());
    }
    wire::SourcePorts source_ports_to(const PeerAddress& peer, std::uint64_t random) const {
        if (names_endpoints) return wire::SourcePorts::naming(peer.endpoint);
        return {source_ports.of(static_cast<std::uint16_t>(wire::kDynamicPorts | (random & 0x3f00))),
                source_ports.mask};
    }
    // The size of a packet as congestion control counts it.
    std::uint32_t charge_for(std::uint32_t nominal_size, std::size_t user_bytes) const {
        return header_bytes ? *header_bytes + static_cast<std::uint32_t>(user_bytes) : nominal_size;
    }
    static bool is_among(const std::vector<IpPrefix>& prefixes, const IpAddress& peer) {
        return prefixes.empty() ||
               std::ranges::any_of(prefixes, [&](const IpPrefix& each) { return each.contains(peer); });
    }

    std::uint32_t psns_per_connection;
    std::vector<IpPrefix> allowed_peers;
    std::uint32_t connections;
    std::uint32_t packets;
    Signer signer;
    bool local = profile == Profile::local;
};

}  // namespace spindrift::pds
