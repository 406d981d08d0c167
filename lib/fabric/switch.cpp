#include "fabric/switch.hpp"

#include <fmt/core.h>

#include "base/error.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::size_t kStations = 4096;
constexpr std::uint64_t kBroadcast = 0xffff'ffff'ffff;
// Every frame takes a whole buffer. Counting small ones as this much bounds how many a queue can hold.
constexpr std::uint32_t kLeastCharge = 256;
constexpr std::uint64_t kMostBufferBytes = 16ULL << 30;
// A port that was not served in time may catch up by this much, and no more.
constexpr double kCatchUpNs = 2'000'000;

std::uint32_t largest_frame(std::span<const Switch::Attachment> attachments) {
    return std::ranges::max(attachments, {}, &Switch::Attachment::max_frame).max_frame;
}

std::uint64_t mac_at(const std::byte* wire) { return load_be<std::uint64_t>(wire) >> 16; }

}  // namespace

Switch::Switch(std::span<const Attachment> attachments, double gbps, const EgressRules& rules,
               const engine::Config& hosts, std::uint64_t seed)
    : editor_{hosts}, gbps_{gbps}, frames_{largest_frame(attachments)}, stations_(kStations) {
    if (rules.queue_bytes < 2 * std::uint64_t{largest_frame(attachments)}) {
        throw InputError{fmt::format("queue-bytes is {}; a queue must hold two frames, {} bytes", rules.queue_bytes,
                                     2 * largest_frame(attachments))};
    }
    // The control queue is twice as deep as the others.
    const std::uint64_t frames = attachments.size() * (kPriorities + 1) * (rules.queue_bytes / kLeastCharge + 2);
    if (frames * largest_frame(attachments) > kMostBufferBytes) {
        throw InputError{"queues of this size on so many ports could take over 16 GiB; lower queue-bytes"};
    }
    frames_.reserve(frames);
    for (const Attachment& attachment : attachments) {
        outputs_.push_back({attachment, {rules, seed + outputs_.size()}});
        outputs_.back().egress.reserve(kLeastCharge);
    }
}

bool Switch::turn(Time now) {
    if (!started_) started_ = now;
    bool moved = false;
    for (const Output& input : outputs_) {
        const std::span<const runtime::RxPacket> burst = input.port->receive(now);
        if (burst.empty()) continue;
        for (const runtime::RxPacket& packet : burst) forward(packet.frame, input);
        input.port->release();
        moved = true;
    }
    for (Output& output : outputs_) moved |= send(output, now);
    return moved;
}

bool Switch::trim(Packet& packet, bool last_hop) const {
    const std::optional<std::uint32_t> length = editor_.trim({packet.data, packet.length}, last_hop);
    if (!length) return false;
    packet.length = *length;
    packet.size = kLeastCharge;
    return true;
}

// Two addresses with the same slot push each other out, which only costs floods.
const Switch::Output* Switch::learn_and_find(std::uint64_t source, std::uint64_t destination, const Output& input) {
    stations_[source % kStations] = {source, &input};
    const Station& station = stations_[destination % kStations];
    return station.name == destination ? station.output : nullptr;
}

void Switch::forward(Bytes frame, const Output& input) {
    if (frame.size() < wire::kEthernetSize) return;
    const std::uint64_t destination = mac_at(frame.data());
    const std::uint64_t source = mac_at(&frame[sizeof(MacAddress)]);
    if (source == kBroadcast) return;
    const Output* known = learn_and_find(mix_bits(source), mix_bits(destination), input);

    // What is not IP is ARP and its like, without which nothing else would flow.
    std::uint8_t priority = kControlPriority;
    if (wire::IpView ip{}; wire::parse_ip(frame, ip) == wire::Reject::none) {
        priority = editor_.priority_of(ip);
        // Hosts on point-to-point ports such as memif look up no neighbours, and broadcast every frame.
        if (destination == kBroadcast) known = learn_and_find(ip.source().hash(0), ip.destination().hash(0), input);
    }
    for (Output& output : outputs_) {
        if (&output != &input && (known == nullptr || known == &output)) enqueue(frame, priority, output);
    }
}

void Switch::enqueue(Bytes frame, std::uint8_t priority, Output& output) {
    const auto length = static_cast<std::uint32_t>(frame.size());
    Packet packet{frames_.acquire(), length, std::max(length, kLeastCharge), priority};
    if (length > output.max_frame) return output.egress.discard(packet, *this);
    std::memcpy(packet.data, frame.data(), length);
    output.egress.offer(packet, *this);
}

bool Switch::send(Output& output, Time now) {
    const auto now_ns = static_cast<double>((now - *started_).count());
    const auto start_next = [&](double earliest_ns) {
        if (const Packet* packet = output.egress.start()) {
            output.done_ns = std::max(output.done_ns, earliest_ns) + packet->length * 8 / gbps_;
        }
        return output.egress.sending() && output.done_ns <= now_ns;
    };
    if (!start_next(now_ns)) return false;
    const std::span<runtime::TxSlot> slots = output.port->lend();
    if (slots.empty()) return false;

    std::size_t count = 0;
    do {
        const Packet packet = output.egress.finish(*this);
        std::memcpy(slots[count].data, packet.data, packet.length);
        slots[count++].length = packet.length;
        frames_.release(packet.data);
    } while (start_next(now_ns - kCatchUpNs) && count < slots.size());
    output.port->transmit(count, now);
    return true;
}

}  // namespace spindrift::fabric
