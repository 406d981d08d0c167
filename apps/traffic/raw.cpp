#include "apps/traffic/raw.hpp"

#include "spindrift/spindrift.h"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

// The header is a true envelope, so that bridges and XDP filters pass it, then zeros, then these fields.
constexpr std::size_t kKindAt = 76;
constexpr std::size_t kNumberAt = 80;  // of this frame; in an answer, of the next one expected
constexpr std::size_t kValueAt = 88;   // the payload's offset; in an answer, the mismatches so far

enum class Kind : std::uint32_t { foreign = 0, data = 0x5241'5700, answer, answer_after_gap, finished };

constexpr std::uint64_t kWindowFrames = 256;  // the queues of the kernel's ports drop what they cannot hold
constexpr std::uint16_t kEntropy = 0xc000;
constexpr Duration kRetryInterval = 250ms;
constexpr Duration kTargetPatience = 2s;

Kind kind_of(Bytes frame) {
    return frame.size() < kRawHeaderBytes ? Kind::foreign : Kind{load_be<std::uint32_t>(&frame[kKindAt])};
}

void set_kind(std::byte* header, Kind kind) { store_be(header + kKindAt, static_cast<std::uint32_t>(kind)); }

RawHeader make_header(const wire::Route& route, wire::Format format, Kind kind, std::size_t payload) {
    format.protection = wire::Protection::none;
    std::vector<std::byte> frame(kRawHeaderBytes + payload);
    wire::Framer{route, format}.finish(frame.data(), frame.data() + frame.size(), {.entropy = kEntropy});
    set_kind(frame.data(), kind);
    RawHeader header;
    std::copy_n(frame.begin(), header.size(), header.begin());
    return header;
}

std::optional<RawHeader> make_answer_to(Bytes frame, const wire::Format& format, IpAddress& sender) {
    wire::IpView ip{};
    if (wire::parse_ip(frame, ip) != wire::Reject::none) return std::nullopt;
    sender = ip.source();
    wire::Route back{.vlan = wire::vlan_of(frame), .source = ip.destination(), .destination = sender};
    std::copy_n(frame.begin(), back.source_mac.size(), back.source_mac.begin());
    std::copy_n(frame.begin() + 6, back.destination_mac.size(), back.destination_mac.begin());
    return make_header(back, format, Kind::answer, 0);
}

void write_header(std::byte* frame, const RawHeader& header, std::uint64_t number, std::uint64_t value) {
    std::memcpy(frame, header.data(), header.size());
    store_be(frame + kNumberAt, number);
    store_be(frame + kValueAt, value);
}

// A frame without payload. Whether the port had room for it.
bool send_signal(port::Port& port, const IpAddress& to, const RawHeader& header, Kind kind, std::uint64_t number,
                 std::uint64_t value) {
    const std::span<port::TxSlot> slots = port.lend();
    if (slots.empty()) return false;
    write_header(slots[0].data, header, number, value);
    set_kind(slots[0].data, kind);
    slots[0].length = kRawHeaderBytes;
    slots[0].entropy = kEntropy;
    port.transmit_run({{to}, slots.first(1)}, {});
    return true;
}

}  // namespace

RawTarget::RawTarget(port::Port& port, const wire::Format& format, const Work& work)
    : port_{port}, format_{format}, memory_{work.cycle_bytes()} {
    if (work.verify) expected_.emplace(work.cycle_bytes());
}

bool RawTarget::poll() {
    const std::span<const port::RxPacket> burst = port_.receive({});
    bool found = false;
    for (const port::RxPacket& packet : burst) found |= take(packet.frame);
    answer();
    if (!burst.empty()) port_.release();
    return found;
}

void RawTarget::serve(const std::atomic<bool>& stop) {
    for (Silence silence; !finished_ && !stop.load(std::memory_order_relaxed);) {
        if (poll()) {
            silence.broken();
        } else if (silence.lasts() > kTargetPatience) {
            return;
        }
    }
}

bool RawTarget::take(Bytes frame) {
    if (const Kind kind = kind_of(frame); kind != Kind::data) [[unlikely]] {
        finished_ |= kind == Kind::finished && answer_;
        return false;
    }
    if (!answer_) [[unlikely]] {
        answer_ = make_answer_to(frame, format_, initiator_);
    }
    const auto number = load_be<std::uint64_t>(&frame[kNumberAt]);
    const auto offset = load_be<std::uint64_t>(&frame[kValueAt]);
    const Bytes payload = frame.subspan(kRawHeaderBytes);
    owes_answer_ = answer_.has_value();
    if (number != next_ || offset > memory_.size() || payload.size() > memory_.size() - offset) [[unlikely]] {
        saw_gap_ |= number > next_;
        return true;
    }
    ++next_;
    std::byte* const place = memory_.data() + offset;
    std::memcpy(place, payload.data(), payload.size());
    if (expected_ && std::memcmp(place, expected_->text().data() + offset, payload.size()) != 0) ++mismatches_;
    return true;
}

void RawTarget::answer() {
    if (!owes_answer_) return;
    owes_answer_ =
        !send_signal(port_, initiator_, *answer_, saw_gap_ ? Kind::answer_after_gap : Kind::answer, next_, mismatches_);
    saw_gap_ = false;
}

