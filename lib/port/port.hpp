#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/address.hpp"
#include "base/counters.hpp"
#include "base/link_faults.hpp"
#include "base/prefetch.hpp"
#include "wire/format.hpp"
#include "wire/frame.hpp"

namespace spindrift::port {

using wire::Destination;
using wire::RxPacket;
using wire::TxRun;
using wire::TxSlot;

inline constexpr std::size_t kBurst = 32;
inline constexpr std::size_t kLongestBurst = 64;       // of a port that segments, for what the kernel joins at most
inline constexpr std::uint32_t kLinkHeaderBytes = 18;  // Ethernet with a VLAN tag: a frame is the MTU plus this

// What happens to frames below the engine. The names are keys in JSON output, so they stay.
#define SPINDRIFT_PORT_COUNTERS(X)                                                           \
    X(tx_deferred, "Bursts of which the port took only a part; the rest was kept")           \
    X(drop_oversize, "Dropped: larger than the port carries")                                \
    X(drop_port, "Dropped by the port: a full queue, a bad checksum or a link that is down") \
    X(drop_no_neighbour, "Dropped: the next hop did not answer ARP or neighbour discovery")  \
    X(strays_handed, "Frames handed to the endpoint that owns them")                         \
    X(drop_stray, "Dropped: the owning endpoint's handoff ring was full")                    \
    X(rail_changes, "Times that a rail's link went down or came back")                       \
    X(port_resets, "Times that a NIC was reset and started again")                           \
    X(link_lost, "Frames dropped by the setting `loss`")                                     \
    X(link_duplicated, "Frames repeated by the setting `duplicate`")                         \
    X(link_reordered, "Frames delayed by the setting `reorder`")                             \
    X(link_corrupted, "Frames damaged by the setting `corrupt`")                             \
    X(link_marked, "Frames marked by the setting `mark`")

struct PortCounters {
#define SPINDRIFT_FIELD(name, meaning) std::uint64_t name = 0;
    SPINDRIFT_PORT_COUNTERS(SPINDRIFT_FIELD)
#undef SPINDRIFT_FIELD
};

inline constexpr std::array<CounterOf<PortCounters>, sizeof(PortCounters) / sizeof(std::uint64_t)> kPortCounters{{
#define SPINDRIFT_INFO(name, meaning) {#name, meaning, &PortCounters::name},
    SPINDRIFT_PORT_COUNTERS(SPINDRIFT_INFO)
#undef SPINDRIFT_INFO
}};

// One queue pair, for one caller at a time. A turn is receive, then lend and transmit as often as needed, then release.
// From the wire up come a driver, rails, faults, capture, the router and neighbours. Each is a port that wraps another,
// so what is not asked for costs nothing.
class alignas(kCacheLine) Port {
public:
    Port() = default;
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    virtual ~Port() = default;

    // At most kLongestBurst frames, valid until release(), each with the `now` of the last call that emptied the queue.
    // Also retries what transmit() had to keep.
    virtual std::span<const RxPacket> receive(Time now) = 0;
    // Due after each receive() that gave frames.
    virtual void release() = 0;

    // At most kLongestBurst buffers that each hold a full frame, with `length` to be set; none while the port is backed
    // up.
    virtual std::span<TxSlot> lend() = 0;
    // Due after each lend() that gave buffers. The runs keep to the order of the slots. A slot that is in no run, or
    // whose length is zero, is not sent. What the device refuses is kept, never dropped.
    virtual void transmit(std::span<const TxRun> runs, Time now) = 0;
    void transmit_run(const TxRun& run, Time now) { transmit({&run, 1}, now); }

