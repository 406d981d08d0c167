#include "fabric/network.hpp"

#include <utility>

#include "base/histogram.hpp"
#include "fabric/csig_port.hpp"
#include "fabric/event_queue.hpp"
#include "fabric/frame_editor.hpp"
#include "fabric/frame_store.hpp"
#include "fabric/trace.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint32_t kNone = ~std::uint32_t{0};
constexpr std::uint64_t kNicQueuePackets = 64;
constexpr std::size_t kHotPortLines = 6;
constexpr int kWatchdogPolls = 4;       // in one watchdog period
constexpr int kSettlingRoundTrips = 4;  // for the last ACKs of a group's forming

std::uint32_t wrapped_ns(Picoseconds time) {
    return static_cast<std::uint32_t>(std::chrono::duration_cast<Duration>(time).count());
}

// A short address is the low bits of a host's.
std::uint32_t destination_of(const wire::IpView& view) {
    const std::uint32_t host = host_at(view.destination());
    return view.ufh == wire::Ufh::ufh16 ? host & wire::ufh_field::kDestination16.kMask : host;
}

// The links and switches between the hosts, in virtual time. Switches store and forward, and queue at their outputs.
class Network {
public:
    Network(const Scenario& scenario, const Dimensions& dimensions, Hosts& hosts, Result& result)
        : scenario_{scenario}, dimensions_{dimensions}, hosts_{hosts}, result_{result} {
        add_ports();
        if (fabric_.pfc) pauses_.resize(ports_.size() * kControlPriority);
        if (fabric_.pfc && fabric_.pfc_watchdog.count() > 0) events_.at(now(), {Event::Kind::watchdog});
        for (const LinkChange& change : changes_) {
            if (change.at.count() == 0) apply(change);
        }
    }

    std::string_view run(const ProgressHandler& report) {
        if (!hosts_.ready()) {
            const std::string_view reason = run_until([this] { return hosts_.ready(); }, report);
            if (!reason.empty()) return reason;
        }
        begin(scenario_.collective ? now() + kSettlingRoundTrips * dimensions_.base_rtt : now());
        return run_until([this] { return hosts_.done(); }, report);
    }

    void summarise() {
        Picoseconds busiest{0};
        for (const Port& port : ports_) {
            busiest = std::max(busiest, port.busy);
            if (!port.on_host) result_.switches.add(port.egress.counters());
        }
        const double length = in_microseconds(now() - time_zero_);
        result_.utilisation = length > 0 ? std::min(1.0, in_microseconds(busiest) / length) : 0;
        result_.p50_queue_delay = Duration{queue_delays_.percentile(0.5)};
        result_.p99_queue_delay = Duration{queue_delays_.percentile(0.99)};
        result_.max_queue_delay = Duration{queue_delays_.max()};
        if (scenario_.traced && length > 0) result_.trace.push_back(sample());
    }

    // What the ports' queues need.
    struct Packet {
        FrameStore::Frame* frame;
        std::uint32_t hash;
        std::uint32_t ingress;    // under PFC, the port whose frames it counts among
        std::uint32_t queued_at;  // at a switch, in nanoseconds, which wrap
        std::uint32_t waited;     // at the switches so far
        std::uint16_t size;       // as charged
        std::uint16_t payload;
        std::uint16_t destination;
        std::uint8_t priority;
        bool ecn_capable : 1;
        bool marked : 1;  // the frame is told on its delivery, so that no switch need fetch it
        bool tagged : 1;  // for CSIG
        bool counts_hops : 1;
    };
    static bool mark(Packet& packet) { return packet.marked = packet.ecn_capable; }

    bool trim(Packet& packet, bool last_hop) {
        std::ranges::copy(frames_.whole(*packet.frame), scratch_.begin());
        const std::optional<std::uint32_t> length = editor_.trim({scratch_.data(), packet.frame->length}, last_hop);
        if (!length) return false;
        frames_.release(std::exchange(packet.frame, frames_.keep({scratch_.data(), *length}, 0)));
        packet.size = static_cast<std::uint16_t>(fabric_.header_bytes.value_or(*length));
        packet.payload = 0;
        return true;
    }

