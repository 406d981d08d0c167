#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "base/error.hpp"
#include "base/fifo.hpp"
#include "base/random.hpp"
#include "spindrift/verbs.h"

namespace spindrift::fabric {

// A priority is a traffic class or, above them all, that of ACKs, CNPs and trimmed packets.
inline constexpr std::uint8_t kControlPriority = SPINDRIFT_TRAFFIC_CLASSES;
inline constexpr std::uint8_t kPriorities = kControlPriority + 1;

struct EgressRules {
    std::uint64_t queue_bytes = 0;  // for each class; control gets twice as much
    std::uint64_t ecn_min_bytes = 0;
    std::uint64_t ecn_max_bytes = 0;
    bool marking = true;
    bool trimming = true;
    bool lossless = false;  // no limit on classes: flow control bounds them
    bool last_hop = false;  // the port leads to a host

    void check_thresholds() const {
        if (ecn_min_bytes <= ecn_max_bytes) return;
        throw InputError{"ecn-min-bytes, {}, is above ecn-max-bytes, {}; set both", ecn_min_bytes, ecn_max_bytes};
    }

    // The usual rules for a port that carries `pipe_packets` full packets in one round trip.
    static constexpr EgressRules for_pipe(std::uint64_t pipe_packets, std::uint64_t packet_bytes, bool trimming) {
        return {.queue_bytes = (trimming ? 1 : 5) * pipe_packets * packet_bytes,
                .ecn_min_bytes = (pipe_packets + 4) / 5 * packet_bytes,
                .ecn_max_bytes = (4 * pipe_packets + 4) / 5 * packet_bytes,
                .trimming = trimming};
    }
};

struct EgressCounters {
    std::uint64_t forwarded = 0;
    std::uint64_t marks = 0;
    std::uint64_t trims = 0;
    std::uint64_t drops = 0;
    std::uint64_t peak_queue_bytes = 0;  // of one class

    void add(const EgressCounters& other) {
        forwarded += other.forwarded;
        marks += other.marks;
        trims += other.trims;
        drops += other.drops;
        peak_queue_bytes = std::max(peak_queue_bytes, other.peak_queue_bytes);
    }
};

// The queues of one switch port: strict priority, ECN marking, and trimming or tail drop. It knows neither the time
// nor where frames are stored, so the model and the switch on real ports both use it. `Frames` supplies:
//   Packet                         a small handle with the fields `size` and `priority`
//   bool mark(Packet&)             false if the frame is not ECN-capable
//   bool trim(Packet&, last_hop)   cuts the frame and updates `size`; false if it cannot be trimmed
//   void drop(Packet&)
template <typename Frames>
class Egress {
public:
    using Packet = typename Frames::Packet;

    Egress(const EgressRules& rules, std::uint64_t seed) : rules_{rules}, random_{seed} {}

    void set_rules(const EgressRules& rules) { rules_ = rules; }
    const EgressCounters& counters() const { return counters_; }
    void clear_counters() { counters_ = {}; }
    bool sending() const { return sending_; }
    bool is_empty() const { return waiting_ == 0; }
    bool holds(std::uint8_t priority) const { return (waiting_ >> priority & 1) != 0; }
    std::uint64_t queued_bytes(std::uint8_t priority) const { return bytes_[priority]; }

    // Makes room for full queues of such frames, so that offer() never allocates.
    void reserve(std::uint64_t smallest_frame) {
        for (std::uint8_t priority = 0; priority < kPriorities; ++priority) {
            queues_[priority].reserve(static_cast<std::uint32_t>(limit(priority) / smallest_frame + 1));
        }
    }

    void offer(const Packet& packet, Frames& frames) { fits(packet) ? add(packet) : overflow(packet, frames); }

    // On an idle port, offer() and start() in one step that touches no queue.
    bool start_if_idle(const Packet& packet) {
        if (sending_ || waiting_ != 0) return false;
        current_ = packet;
        sending_ = true;
        count(packet);
        return true;
    }

