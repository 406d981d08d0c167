#include "port/neighbours.hpp"

#include "base/error.hpp"

namespace spindrift::port {
namespace {

constexpr std::size_t kSets = 1024;
constexpr std::size_t kWays = 8;
constexpr std::size_t kBuffers = Neighbours::kMostParked + Neighbours::kMostMessages;
constexpr std::size_t kLargestMessage = 128;

void check_gateway(const IpPrefix& own, const IpAddress& gateway) {
    const bool link_local = !own.address.is_v4() && IpPrefix::parse("fe80::/10")->contains(gateway);
    if (gateway.is_v4() == own.address.is_v4() && gateway != own.address && (own.contains(gateway) || link_local))
        return;
    throw InputError{"gateway: {} is not a neighbour of {}: name a router inside that prefix", gateway.to_string(),
                     own.to_string()};
}

}  // namespace

Neighbours::Neighbours(NeighbourConfig config)
    : config_{std::move(config)},
      table_(kSets * kWays),
      last_{table_.data()},
      frame_bytes_{std::max<std::size_t>(config_.mtu + kLinkHeaderBytes, kLargestMessage)},
      storage_{std::make_unique_for_overwrite<std::byte[]>(kBuffers * frame_bytes_)} {
    if (config_.gateway) check_gateway(config_.address, *config_.gateway);
    for (std::size_t i = kBuffers; i-- != 0;) free_.push_back(&storage_[i * frame_bytes_]);
    parked_.reserve(kMostParked);
    ready_.reserve(kBuffers);
    // Peers that knew an earlier owner of this address learn the new one at once.
    if (config_.answers) say([&](std::byte* out) { return wire::write_announcement(out, config_.link_address()); });
}

template <typename Write>
void Neighbours::say(Write write, const Destination& to) {
    if (ready_.size() >= kMostMessages) return;  // Whoever asked will ask again, and so will we.
    std::byte* const buffer = free_.back();
    free_.pop_back();
    ready_.push_back({.data = buffer, .frame = {{buffer, write(buffer)}, to}});
}

std::span<Neighbours::Neighbour> Neighbours::set_of(const IpAddress& address) {
    return std::span{table_}.subspan(address.hash(0) % kSets * kWays, kWays);
}

Neighbours::Neighbour* Neighbours::find(const IpAddress& address) {
    const auto set = set_of(address);
    const auto found = std::ranges::find(set, address, &Neighbour::address);
    return found == set.end() ? nullptr : &*found;
}

Neighbours::Neighbour& Neighbours::find_or_add(const IpAddress& address) {
    if (Neighbour* const known = find(address)) return *known;
    // A neighbour in use keeps having its next question put off, so the earliest is the longest unused.
    return *std::ranges::min_element(set_of(address), {}, &Neighbour::ask_at) = Neighbour{address};
}

void Neighbours::address(TxSlot& slot, const Destination& to, Time now) {
    const IpAddress& destination = to.address;
    // UFH has its own header there, whose first byte is never zero. What is for this address never reaches the link.
    if (slot.data[0] != std::byte{0} || destination == config_.address.address) return;
    if (destination != last_destination_ || last_->address != last_next_hop_) {
        last_destination_ = destination;
        last_next_hop_ = config_.gateway && !config_.address.contains(destination) ? *config_.gateway : destination;
        last_ = &find_or_add(last_next_hop_);
    }
    if (now >= last_->ask_at) [[unlikely]]
        ask(*last_, now);
    if (!last_->found) [[unlikely]] {
        park({frame_in(slot), to, slot.entropy}, last_next_hop_, now);
        slot.length = 0;
        return;
    }
    std::memcpy(slot.data, last_->mac.data(), sizeof(MacAddress));
}

// A known neighbour is first asked in private. Its MAC address stays in use until another is heard.
void Neighbours::ask(Neighbour& neighbour, Time now) {
    const auto only = neighbour.found && neighbour.unanswered == 0 ? std::optional{neighbour.mac} : std::nullopt;
    say([&](std::byte* out) { return wire::write_question(out, config_.link_address(), neighbour.address, only); });
    const Duration wait = kFirstRetry * (1 << neighbour.unanswered);
    neighbour.ask_at = now + wait;
    if (wait < kLongestRetry) ++neighbour.unanswered;
}

void Neighbours::receive(Bytes frame, Time now) {
    if (!wire::may_be_on_vlan(frame, config_.vlan)) return;
    if (const auto message = wire::parse_discovery(frame)) return hear(*message, now);
    const auto icmp = wire::parse_icmp(frame, config_.address.address);
    if (!icmp) return;
    if (wire::is_ping(*icmp)) {
        const auto size = static_cast<std::size_t>(icmp->payload - icmp->header) + icmp->payload_size;
        if (!config_.answers || size > config_.mtu) return;
        say([&](std::byte* out) { return wire::write_ping_reply(out, config_.link_address(), frame, *icmp); },
            {icmp->source()});
    } else if (const auto too_big = wire::parse_too_big(*icmp, config_.format)) {
        const bool credible = too_big->mtu < too_big->packet_size && too_big->packet_size <= config_.mtu;
        if (credible && config_.on_too_big) config_.on_too_big(*too_big);
    }
}

void Neighbours::hear(const wire::Discovery& message, Time now) {
    const IpAddress& own = config_.address.address;
    if (message.mac == config_.mac || message.sender == own) return;
    const bool asks_us = message.wanted == own;
    if (asks_us && config_.answers)
        say([&](std::byte* out) { return wire::write_answer(out, config_.link_address(), message); });
    if (!message.sender) return;
    // Whoever asks for us is about to send, and will need replies. Of others, only those in use are of interest.
    Neighbour* const neighbour = asks_us ? &find_or_add(*message.sender) : find(*message.sender);
    if (neighbour == nullptr) return;
    const bool was_found = neighbour->found;
    *neighbour = {.address = *message.sender, .ask_at = now + kTrusted, .mac = message.mac, .found = true};
    if (!was_found) unpark(*neighbour, now);
}

void Neighbours::park(const OutgoingFrame& frame, const IpAddress& next_hop, Time now) {
    drop_stale(now);
    const auto waiting = static_cast<std::size_t>(std::ranges::count(parked_, next_hop, &Held::next_hop));
    if (waiting == kMostParkedForOne || free_.size() <= kMostMessages || frame.bytes.size() > frame_bytes_) {
        ++dropped_;
        return;
    }
    std::byte* const copy = free_.back();
    free_.pop_back();
    std::ranges::copy(frame.bytes, copy);
    parked_.push_back({copy, {{copy, frame.bytes.size()}, frame.to, frame.entropy}, next_hop, now});
}

void Neighbours::drop_stale(Time now) {
    auto fresh = parked_.begin();
    for (; fresh != parked_.end() && now - fresh->since > kLongestParked; ++fresh, ++dropped_)
        free_.push_back(fresh->data);
    parked_.erase(parked_.begin(), fresh);
}

void Neighbours::unpark(const Neighbour& neighbour, Time now) {
    drop_stale(now);
    for (const Held& held : parked_) {
        if (held.next_hop != neighbour.address) continue;
        std::ranges::copy(neighbour.mac, held.data);
        ready_.push_back(held);
    }
    std::erase_if(parked_, [&](const Held& held) { return held.next_hop == neighbour.address; });
}

void Neighbours::transmit(std::size_t most, const std::function<void(const OutgoingFrame&)>& send) {
    const auto end = ready_.begin() + static_cast<std::ptrdiff_t>(std::min(most, ready_.size()));
    for (const Held& held : std::span{ready_.begin(), end}) {
        send(held.frame);
        free_.push_back(held.data);
    }
    ready_.erase(ready_.begin(), end);
}

}  // namespace spindrift::port
