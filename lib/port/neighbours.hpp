#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "port/frames.hpp"
#include "wire/discovery.hpp"

namespace spindrift::port {

struct NeighbourConfig {
    IpPrefix address;
    std::optional<IpAddress> gateway;  // without one, every peer is looked for on the link
    MacAddress mac{};
    std::optional<std::uint16_t> vlan;
    wire::Format format;
    std::uint32_t mtu = 1500;
    bool answers = true;  // false where the kernel speaks for the address
    std::function<void(const wire::TooBig&)> on_too_big;

    wire::LinkAddress link_address() const { return {address.address, mac, vlan}; }
};

// One host's dealings with its link: it finds the MAC address of each next hop, and answers for its own address.
// It has no I/O and no timer. Outgoing frames drive every question, so an idle peer costs nothing.
class Neighbours {
public:
    static constexpr std::size_t kMostParked = 1024;
    static constexpr std::size_t kMostParkedForOne = kMostParked / 2;  // so that a dead peer leaves room for others
    static constexpr std::size_t kMostMessages = 128;
    static constexpr Duration kLongestParked = std::chrono::seconds{1};
    static constexpr Duration kFirstRetry = std::chrono::milliseconds{10};
    static constexpr Duration kLongestRetry = std::chrono::milliseconds{320};
    static constexpr Duration kTrusted = std::chrono::seconds{2};  // then a neighbour in use is asked again

    explicit Neighbours(NeighbourConfig config);  // throws InputError

    // Takes a frame for which wire::is_for_neighbours() holds.
    void receive(Bytes frame, Time now);

    // Fills in the blank destination MAC address of an outgoing frame. If the next hop is still unknown, keeps a copy
    // to send later and empties the slot.
    void address(TxSlot& slot, const Destination& to, Time now);

    // Questions, answers, and parked frames whose next hop has been found.
    bool wants_transmit() const { return !ready_.empty(); }
    void transmit(std::size_t most, const std::function<void(const OutgoingFrame&)>& send);

    std::uint64_t dropped() const { return dropped_; }  // frames whose next hop was not found in time

private:
    struct Neighbour {
        IpAddress address;
        Time ask_at = Time::min();
        MacAddress mac{};
        bool found = false;
        std::uint8_t unanswered = 0;
    };

    struct Held {
        std::byte* data;
        OutgoingFrame frame;
        IpAddress next_hop;
        Time since;
    };

    std::span<Neighbour> set_of(const IpAddress& address);
    Neighbour* find(const IpAddress& address);
    Neighbour& find_or_add(const IpAddress& address);
    void ask(Neighbour& neighbour, Time now);
    void hear(const wire::Discovery& message, Time now);
    void park(const OutgoingFrame& frame, const IpAddress& next_hop, Time now);
    void drop_stale(Time now);
    void unpark(const Neighbour& neighbour, Time now);
    template <typename Write>
    void say(Write write, const Destination& to = kWholeLink);

    NeighbourConfig config_;
    std::vector<Neighbour> table_;  // a set-associative cache, so that nothing from the network can fill it
    IpAddress last_destination_;
    IpAddress last_next_hop_;
    Neighbour* last_;  // may since have been given to another address

    std::size_t frame_bytes_;
    std::unique_ptr<std::byte[]> storage_;
    std::vector<std::byte*> free_;
    std::vector<Held> parked_;  // oldest first
    std::vector<Held> ready_;
    std::uint64_t dropped_ = 0;
};

}  // namespace spindrift::port