    void drop(Packet& packet) {
        count_out(packet);
        frames_.release(packet.frame);
    }

private:
    // The sending end of one direction of a link.
    struct alignas(64) Port {
        bool on_host;
        bool to_host;
        std::uint8_t paused = 0;  // a bit for each class
        std::uint8_t flushing = 0;
        std::uint32_t far_end;         // a host or a switch
        std::uint32_t engine = kNone;  // that sends by it
        Picoseconds latency;           // with that of a switch at the far end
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
        enum class Kind : std::uint8_t {
            sent,
            arrived,
            delivered,
            wake,
            change,
            pause,
            resume,
            storm,
            watchdog,
            time_zero
        } kind;
        std::uint32_t index;  // a port, an engine or a change; for an arrival, the port by which it will leave
        Packet packet;        // for a pause or a resume, only its priority
    };

    Picoseconds now() const { return events_.now(); }
    const Link& link_of(std::uint32_t port) const { return topology_.links()[Topology::link_of(port)]; }
    Picoseconds latency_of(std::uint32_t port) const { return topology_.tier(link_of(port).tier).link_latency; }

    void begin(Picoseconds time_zero) {
        time_zero_ = last_delivery_ = time_zero;
        trace_.emplace(scenario_, result_);
        if (time_zero > now()) events_.at(time_zero, {Event::Kind::time_zero});
        hosts_.begin(time_zero);
        for (std::uint32_t index = 0; index < changes_.size(); ++index) {
            if (changes_[index].at.count() > 0)
                events_.at(time_zero + changes_[index].at, {Event::Kind::change, index});
        }
        for (const PauseStorm& storm : fabric_.storms) {
            for (std::uint32_t plane = 0; plane < fabric_.planes; ++plane) {
                const std::uint32_t port = Topology::opposite(topology_.host_port(storm.host, plane));
                events_.at(time_zero + storm.at, {Event::Kind::storm, port});
            }
        }
    }

    // The forming of a group is no part of the results.
    void clear_counters() {
        for (Port& port : ports_) {
            port.busy = {};
            port.bytes_sent = 0;
            port.egress.clear_counters();
        }
        queue_delays_ = {};
        bytes_delivered_ = result_.data_packets = result_.link_losses = result_.pauses = result_.watchdog_trips = 0;
        hosts_.clear_counters();
    }

    template <typename Predicate>
    std::string_view run_until(Predicate reached, const ProgressHandler& report) {
        constexpr std::uint64_t kEventsPerReport = 1 << 16;
        for (std::uint32_t engine = 0; engine < wake_at_.size(); ++engine) serve(engine);
        for (std::uint64_t events = 1;; ++events) {
            while (const std::optional<std::uint32_t> engine = engines_.take_stirred()) serve(*engine);
            if (reached()) return {};
            if (events_.empty()) return "nothing was left to happen";
            Event event = events_.pop([this](const Event& upcoming) { prefetch_for(upcoming); });
            // The limit is not for a group's forming, and no trace should go on past it.
            if (trace_ && now() - time_zero_ > scenario_.time_limit) return "the time limit was reached";
            if (hosts_.stalled(last_delivery_, now())) return "no data arrived anywhere any more";
            if (trace_ && now() - time_zero_ > trace_->due()) trace_->add(sample(), now() - time_zero_);
            handle(event);
            if (events % kEventsPerReport == 0 && report &&
                !report({now() - time_zero_, hosts_.flows().ended(), bytes_delivered_}))
                return "the run was interrupted";
        }
    }