RawInitiator::RawInitiator(const Link& link, const Work& work)
    : link_{link},
      work_{work},
      source_{work.cycle_bytes()},
      frames_per_operation_{std::max<std::uint64_t>(1, (work.size + link.payload_mtu - 1) / link.payload_mtu)},
      last_payload_{static_cast<std::uint32_t>(work.size - (frames_per_operation_ - 1) * link.payload_mtu)},
      full_header_{make_header(link.route, link.format, Kind::data, link.payload_mtu)},
      last_header_{make_header(link.route, link.format, Kind::data, last_payload_)},
      beginnings_(std::bit_ceil(work.depth)),
      cycle_{work},
      next_retry_{kRetryInterval} {}

std::size_t RawInitiator::post(std::span<const Time> beginnings) {
    const std::size_t mask = beginnings_.size() - 1;
    for (std::size_t i = 0; i < beginnings.size(); ++i) beginnings_[(posted_ + i) & mask] = beginnings[i];
    posted_ += beginnings.size();
    send();
    return beginnings.size();
}

void RawInitiator::send() {
    const std::uint64_t ready = std::min(posted_ * frames_per_operation_, answered_ + kWindowFrames) - next_;
    if (ready == 0) return;
    const std::span<port::TxSlot> slots = link_.port.lend();
    if (slots.empty()) return;

    // In locals, because a store to a frame might alias any member.
    const std::size_t count = std::min(ready, slots.size());
    const std::byte* const source = source_.text().data();
    Cycle cycle = cycle_;
    std::uint64_t part = part_;
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const bool last = part + 1 == frames_per_operation_;
        const std::uint64_t offset = cycle.offset() + part * link_.payload_mtu;
        const std::uint32_t payload = last ? last_payload_ : link_.payload_mtu;
        write_header(slots[i].data, last ? last_header_ : full_header_, next_ + i, offset);
        std::memcpy(slots[i].data + kRawHeaderBytes, source + offset, payload);
        bytes += slots[i].length = kRawHeaderBytes + payload;
        slots[i].entropy = kEntropy;
        part = last ? 0 : part + 1;
        if (last) cycle.advance();
    }
    link_.port.transmit_run({{link_.route.destination}, slots.first(count)}, {});
    cycle_ = cycle;
    part_ = part;
    next_ += count;
    tx_packets_ += count;
    tx_bytes_ += bytes;
}

bool RawInitiator::poll() {
    send();
    if (link_.same_thread != nullptr) link_.same_thread->poll();
    const std::uint64_t before = answered_;
    if (const std::span<const port::RxPacket> burst = link_.port.receive({}); !burst.empty()) {
        for (const port::RxPacket& packet : burst) take(packet.frame);
        link_.port.release();
    }

    if (answered_ != before || ended_ == posted_) {
        silence_.broken();
        next_retry_ = kRetryInterval;
        return answered_ >= (ended_ + 1) * frames_per_operation_;
    }
    const Duration silent = silence_.lasts();
    if (silent > next_retry_) {
        next_retry_ = silent + kRetryInterval;
        go_back();
    }
    return gave_up_ = silent > link_.peer_timeout;
}

void RawInitiator::take(Bytes frame) {
    const Kind kind = kind_of(frame);
    if (kind != Kind::answer && kind != Kind::answer_after_gap) return;
    ++rx_packets_;
    const auto number = load_be<std::uint64_t>(&frame[kNumberAt]);
    if (number < answered_ || number > posted_ * frames_per_operation_) return;
    answered_ = number;
    mismatches_ = load_be<std::uint64_t>(&frame[kValueAt]);
    if (number > next_ || (kind == Kind::answer_after_gap && went_back_to_ != number)) go_back();
}

// A bare port seldom loses a frame, so the plainest cure will do: carry on from the first that is unanswered.
void RawInitiator::go_back() {
    retransmits_ += std::max(next_, answered_) - answered_;
    went_back_to_ = next_ = answered_;
    part_ = next_ % frames_per_operation_;
    cycle_ = Cycle{work_, next_ / frames_per_operation_};
}

std::size_t RawInitiator::reap(Time now, Tally& tally) {
    const std::uint64_t first = ended_;
    tally.mismatches += mismatches_ - std::exchange(mismatches_reaped_, mismatches_);
    if (gave_up_) {
        tally.fail(spindrift_status_text(SPINDRIFT_PEER_TIMEOUT), posted_ - first);
        ended_ = posted_;
    } else {
        ended_ = frames_per_operation_ == 1 ? answered_ : answered_ / frames_per_operation_;
        const std::size_t mask = beginnings_.size() - 1;
        Recorder recorder{tally.latency, now};
        for (std::uint64_t operation = first; operation < ended_; ++operation) {
            recorder.ended(beginnings_[operation & mask]);
        }
    }
    return ended_ - first;
}

NamedCounters RawInitiator::counters() const {
    return {{"tx_packets", tx_packets_},   {"tx_bytes", tx_bytes_},
            {"rx_packets", rx_packets_},   {"rx_bytes", rx_packets_ * kRawHeaderBytes},
            {"retransmits", retransmits_}, {"cnps_sent", 0},
            {"cnps_received", 0}};
}

void RawInitiator::say_finished() {
    send_signal(link_.port, link_.route.destination, make_header(link_.route, link_.format, Kind::finished, 0),
                Kind::finished, 0, 0);
}

}  // namespace spindrift::apps