    // The rest is off the packet path.
    virtual bool drained() const = 0;  // whether no frame is being kept
    virtual bool link_up() { return true; }
    virtual int descriptor() const { return -1; }  // if there is one, it turns readable when a frame arrives
    // Due before each wait on the descriptor. Gives when the wait must end, which is past if a frame has arrived.
    virtual Time prepare_to_sleep() { return kNever; }
    virtual void add_counters(PortCounters& /*totals*/) const {}
    virtual void set_faults(const Faults& /*faults*/) {}
};

// For ARP and neighbour discovery, which have no one peer.
inline constexpr Destination kWholeLink{};

// Calls visit(slot, destination) for each frame that is to be sent.
template <typename Visit>
void for_each_frame(std::span<const TxRun> runs, Visit visit) {
    for (const TxRun& run : runs) {
        for (TxSlot& slot : run.frames) {
            if (slot.length != 0) visit(slot, run.to);
        }
    }
}

// A port on top of another. It passes on whatever it does not override.
class PortLayer : public Port {
public:
    explicit PortLayer(std::unique_ptr<Port> lower) : lower_{std::move(lower)} {}

    std::span<const RxPacket> receive(Time now) override { return lower_->receive(now); }
    void release() override { lower_->release(); }
    std::span<TxSlot> lend() override { return lower_->lend(); }
    void transmit(std::span<const TxRun> runs, Time now) override { lower_->transmit(runs, now); }
    bool drained() const override { return lower_->drained(); }
    bool link_up() override { return lower_->link_up(); }
    int descriptor() const override { return lower_->descriptor(); }
    Time prepare_to_sleep() override { return lower_->prepare_to_sleep(); }
    void add_counters(PortCounters& totals) const override { lower_->add_counters(totals); }
    void set_faults(const Faults& faults) override { lower_->set_faults(faults); }

protected:
    Port& lower() const { return *lower_; }

private:
    std::unique_ptr<Port> lower_;
};

// Tracks the earliest that a queue's frames can have arrived.
class ArrivalBound {
public:
    // For the frames of a poll made at `now`.
    Time after_poll(Time now, bool emptied) {
        const Time bound = std::min(empty_at_, now);
        empty_at_ = emptied ? now : bound;
        return bound;
    }

private:
    Time empty_at_ = kNever;
};

struct PortInfo {
    std::string description;  // the device, and what was chosen for it
    MacAddress mac{};
    std::optional<MacAddress> peer_mac;     // set if the link has one other end; otherwise neighbours are looked up
    std::optional<IpPrefix> address;        // the port's own choice, which stands in for the setting
    std::optional<std::uint16_t> vlan;      // likewise
    std::optional<std::uint16_t> udp_port;  // likewise
    wire::SourcePorts source_ports;
    std::uint32_t mtu = 1500;  // the largest IP packet
    double link_gbps = 10;     // these two are defaults for the settings of the same name
    Duration base_rtt = std::chrono::microseconds{100};
    bool guesses_gbps = true;  // so that the true one is to be learnt for each peer
    bool guesses_rtt = true;
    std::uint16_t slot = 0;  // among the processes at its address: see wire/endpoints.hpp
    // Ends with the same name here, and in one network namespace, may use shared memory instead. Empty if they may not.
    std::string shared_memory_network;
    bool chose_address = false;  // the user did not set it, and another process may get it later
    bool in_process = false;     // all its frames come from its link's other end, at once
    int numa_node = -1;
    bool segments = false;        // like packets in a row, with one entropy, cost it much less than single ones
    bool kernel_frames = false;   // the kernel writes the headers, so there are no others than IP's and UDP's
    bool kernel_answers = false;  // the kernel has the address too, and answers ARP and pings for it
    bool relayed = false;         // the other end is a shared port's owner, which does that, and passes on "too big"
};

// One end of a link. It has a queue for each worker if the device can, and always at least one.
struct LinkEnd {
    PortInfo info;
    std::vector<std::unique_ptr<Port>> queues;  // the device closes with the last of them
};

// Two ends if both are in this process, otherwise one. drivers/link.hpp opens it.
using Link = std::vector<LinkEnd>;

}  // namespace spindrift::port