    void handle(Event& event) {
        switch (event.kind) {
            case Event::Kind::sent: on_sent(event.index); break;
            case Event::Kind::arrived: on_arrived(event.index, event.packet); break;
            case Event::Kind::delivered: on_delivered(event.index, event.packet); break;
            case Event::Kind::wake:
                if (wake_at_[event.index] != now()) break;  // an earlier wake has replaced it
                wake_at_[event.index] = Picoseconds::max();
                hosts_.wake(event.index, now());
                serve(event.index);
                break;
            case Event::Kind::change: apply(changes_[event.index]); break;
            case Event::Kind::pause: set_paused(event.index, event.packet.priority, true); break;
            case Event::Kind::resume: set_paused(event.index, event.packet.priority, false); break;
            case Event::Kind::storm:
                for (std::uint8_t priority = 0; priority < kControlPriority; ++priority)
                    set_paused(event.index, priority, true);
                break;
            case Event::Kind::watchdog: run_watchdog(); break;
            case Event::Kind::time_zero: clear_counters(); break;
        }
    }

    Sample sample() const {
        Sample sample{.at = now() - time_zero_,
                      .bytes_delivered = bytes_delivered_,
                      .running = hosts_.flows().running(),
                      .drops = result_.link_losses,
                      .spine_bytes = std::vector<double>(fabric_.all_spines())};
        for (std::uint32_t index = 0; index < ports_.size(); ++index) {
            const Port& port = ports_[index];
            if (port.on_host) continue;
            for (std::uint8_t priority = 0; priority < kControlPriority; ++priority)
                sample.deepest_queue = std::max(sample.deepest_queue, port.egress.queued_bytes(priority));
            sample.marks += port.egress.counters().marks;
            sample.trims += port.egress.counters().trims;
            sample.drops += port.egress.counters().drops;
            if (link_of(index).tier == 1 && !Topology::leads_down(index))
                sample.spine_bytes[link_of(index).upper] += static_cast<double>(port.bytes_sent);
        }
        Trace::sample_windows(engines_.all(), sample);
        return sample;
    }

    EgressRules rules_for(const Port& port) const {
        if (port.on_host) {
            return {.queue_bytes = kNicQueuePackets * dimensions_.packet_bytes, .marking = false, .lossless = true};
        }
        EgressRules rules = dimensions_.rules_at(port.gbps);
        rules.last_hop = port.to_host;
        // Credits protect the last hop, so fabrics that use them do not mark there.
        rules.marking = !port.to_host || !hosts_.flows().has_only_credit_into(port.far_end);
        return rules;
    }

    void apply(const LinkChange& change) {
        for (std::uint32_t index = 0; index < ports_.size(); ++index) {
            if (!affects(change, link_of(index))) continue;
            Port& port = ports_[index];
            port.loss = change.loss.value_or(port.loss);
            port.gbps = change.gbps.value_or(port.gbps);
            port.egress.set_rules(rules_for(port));
        }
    }

    void add_ports() {
        const wire::CsigScale scale{config_.link_gbps, config_.base_rtt, config_.trimming};
        ports_.reserve(2 * topology_.links().size());
        for (std::uint32_t index = 0; index < 2 * topology_.links().size(); ++index) {
            const Link& link = link_of(index);
            const Tier& tier = topology_.tier(link.tier);
            const bool down = Topology::leads_down(index);
            const bool to_host = down && link.tier == 0;
            const Picoseconds far_latency =
                to_host ? Picoseconds{0} : topology_.tier(link.tier - (down ? 1 : 0)).switch_latency;
            Port& port = ports_.emplace_back(
                Port{.on_host = !down && link.tier == 0,
                     .to_host = to_host,
                     .far_end = to_host ? link.lower : topology_.switch_of(Topology::opposite(index)),
                     .latency = tier.link_latency + far_latency,
                     .gbps = tier.gbps,
                     .egress = {{}, random_.next()}});
            port.egress.set_rules(rules_for(port));
            if (port.on_host) port.engine = link.lower;
            if (config_.format.csig == wire::CsigForm::off) continue;
            const CsigSwitches kind = link.tier == (down ? 0 : 1) ? CsigSwitches::leaves : CsigSwitches::spines;
            const bool updates = fabric_.csig_switches == CsigSwitches::all || fabric_.csig_switches == kind;
            csig_ports_.emplace_back();
            if (updates && !port.on_host) csig_ports_.back().emplace(scale, 1 + topology_.switch_of(index));
        }
        for (std::uint32_t engine = fabric_.hosts; engine < wake_at_.size(); ++engine)
            ports_[port_of(engine, 0)].engine = engine;
    }

