#include "fabric/switch.hpp"

#include "base/error.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::size_t kForwardingEntries = 4096;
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
               const engine::Config& hosts, std::uint64_t seed, const SwitchFeatures& features)
    : editor_{hosts, features.ufh},
      gbps_{gbps},
      updates_csig_{features.csig},
      frames_{largest_frame(attachments)},
      forwarding_table_(kForwardingEntries) {
    if (rules.queue_bytes < 2 * std::uint64_t{largest_frame(attachments)}) {
        throw InputError{"queue-bytes is {}; a queue must hold two frames, {} bytes", rules.queue_bytes,
                         2 * largest_frame(attachments)};
    }
    // The control queue is twice as deep as the others.
    const std::uint64_t frames = attachments.size() * (kPriorities + 1) * (rules.queue_bytes / kLeastCharge + 2);
    if (frames * largest_frame(attachments) > kMostBufferBytes) {
        throw InputError{"queues of this size on so many ports could take over 16 GiB; lower queue-bytes"};
    }
    frames_.reserve(frames);
    const wire::CsigScale scale{gbps, hosts.base_rtt, rules.trimming};
    for (const Attachment& attachment : attachments) {
        outputs_.push_back({attachment, {rules, seed + outputs_.size()}, {scale, features.number}});
        outputs_.back().egress.reserve(kLeastCharge);
    }
}

bool Switch::turn(Time now) {
    if (!started_) started_ = now;
    bool moved = false;
    for (const Output& input : outputs_) {
        const std::span<const port::RxPacket> burst = input.port->receive(now);
        if (burst.empty()) continue;
        for (const port::RxPacket& packet : burst) forward(packet.frame, input, now);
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
    forwarding_table_[source % kForwardingEntries] = {source, &input};
    const ForwardingEntry& entry = forwarding_table_[destination % kForwardingEntries];
    return entry.name == destination ? entry.output : nullptr;
}

void Switch::forward(Bytes frame, const Output& input, Time now) {
    if (frame.size() < wire::kEthernetSize) return;
    wire::IpView view{};
    const bool routed = editor_.parse(frame, view);
    const auto by_address = [&] {
        const std::uint64_t space = view.ufh == wire::Ufh::ufh16 ? 1 : 0;
        return learn_and_find(view.source().hash(space), view.destination().hash(space), input);
    };
    const Output* known = nullptr;
    if (routed && view.ufh != wire::Ufh::none) {
        known = by_address();
        if (wire::ufh_field::kMulticast.read(view.header)) known = nullptr;
    } else {
        const std::uint64_t destination = mac_at(frame.data());
        const std::uint64_t source = mac_at(&frame[sizeof(MacAddress)]);
        if (source == kBroadcast) return;
        known = learn_and_find(mix_bits(source), mix_bits(destination), input);
        // Hosts on point-to-point ports such as memif look up no neighbours, and broadcast every frame.
        if (routed && destination == kBroadcast) known = by_address();
    }

    // What has no DSCP is ARP and its like, without which nothing else would flow.
    const Packet packet{.priority = routed ? editor_.priority_of(view) : kControlPriority,
                        .tagged = routed && view.csig_size != 0,
                        .arrived = now - *started_};
    for (Output& output : outputs_) {
        if (&output == &input || (known != nullptr && known != &output)) continue;
        enqueue(frame, packet, routed && view.ufh == wire::Ufh::ufh32, output);
    }
}

void Switch::enqueue(Bytes frame, Packet packet, bool counts_hops, Output& output) {
    packet.data = frames_.acquire();
    packet.length = static_cast<std::uint32_t>(frame.size());
    packet.size = std::max(packet.length, kLeastCharge);
    if (packet.length > output.max_frame) return output.egress.discard(packet, *this);
    std::memcpy(packet.data, frame.data(), packet.length);
    if (counts_hops && !FrameEditor::take_hop({packet.data, packet.length}))
        return output.egress.discard(packet, *this);
    output.egress.offer(packet, *this);
}

void Switch::signal_congestion(Packet& packet, Output& output) const {
    output.csig.count(packet.length, Duration{static_cast<std::int64_t>(output.done_ns)});
    if (!packet.tagged) return;
    const MutableBytes frame{packet.data, packet.length};
    if (wire::IpView view{}; output.strips_csig && editor_.parse(frame, view)) {
        packet.length = wire::strip_csig(frame, view);
    } else if (updates_csig_) {
        const Duration waited = Duration{static_cast<std::int64_t>(output.started_ns)} - packet.arrived;
        output.csig.update(frame, waited, output.egress.queued_bytes(packet.priority), gbps_ * output.speed);
    }
}

bool Switch::send(Output& output, Time now) {
    const auto now_ns = static_cast<double>((now - *started_).count());
    const auto start_next = [&](double earliest_ns) {
        if (const Packet* packet = output.egress.start()) {
            output.started_ns = std::max(output.done_ns, earliest_ns);
            output.done_ns = output.started_ns + packet->length * 8 / (gbps_ * output.speed);
        }
        return output.egress.sending() && output.done_ns <= now_ns;
    };
    if (!start_next(now_ns)) return false;
    const std::span<port::TxSlot> slots = output.port->lend();
    if (slots.empty()) return false;

    std::size_t count = 0;
    do {
        Packet packet = output.egress.finish(*this);
        signal_congestion(packet, output);
        std::memcpy(slots[count].data, packet.data, packet.length);
        slots[count++].length = packet.length;
        frames_.release(packet.data);
    } while (start_next(now_ns - kCatchUpNs) && count < slots.size());
    output.port->transmit_run({port::kWholeLink, slots.first(count)}, now);
    return true;
}

}  // namespace spindrift::fabric
