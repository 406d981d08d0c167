#include "port/router.hpp"

#include "wire/endpoints.hpp"
#include "wire/ip.hpp"

namespace spindrift::port {
namespace {

constexpr Duration kNeglect = std::chrono::microseconds{100};

// ARP, neighbour discovery and ICMP errors: news about the network, which concerns every endpoint.
bool is_network_control(Bytes frame) {
    wire::IpView ip{};
    if (wire::parse_ip(frame, ip) != wire::Reject::none) {
        wire::EthernetView ethernet{};
        return wire::parse_ethernet(frame, ethernet) == wire::Reject::none &&
               ethernet.ether_type == wire::kEtherTypeArp;
    }
    if (ip.protocol != (ip.v6 ? wire::kProtocolIcmpV6 : wire::kProtocolIcmp) || ip.payload_size == 0) return false;
    const auto type = std::to_integer<unsigned>(ip.payload[0]);
    const bool echo = ip.v6 ? type == 128 || type == 129 : type == 8 || type == 0;
    return !echo;
}

}  // namespace

RouterGroup::RouterGroup(const IpAddress& own, std::uint16_t first_endpoint, std::vector<std::unique_ptr<Port>> ports,
                         std::uint16_t count)
    : address{own}, slot{wire::slot_of_endpoint(first_endpoint)}, queues(ports.size()), endpoints(count) {
    for (std::size_t i = 0; i < ports.size(); ++i) queues[i].port = std::move(ports[i]);
    for (Member& member : std::span{endpoints}.first(count > 1 ? count : 0))
        member.ring = std::make_unique<HandoffRing>();
}

Router::Router(RouterGroup& group, std::size_t endpoint, FindOwner find_owner)
    : address_{group.address},
      group_{group},
      home_{group.queues[endpoint % group.queues.size()]},
      network_{*home_.port},
      ring_{group.endpoints[endpoint].ring},
      endpoint_{static_cast<std::uint16_t>(endpoint)},
      shared_{group.endpoints.size() > 1},
      find_owner_{std::move(find_owner)} {
    neglected_.reserve(group.queues.size());
}

std::span<const RxPacket> Router::receive(Time now) { return ring_ ? receive_from_both(now) : network_.receive(now); }

// The ring and the queue take turns at going first.
[[gnu::noinline]] std::span<const RxPacket> Router::receive_from_both(Time now) {
    if (shared_) empty_neglected_queues(now);
    const bool ring_first = !from_ring_;
    for (const bool ring : {ring_first, !ring_first}) {
        from_ring_ = ring;
        if (const auto burst = ring ? ring_->receive() : receive_at_home(now); !burst.empty()) return burst;
    }
    return {};
}

std::span<const RxPacket> Router::receive_at_home(Time now) {
    if (!shared_) return network_.receive(now);
    if (!home_.lock.try_lock()) return {};
    home_.polled_at.store(now, std::memory_order_relaxed);
    const auto own = filter_.apply(network_, network_.receive(now), std::bind_front(&Router::keeps, this));
    holds_home_ = !own.empty();
    if (!holds_home_) home_.lock.unlock();
    return own;
}

void Router::empty_neglected_queues(Time now) {
    if (now >= next_survey_) {
        next_survey_ = now + kNeglect;
        neglected_.clear();
        for (RouterGroup::Queue& queue : group_.queues) {
            if (&queue != &home_ && now - queue.polled_at.load(std::memory_order_relaxed) > kNeglect)
                neglected_.push_back(&queue);
        }
    }
    for (RouterGroup::Queue* queue : neglected_) {
        const std::unique_lock lock{queue->lock, std::try_to_lock};
        if (!lock) continue;
        const auto burst = queue->port->receive(now);
        for (const RxPacket& packet : burst) {
            if (keeps(packet)) hand_over(packet, endpoint_);
        }
        if (!burst.empty()) queue->port->release();
    }
}

// Hands a frame to any other endpoint that should have it, and gives whether this one should.
bool Router::keeps(const RxPacket& packet) {
    if (const std::optional<std::uint16_t> owner = find_owner_(packet.frame)) {
        if (*owner == endpoint_ || !group_.endpoints[*owner].open) return true;
        hand_over(packet, *owner);
        return false;
    }
    if (is_network_control(packet.frame)) {
        for (std::size_t other = 0; other < group_.endpoints.size(); ++other) {
            if (other != endpoint_ && group_.endpoints[other].open) hand_over(packet, other);
        }
    }
    return true;
}

void Router::hand_over(const RxPacket& packet, std::size_t endpoint) {
    ++(group_.endpoints[endpoint].ring->push(packet) ? handed_ : dropped_);
    group_.on_handed();
}

void Router::release() {
    if (from_ring_) return ring_->release();
    network_.release();
    if (std::exchange(holds_home_, false)) home_.lock.unlock();
}

std::span<TxSlot> Router::lend() {
    if (!shared_ || holds_home_) return network_.lend();
    home_.lock.lock();
    const std::span<TxSlot> slots = network_.lend();
    if (slots.empty()) home_.lock.unlock();
    return slots;
}

void Router::transmit(std::span<const TxRun> runs, Time now) {
    for (const TxRun& run : runs) {
        if (run.to.address == address_ && wire::slot_of_endpoint(run.to.endpoint) == group_.slot)
            send_in_process(run, now);
    }
    network_.transmit(runs, now);
    if (shared_ && !holds_home_) home_.lock.unlock();
}

// The wire would not bring these back. The frame names its owner, since a reply's run may not.
[[gnu::noinline]] void Router::send_in_process(const TxRun& run, Time now) {
    if (!ring_) ring_ = std::make_unique<HandoffRing>();
    for_each_frame({&run, 1}, [&](TxSlot& slot, const Destination& /*to*/) {
        const RouterGroup::Member& owner = group_.endpoints[find_owner_(frame_in(slot)).value_or(endpoint_)];
        if (!(owner.open ? owner.ring : ring_)->push({frame_in(slot), now})) ++dropped_;
        slot.length = 0;
    });
}

bool Router::drained() const {
    const std::scoped_lock lock{home_.lock};
    return network_.drained();
}

Time Router::prepare_to_sleep() {
    const std::scoped_lock lock{home_.lock};
    return network_.prepare_to_sleep();
}

void Router::add_counters(PortCounters& totals) const {
    totals.strays_handed += handed_;
    totals.drop_stray += dropped_;
    if (endpoint_ >= group_.queues.size()) return;  // a queue is counted once
    const std::scoped_lock lock{home_.lock};
    network_.add_counters(totals);
}

void Router::set_faults(const Faults& faults) {
    const std::scoped_lock lock{home_.lock};
    network_.set_faults(faults);
}

}  // namespace spindrift::port