    std::uint32_t port_of(std::uint32_t engine, std::uint32_t plane) const {
        if (engine < fabric_.hosts) return topology_.host_port(engine, plane);
        return Topology::opposite(topology_.host_port(engines_.host_of(engine), plane));
    }

    void serve(std::uint32_t engine) {
        while (has_room(engine) && fetch(engine)) {
        }
        hosts_.reap(engine, now());

        // A deadline that has passed is served a moment later, so that time always moves on.
        const Picoseconds wanted = hosts_.next_wake(engine);
        const Picoseconds wake = wanted >= now() ? wanted : now() + std::chrono::nanoseconds{1};
        if (wake >= wake_at_[engine]) return;
        wake_at_[engine] = wake;
        events_.at(wake, {Event::Kind::wake, engine});
    }

    // An engine is asked for a frame only when a link can take it, so waiting for the link never counts as delay in the
    // network. Frames collect in the NIC only while their class is paused, or while another plane's link is idle.
    bool has_room(std::uint32_t engine) const {
        bool idle = false;
        for (std::uint32_t plane = 0; plane < fabric_.planes; ++plane) {
            const Egress<Network>& nic = ports_[port_of(engine, plane)].egress;
            idle |= !nic.sending();
            for (std::uint8_t priority = 0; !nic.is_empty() && priority < kControlPriority; ++priority) {
                if (nic.queued_bytes(priority) >= kNicQueuePackets * dimensions_.packet_bytes) return false;
            }
        }
        return idle;
    }

    bool fetch(std::uint32_t engine) {
        if (!engines_[engine].wants_transmit()) return false;
        engine::TxSlot slot{scratch_.data(), 0};
        wire::IpView ip{};
        if (engines_[engine].transmit({&slot, 1}, engine_time(now())) == 0 ||
            !editor_.parse({slot.data, slot.length}, ip)) {
            return false;
        }
        Packet packet{.hash = static_cast<std::uint32_t>(wire::flow_hash(ip, salt_)),
                      .ingress = kNone,
                      .queued_at = wrapped_ns(now()),
                      .size = static_cast<std::uint16_t>(fabric_.header_bytes ? slot.payload + *fabric_.header_bytes
                                                                              : slot.length),
                      .payload = slot.payload,
                      .destination = static_cast<std::uint16_t>(destination_of(ip)),
                      .priority = editor_.priority_of(ip),
                      .ecn_capable = ip.ecn() != wire::Ecn::not_capable,
                      .tagged = ip.csig_size != 0,
                      .counts_hops = ip.ufh == wire::Ufh::ufh32};
        packet.frame = frames_.keep({slot.data, slot.length}, packet.tagged || packet.counts_hops ? 0 : slot.payload);
        if (slot.payload > 0) ++result_.data_packets;
        // The plane follows from the entropy, as a rail does.
        const auto plane = static_cast<std::uint32_t>(fabric_.planes > 1 ? mix_bits(slot.entropy) % fabric_.planes : 0);
        enqueue(port_of(engine, plane), packet);
        return true;
    }

    bool start_sending(std::uint32_t index) {
        const Packet* packet = ports_[index].egress.start(ports_[index].paused);
        if (packet != nullptr) time_sending(index, *packet);
        return packet != nullptr;
    }

