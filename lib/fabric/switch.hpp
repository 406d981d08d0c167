#pragma once

#include <span>
#include <vector>

#include "fabric/csig_port.hpp"
#include "fabric/frame_editor.hpp"
#include "fabric/frame_pool.hpp"
#include "port/port.hpp"

namespace spindrift::fabric {

struct SwitchFeatures {
    bool ufh = false;
    bool csig = true;          // or tags pass unchanged
    std::uint32_t number = 1;  // what it calls itself in a tag
};

// The model's switch on real ports: it learns Ethernet and UFH addresses, floods what it cannot place, and sends each
// port's queues at a set rate. It has no clock and no thread, and allocates only when it is built.
class Switch {
public:
    struct Attachment {
        port::Port* port;
        std::uint32_t max_frame;
        bool strips_csig = false;  // the neighbour does not know the tag
        double speed = 1;          // as a multiple of the switch's rate
    };

    Switch(std::span<const Attachment> attachments, double gbps, const EgressRules& rules, const engine::Config& hosts,
           std::uint64_t seed, const SwitchFeatures& features = {});

    bool turn(Time now);  // whether it moved a frame
    const EgressCounters& counters(std::size_t port) const { return outputs_[port].egress.counters(); }

    // What the ports' queues need.
    struct Packet {
        std::byte* data;
        std::uint32_t length;
        std::uint32_t size;  // as it counts in a queue
        std::uint8_t priority;
        bool tagged;
        Duration arrived;  // since the switch started
    };
    static bool mark(Packet& packet) { return FrameEditor::mark({packet.data, packet.length}); }
    bool trim(Packet& packet, bool last_hop) const;
    void drop(Packet& packet) { frames_.release(packet.data); }

private:
    struct Output : Attachment {
        Egress<Switch> egress;
        CsigPort csig;
        double started_ns = 0;
        double done_ns = 0;  // when the frame being sent, or else the last one, has left
    };
    struct ForwardingEntry {
        std::uint64_t name = 0;  // a hash of its address
        const Output* output = nullptr;
    };

    const Output* learn_and_find(std::uint64_t source, std::uint64_t destination, const Output& input);
    void forward(Bytes frame, const Output& input, Time now);
    void enqueue(Bytes frame, Packet packet, bool counts_hops, Output& output);
    void signal_congestion(Packet& packet, Output& output) const;
    bool send(Output& output, Time now);

    FrameEditor editor_;
    double gbps_;
    bool updates_csig_;
    FramePool frames_;
    std::vector<Output> outputs_;
    std::vector<ForwardingEntry> forwarding_table_;
    std::optional<Time> started_;
};

}  // namespace spindrift::fabric