    // Starts to send the most urgent packet whose priority has no bit in `paused`. It counts as queued until finish().
    const Packet* start(unsigned paused = 0) {
        const unsigned ready = waiting_ & ~paused;
        if (sending_ || ready == 0) return nullptr;
        current_ = take(static_cast<std::uint8_t>(std::bit_width(ready) - 1));
        sending_ = true;
        return &current_;
    }

    // Marks are decided on departure, so that they tell of the queue as it is now. The packet lasts until the next
    // starts.
    Packet& finish(Frames& frames) {
        sending_ = false;
        ++counters_.forwarded;
        const std::uint64_t left = bytes_[current_.priority] -= current_.size;
        if (current_.priority != kControlPriority && deserves_mark(left) && frames.mark(current_)) ++counters_.marks;
        return current_;
    }

    void flush(std::uint8_t priority, Frames& frames) {
        while (holds(priority)) {
            Packet packet = take(priority);
            bytes_[priority] -= packet.size;
            discard(packet, frames);
        }
    }

    void discard(Packet& packet, Frames& frames) {
        ++counters_.drops;
        frames.drop(packet);
    }

private:
    std::uint64_t limit(std::uint8_t priority) const {
        return priority == kControlPriority ? 2 * rules_.queue_bytes : rules_.queue_bytes;
    }

    void add(const Packet& packet) {
        queues_[packet.priority].push_growing(packet);
        waiting_ |= 1U << packet.priority;
        count(packet);
    }

    [[gnu::noinline]] void overflow(Packet packet, Frames& frames) {
        if (packet.priority == kControlPriority) return discard(packet, frames);
        choose_victim(packet);
        if (!rules_.trimming || !frames.trim(packet, rules_.last_hop)) return discard(packet, frames);
        ++counters_.trims;
        packet.priority = kControlPriority;
        fits(packet) ? add(packet) : discard(packet, frames);
    }

    void count(const Packet& packet) {
        bytes_[packet.priority] += packet.size;
        if (packet.priority == kControlPriority) return;
        counters_.peak_queue_bytes = std::max(counters_.peak_queue_bytes, bytes_[packet.priority]);
    }

    bool fits(const Packet& packet) const {
        return bytes_[packet.priority] + packet.size <= limit(packet.priority) ||
               (rules_.lossless && packet.priority != kControlPriority);
    }

    // A coin decides between the arrival and the newest queued packet, or senders in step would lock each other out.
    void choose_victim(Packet& arrival) {
        if (!holds(arrival.priority) || random_.below(2) == 0) return;
        Packet& newest = queues_[arrival.priority][queues_[arrival.priority].size() - 1];
        const std::uint64_t swapped = bytes_[arrival.priority] - newest.size + arrival.size;
        if (swapped > rules_.queue_bytes) return;
        bytes_[arrival.priority] = swapped;
        std::swap(arrival, newest);
    }

    bool deserves_mark(std::uint64_t left) {
        if (!rules_.marking || left <= rules_.ecn_min_bytes) return false;
        if (left > rules_.ecn_max_bytes) return true;
        return random_.next() % (rules_.ecn_max_bytes - rules_.ecn_min_bytes) < left - rules_.ecn_min_bytes;
    }

    // It lasts until the next is added.
    const Packet& take(std::uint8_t priority) {
        const Packet& packet = queues_[priority].front();
        queues_[priority].pop();
        if (queues_[priority].empty()) waiting_ &= ~(1U << priority);
        return packet;
    }

    unsigned waiting_ = 0;  // a bit for each queue that holds a packet
    bool sending_ = false;
    Packet current_{};
    std::array<std::uint64_t, kPriorities> bytes_{};
    EgressCounters counters_;
    EgressRules rules_;
    Random random_;
    std::array<Fifo<Packet>, kPriorities> queues_;
};

}  // namespace spindrift::fabric