    void time_sending(std::uint32_t index, const Packet& packet) {
        const Picoseconds time = time_to_send(packet.size, ports_[index].gbps);
        ports_[index].busy += time;
        ports_[index].sending_since = now();
        ports_[index].bytes_sent += packet.size;
        events_.after(time, [index](Event& event) {
            event.kind = Event::Kind::sent;
            event.index = index;
        });
    }

    void enqueue(std::uint32_t index, const Packet& packet) {
        Port& port = ports_[index];
        if (port.paused == 0 && port.egress.start_if_idle(packet)) return time_sending(index, packet);
        port.egress.offer(packet, *this);
        start_sending(index);
    }

    void keep_sending(std::uint32_t index) {
        start_sending(index);
        const std::uint32_t engine = ports_[index].engine;
        if (engine != kNone && engines_[engine].wants_transmit()) serve(engine);
    }

    void on_sent(std::uint32_t index) {
        Port& port = ports_[index];
        Packet& packet = port.egress.finish(*this);
        // A packet's own time on the link is no part of its wait.
        const std::uint32_t waited = port.on_host ? 0 : wrapped_ns(port.sending_since) - packet.queued_at;
        if (!csig_ports_.empty() && csig_ports_[index]) update_csig(index, packet, Duration{waited});
        count_out(packet);
        if (port.loss > 0 && random_.chance(port.loss)) {
            ++result_.link_losses;
            frames_.release(packet.frame);
            return keep_sending(index);
        }
        events_.after(port.latency, [&](Event& event) {
            event.packet = packet;
            event.packet.waited += waited;
            if (port.to_host || packet.destination == kReducer) {
                event.kind = Event::Kind::delivered;
                event.index = port.to_host ? port.far_end : ports_[Topology::opposite(index)].engine;
                return;
            }
            event.kind = Event::Kind::arrived;
            event.index = topology_.route(port.far_end, packet.destination, packet.hash);
            event.packet.queued_at = wrapped_ns(now() + port.latency);
            if (fabric_.pfc && packet.priority != kControlPriority) event.packet.ingress = index;
        });
        keep_sending(index);
    }

    void update_csig(std::uint32_t index, const Packet& packet, Duration waited) {
        const Port& port = ports_[index];
        CsigPort& csig = *csig_ports_[index];
        csig.count(packet.size, std::chrono::duration_cast<Duration>(now()));
        if (packet.tagged)
            csig.update(frames_.whole(*packet.frame), waited, port.egress.queued_bytes(packet.priority), port.gbps);
    }

    void on_arrived(std::uint32_t index, Packet& packet) {
        count_in(packet);
        Port& port = ports_[index];
        const bool expired = packet.counts_hops && !FrameEditor::take_hop(frames_.whole(*packet.frame));
        if (expired || (port.flushing >> packet.priority & 1) != 0) return port.egress.discard(packet, *this);
        enqueue(index, packet);
    }

    void on_delivered(std::uint32_t engine, const Packet& packet) {
        if (packet.payload > 0) {
            last_delivery_ = now();
            queue_delays_.record(packet.waited);
        }
        bytes_delivered_ += packet.payload;
        const MutableBytes frame = frames_.whole(*packet.frame);
        if (packet.marked) FrameEditor::mark(frame);
        hosts_.deliver(engine, frame, now());
        frames_.release(packet.frame);
        serve(engine);
    }

    // In a large fabric, no port is still in the cache when its next event comes.
    void prefetch_for(const Event& event) const {
        if (event.kind == Event::Kind::delivered) return __builtin_prefetch(event.packet.frame);
        const auto* port = reinterpret_cast<const std::byte*>(&ports_[event.index]);
        for (std::size_t line = 0; line < kHotPortLines; ++line) __builtin_prefetch(port + line * alignof(Port));
    }

    Pause& pause_of(std::uint32_t port, std::uint8_t priority) { return pauses_[port * kControlPriority + priority]; }

