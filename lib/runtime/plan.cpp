#include "runtime/plan.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "pds/pdc.hpp"
#include "wire/csig.hpp"

namespace spindrift::runtime {
namespace {

constexpr std::uint32_t kUsualPayload = 4096;
constexpr std::uint32_t kPayloadStep = 64;  // so that each packet's payload starts a cache line

IpAddress next_address(const IpAddress& address) {
    std::array<std::byte, 16> bytes{};
    const std::size_t size = address.bytes().size();
    std::memcpy(bytes.data(), address.bytes().data(), size);
    store_be(&bytes.at(size - 4), load_be<std::uint32_t>(&bytes.at(size - 4)) + 1);
    return address.is_v4() ? IpAddress::v4_at(bytes.data()) : IpAddress::v6_at(bytes.data());
}

std::uint32_t payload_mtu(const settings::Settings& settings, const port::PortInfo& port,
                          const engine::Config& config) {
    const std::size_t protection =
        settings.engine.security.keys ? wire::Tss::size(true) + wire::Tss::kTagSize : wire::kCrcSize;
    // Interfaces allow for a VLAN tag beyond their MTU, but not for a CSIG tag.
    const auto overhead = static_cast<std::uint32_t>(wire::tag_size(config.format.csig) +
                                                     (config.address.is_v4() ? wire::kIpv4Size : wire::kIpv6Size) +
                                                     wire::kUdpSize + pds::kLargestHeaders + protection);
    const std::uint32_t room = port.mtu - std::min(port.mtu, overhead);
    const std::uint32_t payload = settings.payload_mtu.value_or(
        std::clamp(room / kPayloadStep * kPayloadStep, pds::kLeastPayload, kUsualPayload));
    if (payload <= room) return payload;
    throw InputError{
        fmt::format("payload-mtu {} needs an MTU of {}, and the port's is {}: raise the MTU, or lower payload-mtu",
                    payload, payload + overhead, port.mtu)};
}

void check_headers(const engine::Config& config) {
    if (config.profile == engine::Profile::ip && !config.pod.empty()) {
        throw InputError{"pod has no effect with profile ip: set profile to local, or remove pod"};
    }
    for (const IpPrefix& peers : config.pod) {
        if (peers.length != 0 && peers.address.is_v4() != config.address.is_v4()) {
            throw InputError{fmt::format("pod: {} is not of the same IP version as this end's address, {}",
                                         peers.to_string(), config.address.to_string())};
        }
    }
    if (config.format.form == wire::Form::ufh32 && !config.address.is_v4()) {
        throw InputError{"encapsulation ufh32 has 32-bit addresses: use an IPv4 address"};
    }
}

}  // namespace

IpPrefix address_of_end(const settings::Settings& settings, const port::Link& link, std::size_t end) {
    if (link.at(end).info.address) return *link[end].info.address;
    if (!settings.address && link.size() == 1) {
        throw InputError{"this port has one end here and needs the setting address, such as 198.18.1.1/24"};
    }
    IpPrefix prefix = settings.address.value_or(*IpPrefix::parse("198.18.0.1/24"));
    if (end == 1) prefix.address = next_address(prefix.address);
    return prefix;
}

engine::Config engine_config(const settings::Settings& settings, const port::PortInfo& port, const IpAddress& address) {
    engine::Config config = settings.engine;
    config.address = address;
    if (port.kernel_frames) {
        config.vlan.reset();
        config.format.form = wire::Form::udp;
        config.format.csig = wire::CsigForm::off;
    }
    config.format = engine::format_of(config);
    config.mac = port.mac;
    if (port.vlan) config.vlan = port.vlan;
    config.format.udp_port = port.udp_port.value_or(config.format.udp_port);
    config.source_ports = port.source_ports;
    config.names_endpoints = !port.kernel_frames;
    config.kernel_frames = port.kernel_frames;
    check_headers(config);

    config.next_hop = port.peer_mac.value_or(MacAddress{});
    config.endpoints = settings.endpoints == 0 ? settings.workers : settings.endpoints;
    if (config.endpoints < settings.workers) {
        throw InputError{
            "endpoints is less than workers: an endpoint lives on one worker, so some would have nothing to do"};
    }
    config.endpoint = config.first_endpoint = wire::first_endpoint_of(port.slot);
    if (port.slot != 0 && config.endpoints > wire::kEndpointsOfSlot) {
        throw InputError{
            fmt::format("another process is at {}, and those that share an address with it have at most {} endpoints: "
                        "lower endpoints and workers, or choose another address",
                        address.to_string(), wire::kEndpointsOfSlot)};
    }
    config.port_segments = port.segments;
    config.payload_mtu = payload_mtu(settings, port, config);
    config.link_gbps = settings.link_gbps.value_or(port.link_gbps);
    // The hosts' own delay is kept out of RTT samples, yet the window has to cover it.
    config.base_rtt = config.min_rtt = settings.base_rtt.value_or(port.base_rtt);
    config.learnt = {port.guesses_gbps && !settings.link_gbps, port.guesses_rtt && !settings.base_rtt};
    engine::checked(config);  // so that the node refuses what no endpoint could open with
    return config;
}

}  // namespace spindrift::runtime
