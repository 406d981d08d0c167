#include "port/sharing.hpp"

#include "port/frames.hpp"

namespace spindrift::port {

using namespace std::chrono_literals;

struct alignas(kCacheLine) SharedQueues::Queue {
    SpinLock lock;
    std::atomic<Time> polled_at{};
    std::unique_ptr<Port> port;
};

class SharedQueues::Branch final : public Port {
public:
    Branch(SharedQueues& shared, std::uint16_t endpoint, FindOwner find_owner)
        : shared_{shared},
          find_owner_{std::move(find_owner)},
          endpoint_{endpoint},
          home_{shared.queues_[endpoint % shared.queues_.size()]},
          ring_{shared.rings_.of(endpoint)} {
        neglected_.reserve(shared.queues_.size());
    }

    std::span<const RxPacket> receive(Time now) override {
        if (now >= next_survey_) survey(now);
        for (Queue* queue : neglected_) empty_into_rings(*queue, now);
        ring_first_ = !ring_first_;
        if (const auto burst = ring_first_ ? ring_.receive() : receive_at_home(now); !burst.empty()) return burst;
        return ring_first_ ? receive_at_home(now) : ring_.receive();
    }

    void release() override {
        if (!std::exchange(receiving_at_home_, false)) return ring_.release();
        home_.port->release();
        home_.lock.unlock();
    }

    std::span<TxSlot> lend() override {
        if (receiving_at_home_) return home_.port->lend();
        home_.lock.lock();
        const std::span<TxSlot> slots = home_.port->lend();
        if (slots.empty()) home_.lock.unlock();
        return slots;
    }

    void transmit(std::size_t count, Time now) override {
        home_.port->transmit(count, now);
        if (!receiving_at_home_) home_.lock.unlock();
    }

    bool drained() const override {
        const std::scoped_lock lock{home_.lock};
        return home_.port->drained();
    }
    int descriptor() const override { return home_.port->descriptor(); }

    void add_counters(PortCounters& totals) const override {
        totals.strays_handed += handed_;
        totals.drop_stray += dropped_;
        if (endpoint_ >= shared_.queues_.size()) return;  // a queue is counted once
        const std::scoped_lock lock{home_.lock};
        home_.port->add_counters(totals);
    }

private:
    static constexpr Duration kNeglect = 100us;

    void survey(Time now) {
        next_survey_ = now + kNeglect;
        neglected_.clear();
        for (Queue& queue : shared_.queues_) {
            if (&queue != &home_ && now - queue.polled_at.load(std::memory_order_relaxed) > kNeglect)
                neglected_.push_back(&queue);
        }
    }

    // Holds the queue for as long as the engine reads frames from it.
    std::span<const RxPacket> receive_at_home(Time now) {
        if (!home_.lock.try_lock()) return {};
        home_.polled_at.store(now, std::memory_order_relaxed);
        const auto burst = home_.port->receive(now);
        std::size_t count = 0;
        for (const RxPacket& packet : burst) {
            if (route(packet)) own_[count++] = packet;
        }
        receiving_at_home_ = count != 0;
        if (!receiving_at_home_) {
            if (!burst.empty()) home_.port->release();
            home_.lock.unlock();
        }
        return {own_.data(), count};
    }

    void empty_into_rings(Queue& queue, Time now) {
        const std::unique_lock lock{queue.lock, std::try_to_lock};
        if (!lock) return;
        const auto burst = queue.port->receive(now);
        for (const RxPacket& packet : burst) {
            if (route(packet)) hand_over(packet, endpoint_);
        }
        if (!burst.empty()) queue.port->release();
    }

    // Gives whether this endpoint is to have the frame.
    bool route(const RxPacket& packet) {
        if (const std::optional<std::uint16_t> owner = find_owner_(packet.frame)) {
            if (*owner == endpoint_ || !shared_.rings_.is_open(*owner)) return true;
            hand_over(packet, *owner);
            return false;
        }
        if (is_network_control(packet.frame)) {
            for (std::size_t other = 0; other < shared_.rings_.size(); ++other) {
                if (other != endpoint_ && shared_.rings_.is_open(other)) hand_over(packet, other);
            }
        }
        return true;
    }

    void hand_over(const RxPacket& packet, std::size_t endpoint) {
        ++(shared_.rings_.of(endpoint).push(packet) ? handed_ : dropped_);
    }

    SharedQueues& shared_;
    const FindOwner find_owner_;
    const std::uint16_t endpoint_;
    Queue& home_;
    HandoffRing& ring_;
    bool ring_first_ = false;
    bool receiving_at_home_ = false;
    Time next_survey_{};
    std::vector<Queue*> neglected_;
    std::array<RxPacket, kBurst> own_{};
    std::uint64_t handed_ = 0;
    std::uint64_t dropped_ = 0;
};

SharedQueues::SharedQueues(std::vector<std::unique_ptr<Port>> queues, std::uint16_t endpoints)
    : queues_(queues.size()), rings_(endpoints) {
    for (std::size_t i = 0; i < queues.size(); ++i) queues_[i].port = std::move(queues[i]);
}

SharedQueues::~SharedQueues() = default;

std::unique_ptr<Port> SharedQueues::port_for(std::uint16_t endpoint, FindOwner find_owner) {
    return std::make_unique<Branch>(*this, endpoint, std::move(find_owner));
}

}  // namespace spindrift::port
