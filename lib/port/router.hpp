#pragma once

#include <functional>

#include "port/frames.hpp"
#include "port/handoff_ring.hpp"

namespace spindrift::port {

// What the routers of one process at one address have in common: the device's queues, and a handoff ring for each
// endpoint.
struct RouterGroup {
    struct alignas(kCacheLine) Queue {
        SpinLock lock;  // taken only if there are several endpoints
        std::atomic<Time> polled_at{};
        std::unique_ptr<Port> port;
    };
    struct Member {
        std::unique_ptr<HandoffRing> ring;  // a lone endpoint gets it when it first sends to itself
        // A frame for a closed endpoint stays with whoever holds it, whose engine tells the sender so.
        std::atomic<bool> open{false};
    };

    RouterGroup(const IpAddress& own, std::uint16_t first_endpoint, std::vector<std::unique_ptr<Port>> ports,
                std::uint16_t count);

    IpAddress address;
    std::uint16_t slot;
    std::vector<Queue> queues;
    std::vector<Member> endpoints;
    std::function<void()> on_handed = [] {};  // the frame's owner may be asleep
};

// An endpoint's way to its peers. Outwards it picks this process or the network for each run. Inwards it picks the
// endpoint for each frame, wherever the device put it. It polls one queue, and any that nobody has polled lately.
class Router final : public Port {
public:
    // Each endpoint has its own, since under TSS it takes that endpoint's keys to read a frame.
    using FindOwner = std::function<std::optional<std::uint16_t>(Bytes frame)>;

    Router(RouterGroup& group, std::size_t endpoint, FindOwner find_owner);  // counted from the group's first

    std::span<const RxPacket> receive(Time now) override;
    void release() override;
    std::span<TxSlot> lend() override;
    void transmit(std::span<const TxRun> runs, Time now) override;
    bool drained() const override;
    int descriptor() const override { return network_.descriptor(); }
    Time prepare_to_sleep() override;
    void add_counters(PortCounters& totals) const override;
    void set_faults(const Faults& faults) override;

private:
    std::span<const RxPacket> receive_from_both(Time now);
    std::span<const RxPacket> receive_at_home(Time now);
    void empty_neglected_queues(Time now);
    bool keeps(const RxPacket& packet);
    void hand_over(const RxPacket& packet, std::size_t endpoint);
    void send_in_process(const TxRun& run, Time now);

    const IpAddress address_;
    RouterGroup& group_;
    RouterGroup::Queue& home_;
    Port& network_;  // the home queue's
    std::unique_ptr<HandoffRing>& ring_;
    const std::uint16_t endpoint_;
    const bool shared_;        // there are other endpoints at this address
    bool from_ring_ = false;   // the last burst
    bool holds_home_ = false;  // its lock, for as long as the engine reads frames from it
    const FindOwner find_owner_;
    Time next_survey_{};
    std::vector<RouterGroup::Queue*> neglected_;
    BurstFilter filter_;
    std::uint64_t handed_ = 0;
    std::uint64_t dropped_ = 0;
};

}  // namespace spindrift::port