    // A switch pauses a neighbour while it holds too many of its frames, and resumes it once half of them have left.
    void count_in(const Packet& packet) {
        const std::uint32_t ingress = packet.ingress;
        if (ingress == kNone) return;
        Pause& pause = pause_of(ingress, packet.priority);
        pause.buffered += packet.size;
        if (pause.asked || pause.buffered <= dimensions_.pause_bytes) return;
        pause.asked = true;
        ++result_.pauses;
        events_.at(now() + latency_of(ingress), {Event::Kind::pause, ingress, packet});
    }

    void count_out(Packet& packet) {
        if (packet.ingress == kNone) return;
        const std::uint32_t ingress = std::exchange(packet.ingress, kNone);
        Pause& pause = pause_of(ingress, packet.priority);
        pause.buffered -= packet.size;
        if (!pause.asked || pause.buffered > dimensions_.pause_bytes / 2) return;
        pause.asked = false;
        events_.at(now() + latency_of(ingress), {Event::Kind::resume, ingress, packet});
    }

    void set_paused(std::uint32_t index, std::uint8_t priority, bool paused) {
        Port& port = ports_[index];
        const unsigned bit = 1U << priority;
        port.paused = static_cast<std::uint8_t>(paused ? port.paused | bit : port.paused & ~bit);
        if ((port.flushing & bit) == 0) pause_of(index, priority).since = now();
        keep_sending(index);
    }

    // A switch queue that is paused for a whole period discards its traffic for the next, to free those behind it.
    void run_watchdog() {
        for (std::uint32_t index = 0; index < ports_.size(); ++index) {
            Port& port = ports_[index];
            if (port.on_host) continue;
            for (std::uint8_t priority = 0; (port.paused | port.flushing) >> priority != 0; ++priority) {
                const unsigned bit = 1U << priority;
                Pause& pause = pause_of(index, priority);
                const bool stuck = (port.paused & bit) != 0 && port.egress.holds(priority);
                if (now() - pause.since < fabric_.pfc_watchdog || !(stuck || (port.flushing & bit) != 0)) continue;
                pause.since = now();
                port.flushing ^= static_cast<std::uint8_t>(bit);
                if (stuck) ++result_.watchdog_trips;
                port.egress.flush(priority, *this);
            }
        }
        events_.at(now() + fabric_.pfc_watchdog / kWatchdogPolls, {Event::Kind::watchdog});
    }

    const Scenario& scenario_;
    const Fabric& fabric_ = scenario_.fabric;
    const Dimensions& dimensions_;
    const Topology topology_{fabric_};
    Hosts& hosts_;
    Engines& engines_ = hosts_.engines();
    const engine::Config& config_ = engines_[0].config();
    const FrameEditor editor_{config_, true};
    const std::vector<LinkChange> changes_ = changes_in_order(fabric_);
    Random random_{scenario_.seed};
    const std::uint64_t salt_ = random_.next();

    std::vector<std::byte> scratch_{engines_[0].max_frame()};
    FrameStore frames_{hosts_.flows().payloads(), scratch_.size(), config_.format};
    std::vector<Port> ports_;
    std::vector<Pause> pauses_;
    std::vector<std::optional<CsigPort>> csig_ports_;  // by port; empty if no host sends tags
    std::vector<Picoseconds> wake_at_{engines_.all().size(), Picoseconds::max()};  // each engine's earliest
    EventQueue<Event> events_;

    Picoseconds time_zero_{0};
    Picoseconds last_delivery_{0};  // of a whole packet of a traffic class
    Histogram queue_delays_;        // in nanoseconds
    std::uint64_t bytes_delivered_ = 0;
    Result& result_;
    std::optional<Trace> trace_;  // once time zero is known
};

}  // namespace

std::string_view run_network(const Scenario& scenario, const Dimensions& dimensions, Hosts& hosts,
                             const ProgressHandler& report, Result& result) {
    Network network{scenario, dimensions, hosts, result};
    const std::string_view reason = network.run(report);
    network.summarise();
    return reason;
}

}  // namespace spindrift::fabric
