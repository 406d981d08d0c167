#pragma once

#include <vector>

#include "base/histogram.hpp"
#include "fabric/csig_port.hpp"
#include "fabric/dimensions.hpp"
#include "fabric/event_queue.hpp"
#include "fabric/frame_editor.hpp"
#include "fabric/frame_pool.hpp"
#include "fabric/hosts.hpp"

namespace spindrift::fabric {

// The links and switches between the hosts, in virtual time. Switches store and forward, and queue at their outputs.
class Network {
public:
    Network(const Scenario& scenario, const Dimensions& dimensions, Hosts& hosts);

    // Runs until the application on the hosts has ended, or else gives the reason why it has not.
    template <typename Application>
    std::string_view run(const Application& hosts, Trace& trace, const std::function<bool()>& go_on) {
        constexpr std::uint64_t kEventsPerReport = 1 << 16;
        for (std::uint64_t events = 1; !hosts.ended(); ++events) {
            if (events_.empty()) return "nothing was left to happen";
            step();
            if (now() >= trace.due()) trace.add(sample());
            if (now() > scenario_.time_limit) return "the time limit was reached";
            if (hosts.stalled(now(), last_delivery_)) return Application::kStalled;
            if (events % kEventsPerReport == 0 && !go_on()) return "the run was interrupted";
        }
        return {};
    }

    Picoseconds now() const { return events_.now(); }
    std::uint64_t bytes_delivered() const { return bytes_delivered_; }
    Result report() const;  // what the links and switches saw

    // What the ports' queues need.
    struct Packet {
        std::byte* data;
        std::uint64_t hash;
        std::uint32_t ingress;    // under PFC, the port whose frames it counts among
        std::uint32_t queued_at;  // in nanoseconds, which wrap
        std::uint32_t waited;     // at the switches so far
        std::uint16_t length;     // of the real frame
        std::uint16_t size;       // as charged
        std::uint16_t payload;
        std::uint16_t destination;
        std::uint8_t priority;
        bool small;   // which pool holds it
        bool tagged;  // for CSIG
        bool counts_hops;
    };
    static bool mark(Packet& packet) { return FrameEditor::mark({packet.data, packet.length}); }
    bool trim(Packet& packet, bool last_hop);
    void drop(Packet& packet);

private:
    enum class Tier : std::uint8_t { host, leaf_down, leaf_up, spine_down };

    // The sending end of one direction of a link.
    struct alignas(64) Port {
        Tier tier;
        std::uint8_t paused = 0;  // a bit for each class
        std::uint8_t flushing = 0;
        std::uint32_t far_end;  // a host, leaf or spine
        double gbps;
        double loss = 0;
        Picoseconds busy{0};
        Picoseconds sending_since{0};
        std::uint64_t bytes_sent = 0;
        Egress<Network> egress;
    };

    // PFC for one port and class.
    struct Pause {
        std::uint64_t buffered = 0;  // what the far end holds of this port's frames
        bool asked = false;          // by the far end
        Picoseconds since{0};        // paused, or flushing
    };

    struct Event {
        enum class Kind : std::uint8_t { sent, arrived, delivered, wake, change, pause, resume, storm, watchdog } kind;
        std::uint32_t index;  // a port, a host or a change; for an arrival, the port by which it will leave
        Packet packet;        // for a pause or a resume, only its priority
    };

    static std::uint32_t host_port(std::uint32_t host) { return host; }
    std::uint32_t leaf_down_port(std::uint32_t host) const { return fabric_.hosts + host; }
    std::uint32_t leaf_up_port(std::uint32_t leaf, std::uint32_t spine) const {
        return 2 * (fabric_.hosts + leaf * fabric_.spines + spine);
    }
    std::uint32_t spine_down_port(std::uint32_t spine, std::uint32_t leaf) const {
        return leaf_up_port(leaf, spine) + 1;
    }

    void step();
    Sample sample() const;
    EgressRules rules_for(Tier tier, double gbps) const;
    void apply(const LinkChange& change);
    void add_ports();

    void serve(std::uint32_t host);
    bool fetch(std::uint32_t host);
    bool start_sending(std::uint32_t index);
    void time_sending(std::uint32_t index, const Packet& packet);
    void enqueue(std::uint32_t index, Packet packet);
    void keep_sending(std::uint32_t index);
    void on_sent(std::uint32_t index);
    void leave_switch(std::uint32_t index, Packet& packet);
    void on_arrived(std::uint32_t index, Packet packet);
    void on_delivered(std::uint32_t host, const Packet& packet);
    void prefetch_for(const Event& event) const;
    std::uint32_t route(const Port& from, const Packet& packet) const;
    void release(const Packet& packet) { (packet.small ? small_frames_ : frames_).release(packet.data); }

    Pause& pause_of(std::uint32_t port, std::uint8_t priority) { return pauses_[port * kControlPriority + priority]; }
    void count_in(const Packet& packet);
    void count_out(Packet& packet);
    void set_paused(std::uint32_t index, std::uint8_t priority, bool paused);
    void run_watchdog();

    static constexpr std::size_t kSmallFrame = 192;

    const Scenario& scenario_;
    const Fabric& fabric_ = scenario_.fabric;
    const Dimensions& dimensions_;
    Hosts& hosts_;
    const FrameEditor editor_{hosts_.engine_of(0).config(), true};
    const std::vector<LinkChange> changes_ = changes_in_order(fabric_);
    Random random_{scenario_.seed};
    const std::uint64_t salt_ = random_.next();

    FramePool frames_{hosts_.engine_of(0).max_frame()};
    FramePool small_frames_{kSmallFrame};
    std::vector<Port> ports_;
    std::vector<Pause> pauses_;
    std::vector<std::optional<CsigPort>> csig_ports_;  // by port; empty if no host sends tags
    std::vector<Picoseconds> wake_at_;                 // each host's earliest pending wake
    EventQueue<Event> events_;

    Picoseconds last_delivery_{0};  // of a whole packet of a traffic class
    Histogram queue_delays_;        // in nanoseconds
    std::uint64_t bytes_delivered_ = 0;
    Result counts_;
};

}  // namespace spindrift::fabric
