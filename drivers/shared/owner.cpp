#include "drivers/shared/owner.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "port/neighbour_port.hpp"
#include "wire/cnp.hpp"
#include "wire/endpoints.hpp"

namespace spindrift::shared {
namespace {

using namespace port;

// Shows each "too big" message to a listener, before the layer of neighbours keeps it to itself.
class TooBigTap final : public PortLayer {
public:
    using Listener = std::function<void(const IpAddress& peer, Bytes frame)>;

    TooBigTap(std::unique_ptr<Port> lower, const IpAddress& address, const wire::Format& format, Listener listener)
        : PortLayer{std::move(lower)}, address_{address}, format_{format}, listener_{std::move(listener)} {}

    std::span<const RxPacket> receive(Time now) override {
        const std::span<const RxPacket> burst = lower().receive(now);
        for (const RxPacket& packet : burst) {
            if (!wire::is_for_neighbours(packet.frame)) continue;
            const auto icmp = wire::parse_icmp(packet.frame, address_);
            if (const auto report = icmp ? wire::parse_too_big(*icmp, format_) : std::nullopt)
                listener_(report->destination, packet.frame);
        }
        return burst;
    }

private:
    IpAddress address_;
    wire::Format format_;
    Listener listener_;
};

// A frame that was trimmed on its way still counts.
bool parse_udp(Bytes frame, wire::IpView& ip) {
    return wire::parse_ip(frame, ip) == wire::Reject::none && ip.plain && ip.protocol == wire::kProtocolUdp &&
           ip.payload_size >= wire::kUdpSize;
}

std::uint16_t slot_of(const wire::IpView& ip, const Terms& terms) {
    return static_cast<std::uint16_t>(wire::ip_field::kDestinationPort.read(ip.payload) - terms.udp_port);
}

bool is_cnp(const wire::IpView& ip) { return wire::detail::check_cnp_shape(ip) == wire::Reject::none; }

}  // namespace

Owner::Owner(std::string_view name, const settings::Settings& settings, const std::function<LinkEnd()>& open)
    : meeting_{name}, lease_{meeting_.lease(Meeting::kOwner)}, clients_(settings.slots) {
    if (!lease_) {
        throw InputError{
            fmt::format("port {} has an owner already: stop it, or give this one another --name", meeting_.port())};
    }
    require_udp_encapsulation(settings);
    const engine::Config& config = settings.engine;
    if (config.format.udp_port + settings.slots > 0x1'0000) {
        throw InputError{fmt::format("udp-port: {} processes need as many UDP ports from {}: lower udp-port",
                                     settings.slots, config.format.udp_port)};
    }
    LinkEnd end = open();
    info_ = std::move(end.info);
    if (!info_.address) info_.address = settings.address;
    if (!info_.address) throw InputError{"this port needs the setting address, such as 198.18.1.1/24"};
    const IpPrefix& address = *info_.address;
    terms_ = {.mtu = std::min<std::uint32_t>(info_.mtu, wire::kMaxRingPacket - kLinkHeaderBytes),
              .link_gbps = settings.link_gbps.value_or(info_.link_gbps),
              .base_rtt = settings.base_rtt.value_or(info_.base_rtt),
              .address = address.address,
              .mac = info_.mac,
              .prefix_length = static_cast<std::uint16_t>(address.length),
              .vlan = config.vlan ? *config.vlan : -1,
              .udp_port = config.format.udp_port,
              .slots = settings.slots,
              .guesses_gbps = info_.guesses_gbps && !settings.link_gbps,
              .guesses_rtt = info_.guesses_rtt && !settings.base_rtt,
              .segments = info_.segments};

    if (!info_.peer_mac && !info_.kernel_answers)
        require_address_free(end.queues, {address.address, info_.mac, config.vlan}, Clock{});
    device_ = std::make_unique<TooBigTap>(std::move(end.queues.at(0)), address.address, config.format,
                                          std::bind_front(&Owner::deliver_to_senders, this));
    if (!info_.peer_mac) {
        device_ = with_neighbours(std::move(device_), {.address = address,
                                                       .gateway = settings.gateway,
                                                       .mac = info_.mac,
                                                       .vlan = config.vlan,
                                                       .format = config.format,
                                                       .mtu = info_.mtu,
                                                       .answers = !info_.kernel_answers});
    }
    links_.emplace(meeting_.links_at(Meeting::kOwner));
}

bool Owner::turn(Time now) {
    for (const shm::Change& change : links_->poll(now)) follow(change);
    const bool received = receive(now);
    const bool sent = transmit(now);
    for (shm::Link* link : links_->attached()) link->flush();
    return received || sent;
}

Time Owner::prepare_to_sleep() {
    links_->awake();  // so that the next turn reads the sockets
    // Frames that wait for a device with no room are no reason to stay awake.
    return links_->prepare_to_sleep().value_or(backed_up_ ? kNever : Time{});
}

// A process beyond the last slot gets the terms too, from which it learns that.
void Owner::follow(const shm::Change& change) {
    if (change.link == nullptr) return;
    const bool attached = change.state == shm::State::attached;
    if (const std::uint16_t slot = Meeting::slot_at(change.peer.address); slot < clients_.size()) {
        clients_[slot] = {attached ? change.link : nullptr};
        change.link->context = &clients_[slot];
        counters_.attachments += attached ? 1 : 0;
    }
    if (std::byte* const room = attached ? change.link->writer.reserve(sizeof terms_) : nullptr) {
        std::memcpy(room, &terms_, sizeof terms_);
        change.link->writer.commit(sizeof terms_);
    }
}

bool Owner::receive(Time now) {
    const std::span<const RxPacket> burst = device_->receive(now);
    if (burst.empty()) return false;
    for (const RxPacket& packet : burst) route(packet.frame);
    device_->release();
    return true;
}

// Each burst starts at the next client, so that a busy one cannot starve the others.
bool Owner::transmit(Time now) {
    const std::span<shm::Link* const> links = links_->attached();
    backed_up_ = false;
    if (std::ranges::all_of(links, [](const shm::Link* link) { return link->reader.empty(); })) return false;
    const std::span<TxSlot> slots = device_->lend();
    backed_up_ = slots.empty();
    if (backed_up_) return false;

    std::array<TxRun, kLongestBurst> runs;
    std::size_t count = 0;
    std::size_t taken = 0;
    for (std::size_t visited = 0; visited < links.size() && taken < slots.size(); ++visited) {
        shm::Link& link = *links[next_link_++ % links.size()];
        if (link.reader.empty()) continue;
        auto* const client = static_cast<Client*>(link.context);
        for (Bytes frame; taken < slots.size() && !(frame = link.reader.next()).empty(); ++taken) {
            const auto to = client != nullptr ? accept(*client, frame, slots[count]) : std::nullopt;
            if (!to) {
                ++counters_.drop_refused;
            } else if (*to == terms_.address) {
                route(frame_in(slots[count]));
            } else {
                runs[count] = {{*to}, slots.subspan(count, 1)};
                ++count;
            }
        }
        link.reader.release();
    }
    device_->transmit(std::span{runs}.first(count), now);
    counters_.sent += count;
    return true;
}

// Copies a client's frame to the slot, and checks it there, where the client can no longer change it. Gives where it is
// to go, unless it is refused.
std::optional<IpAddress> Owner::accept(Client& client, Bytes frame, TxSlot& slot) {
    if (frame.size() > terms_.mtu + kLinkHeaderBytes) return std::nullopt;
    std::memcpy(slot.data, frame.data(), frame.size());
    slot.length = static_cast<std::uint32_t>(frame.size());
    wire::IpView ip{};
    if (!parse_udp(frame_in(slot), ip) || ip.source() != terms_.address) return std::nullopt;
    const std::optional<std::uint16_t> vlan = wire::vlan_of(frame_in(slot));
    if ((vlan ? *vlan : -1) != terms_.vlan || (slot_of(ip, terms_) >= wire::kSlots && !is_cnp(ip))) return std::nullopt;

    slot.payload = 0;
    slot.entropy = wire::ip_field::kSourcePort.read(ip.payload);
    std::ranges::copy(info_.mac, std::ranges::copy(info_.peer_mac.value_or(MacAddress{}), slot.data).out);
    client.peers.set(ip.destination().hash(0) % kPeerHashes);
    return ip.destination();
}

void Owner::route(Bytes frame) {
    wire::IpView ip{};
    if (parse_udp(frame, ip) && ip.destination() == terms_.address) {
        if (is_cnp(ip)) return deliver_to_senders(ip.source(), frame);
        const std::uint16_t slot = slot_of(ip, terms_);
        if (slot < clients_.size() && clients_[slot].link != nullptr) return deliver(clients_[slot], frame);
    }
    ++counters_.drop_no_client;
}

void Owner::deliver(Client& client, Bytes frame) {
    std::byte* const room = client.link->writer.reserve(frame.size());
    ++(room != nullptr ? counters_.delivered : counters_.drop_ring_full);
    if (room == nullptr) return;
    std::memcpy(room, frame.data(), frame.size());
    client.link->writer.commit(frame.size());
}

// Neither a CNP nor "too big" names the process that it is about.
void Owner::deliver_to_senders(const IpAddress& peer, Bytes frame) {
    const std::size_t hash = peer.hash(0) % kPeerHashes;
    for (Client& client : clients_) {
        if (client.link != nullptr && client.peers[hash]) deliver(client, frame);
    }
}

}  // namespace spindrift::shared
