#include <utility>

#include "base/histogram.hpp"
#include "fabric/csig_port.hpp"
#include "fabric/event_queue.hpp"
#include "fabric/frame_editor.hpp"
#include "fabric/frame_pool.hpp"
#include "fabric/hosts.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint32_t kNoPort = ~std::uint32_t{0};
constexpr std::uint64_t kNicQueuePackets = 64;
constexpr std::size_t kHotPortLines = 4;
constexpr std::size_t kPrefetchedFrameBytes = 1024;  // the hardware follows on from there
constexpr int kWatchdogPolls = 4;                    // in one watchdog period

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
        wake_at_.resize(hosts.engines().size(), Picoseconds::max());
        for (std::uint32_t index = 0; index < changes_.size(); ++index) {
            events_.at(changes_[index].at, {Event::Kind::change, index});
        }
        if (fabric_.pfc) {
            pauses_.resize(ports_.size() * kControlPriority);
            for (const PauseStorm& storm : fabric_.storms) events_.at(storm.at, {Event::Kind::storm, storm.host});
            if (fabric_.pfc_watchdog.count() > 0) events_.at(now(), {Event::Kind::watchdog});
        }
        for (std::uint32_t host = 0; host < hosts.engines().size(); ++host) serve(host);
    }

    std::string_view run(bool traced, const std::function<bool(const Progress&)>& report) {
        constexpr std::uint64_t kEventsPerReport = 1 << 16;
        const Tally& tally = hosts_.tally();
        for (std::uint64_t events = 1; tally.ended != tally.all; ++events) {
            if (events_.empty()) return "nothing was left to happen";
            step();
            if (traced && now() >= sample_due_) trace();
            if (now() > scenario_.time_limit) return "the time limit was reached";
            if (tally.started > tally.ended && now() - std::max(last_delivery_, tally.last_start) > tally.patience)
                return tally.stall;
            if (events % kEventsPerReport == 0 && report && !report({now(), tally.ended, bytes_delivered_}))
                return "the run was interrupted";
        }
        return {};
    }

    void summarise() {
        result_.base_rtt = dimensions_.base_rtt;
        Picoseconds busiest{0};
        for (const Port& port : ports_) {
            busiest = std::max(busiest, port.busy);
            if (port.tier != Tier::host) result_.switches.add(port.egress.counters());
        }
        result_.utilisation = now().count() > 0 ? std::min(1.0, in_microseconds(busiest) / in_microseconds(now())) : 0;
        result_.p50_queue_delay = Duration{queue_delays_.percentile(0.5)};
        result_.p99_queue_delay = Duration{queue_delays_.percentile(0.99)};
        result_.max_queue_delay = Duration{queue_delays_.max()};
        for (const engine::Engine& engine : hosts_.engines()) {
            for (const CounterInfo& counter : kCounters)
                result_.hosts.*counter.field += engine.counters().*counter.field;
            if (const cc::ProgramPtr program = engine.last_faulted_program()) result_.fault = program->name;
        }
    }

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

    bool trim(Packet& packet, bool last_hop) {
        const std::optional<std::uint32_t> length = editor_.trim({packet.data, packet.length}, last_hop);
        if (!length) return false;
        packet.length = static_cast<std::uint16_t>(*length);
        packet.size = static_cast<std::uint16_t>(fabric_.header_bytes.value_or(*length));
        packet.payload = 0;
        return true;
    }

    void drop(Packet& packet) {
        count_out(packet);
        release(packet);
    }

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

    Picoseconds now() const { return events_.now(); }
    static std::uint32_t host_port(std::uint32_t host) { return host; }
    std::uint32_t leaf_down_port(std::uint32_t host) const { return fabric_.hosts + host; }
    std::uint32_t leaf_up_port(std::uint32_t leaf, std::uint32_t spine) const {
        return 2 * (fabric_.hosts + leaf * fabric_.spines + spine);
    }
    std::uint32_t spine_down_port(std::uint32_t spine, std::uint32_t leaf) const {
        return leaf_up_port(leaf, spine) + 1;
    }

    void step() {
        const Event event = events_.pop([this](const Event& upcoming) { prefetch_for(upcoming); });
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
                for (std::uint8_t priority = 0; priority < kControlPriority; ++priority) {
                    set_paused(leaf_down_port(event.index), priority, true);
                }
                break;
            case Event::Kind::watchdog: run_watchdog(); break;
        }
        while (const std::optional<std::uint32_t> host = hosts_.take_stirred()) serve(*host);
    }

    // Samples at even steps through a run whose length is not known: when the trace is full, it keeps every other one.
    void trace() {
        std::vector<Sample>& samples = result_.trace;
        samples.push_back(sample());
        if (samples.size() > kMostSamples) {
            for (std::size_t i = 1; 2 * i < samples.size(); ++i) samples[i] = std::move(samples[2 * i]);
            samples.resize(kMostSamples / 2 + 1);
            sample_step_ *= 2;
        }
        sample_due_ = now() + sample_step_;
    }

    Sample sample() const {
        Sample sample{
            .at = now(), .bytes_delivered = bytes_delivered_, .spine_bytes = std::vector<double>(fabric_.spines)};
        for (const Port& port : ports_) {
            for (std::uint8_t priority = 0; port.tier != Tier::host && priority < kControlPriority; ++priority) {
                sample.deepest_queue = std::max(sample.deepest_queue, port.egress.queued_bytes(priority));
            }
            if (port.tier == Tier::leaf_up) sample.spine_bytes[port.far_end] += static_cast<double>(port.bytes_sent);
        }
        constexpr std::size_t kFlowsOfEachHost = 8;
        std::vector<engine::FlowReport> flows(kFlowsOfEachHost);
        std::vector<std::uint64_t> windows;
        for (const engine::Engine& engine : hosts_.engines()) {
            std::size_t cursor = 0;
            for (const engine::FlowReport& flow : std::span{flows}.first(engine.flows(flows, cursor))) {
                if (flow.in_flight > 0) windows.push_back(flow.window);
            }
        }
        if (windows.empty()) return sample;
        std::ranges::sort(windows);
        sample.least_window = windows.front();
        sample.median_window = windows[windows.size() / 2];
        sample.largest_window = windows.back();
        return sample;
    }

    EgressRules rules_for(Tier tier, double gbps) const {
        if (tier == Tier::host) {
            return {.queue_bytes = kNicQueuePackets * dimensions_.packet_bytes, .marking = false, .lossless = true};
        }
        EgressRules rules = dimensions_.rules_at(gbps / fabric_.link_gbps);
        rules.last_hop = tier == Tier::leaf_down;
        // Credits protect the last hop, so fabrics that use them do not mark there.
        rules.marking = !rules.last_hop || hosts_.engine_of(0).config().controller->receiver == nullptr;
        return rules;
    }

    void apply(const LinkChange& change) {
        const auto apply_to = [&](std::uint32_t one_way, std::uint32_t other_way) {
            for (const std::uint32_t index : {one_way, other_way}) {
                Port& port = ports_[index];
                port.loss = change.loss.value_or(port.loss);
                port.gbps = change.gbps.value_or(port.gbps);
                port.egress.set_rules(rules_for(port.tier, port.gbps));
            }
        };
        for (std::uint32_t host = 0; host < fabric_.hosts; ++host) {
            if (affects_host_link(change, host)) apply_to(host_port(host), leaf_down_port(host));
        }
        for (std::uint32_t leaf = 0; leaf < fabric_.leaves(); ++leaf) {
            for (std::uint32_t spine = 0; spine < fabric_.spines; ++spine) {
                if (affects_spine_link(change, leaf, spine))
                    apply_to(leaf_up_port(leaf, spine), spine_down_port(spine, leaf));
            }
        }
    }

    // Switches are numbered from 1: the leaves, and then the spines.
    void add_ports() {
        const engine::Config& config = hosts_.engine_of(0).config();
        const wire::CsigScale scale{config.link_gbps, config.base_rtt, config.trimming};
        const auto add_port = [&](Tier tier, std::uint32_t switch_number, std::uint32_t far_end) {
            const double gbps = fabric_.link_gbps;
            ports_.push_back(
                {.tier = tier, .far_end = far_end, .gbps = gbps, .egress = {rules_for(tier, gbps), random_.next()}});
            if (config.format.csig == wire::CsigForm::off) return;
            const CsigSwitches kind = tier == Tier::spine_down ? CsigSwitches::spines : CsigSwitches::leaves;
            const bool updates = fabric_.csig_switches == CsigSwitches::all || fabric_.csig_switches == kind;
            csig_ports_.push_back(updates ? std::optional{CsigPort{scale, switch_number}} : std::nullopt);
        };
        ports_.reserve(leaf_up_port(fabric_.leaves(), 0));
        for (std::uint32_t host = 0; host < fabric_.hosts; ++host) add_port(Tier::host, 0, fabric_.leaf_of(host));
        for (std::uint32_t host = 0; host < fabric_.hosts; ++host)
            add_port(Tier::leaf_down, 1 + fabric_.leaf_of(host), host);
        for (std::uint32_t leaf = 0; leaf < fabric_.leaves(); ++leaf) {
            for (std::uint32_t spine = 0; spine < fabric_.spines; ++spine) {
                add_port(Tier::leaf_up, 1 + leaf, spine);
                add_port(Tier::spine_down, 1 + fabric_.leaves() + spine, leaf);
            }
        }
    }

    // A host's engine is asked for a frame only when the link can take it, so waiting for the link never counts as
    // delay in the network. Only while a class is paused do frames collect in the NIC.
    void serve(std::uint32_t host) {
        const Egress<Network>& nic = ports_[host_port(host)].egress;
        while (!nic.sending() && !start_sending(host_port(host)) && fetch(host)) {
        }
        hosts_.reap(host, now());

        // A deadline that has passed is served a moment later, so that time always moves on.
        const Picoseconds wanted = hosts_.next_wake(host);
        const Picoseconds wake = wanted >= now() ? wanted : now() + std::chrono::nanoseconds{1};
        if (wake >= wake_at_[host]) return;
        wake_at_[host] = wake;
        events_.at(wake, {Event::Kind::wake, host});
    }

    bool fetch(std::uint32_t host) {
        Port& port = ports_[host_port(host)];
        for (std::uint8_t priority = 0; port.paused >> priority != 0; ++priority) {
            if (port.egress.queued_bytes(priority) >= kNicQueuePackets * dimensions_.packet_bytes) return false;
        }
        engine::Engine& engine = hosts_.engine_of(host);
        if (!engine.wants_transmit()) return false;
        engine::TxSlot slot{frames_.acquire(), 0};
        wire::IpView ip{};
        if (engine.transmit({&slot, 1}, engine_time(now())) == 0 || !editor_.parse({slot.data, slot.length}, ip)) {
            frames_.release(slot.data);
            return false;
        }
        Packet packet{.data = slot.data,
                      .hash = wire::flow_hash(ip, salt_),
                      .ingress = kNoPort,
                      .length = static_cast<std::uint16_t>(slot.length),
                      .size = static_cast<std::uint16_t>(fabric_.header_bytes ? slot.payload + *fabric_.header_bytes
                                                                              : slot.length),
                      .payload = static_cast<std::uint16_t>(slot.payload),
                      .destination = static_cast<std::uint16_t>(destination_of(ip)),
                      .priority = editor_.priority_of(ip),
                      .small = slot.length <= kSmallFrame,
                      .tagged = ip.csig_size != 0,
                      .counts_hops = ip.ufh == wire::Ufh::ufh32};
        if (packet.small) {  // leaves the large buffer, which is in cache, to the next data packet
            packet.data = static_cast<std::byte*>(std::memcpy(small_frames_.acquire(), slot.data, slot.length));
            frames_.release(slot.data);
        }
        if (slot.payload > 0) ++result_.data_packets;
        enqueue(host_port(host), packet);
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
        events_.after(time, {Event::Kind::sent, index});
    }

    void enqueue(std::uint32_t index, Packet packet) {
        Port& port = ports_[index];
        packet.queued_at = wrapped_ns(now());
        if (port.paused == 0 && port.egress.start_if_idle(packet)) return time_sending(index, packet);
        port.egress.offer(packet, *this);
        start_sending(index);
    }

    void keep_sending(std::uint32_t index) {
        if (index < hosts_.engines().size()) {  // an engine sends by the port of its own number
            serve(index);
        } else {
            start_sending(index);
        }
    }

    void on_sent(std::uint32_t index) {
        Port& port = ports_[index];
        Packet packet = port.egress.finish(*this);
        if (port.tier != Tier::host) leave_switch(index, packet);
        count_out(packet);
        if (port.loss > 0 && random_.chance(port.loss)) {
            ++result_.link_losses;
            release(packet);
        } else if (packet.destination == Hosts::kReducer) {
            events_.after(fabric_.link_latency + fabric_.switch_latency,
                          {Event::Kind::delivered, leaf_down_port(index), packet});
        } else if (port.tier == Tier::leaf_down) {
            events_.after(fabric_.link_latency, {Event::Kind::delivered, port.far_end, packet});
        } else {
            if (fabric_.pfc && packet.priority != kControlPriority) packet.ingress = index;
            events_.after(fabric_.link_latency + fabric_.switch_latency,
                          {Event::Kind::arrived, route(port, packet), packet});
        }
        keep_sending(index);
    }

    // A packet's own time on the link is no part of its wait.
    void leave_switch(std::uint32_t index, Packet& packet) {
        const Port& port = ports_[index];
        const std::uint32_t waited = wrapped_ns(port.sending_since) - packet.queued_at;
        packet.waited += waited;
        if (csig_ports_.empty() || !csig_ports_[index]) return;
        CsigPort& csig = *csig_ports_[index];
        csig.count(packet.size, std::chrono::duration_cast<Duration>(now()));
        if (packet.tagged)
            csig.update({packet.data, packet.length}, Duration{waited}, port.egress.queued_bytes(packet.priority),
                        port.gbps);
    }

    void on_arrived(std::uint32_t index, Packet packet) {
        count_in(packet);
        Port& port = ports_[index];
        const bool expired = packet.counts_hops && !FrameEditor::take_hop({packet.data, packet.length});
        if (expired || (port.flushing >> packet.priority & 1) != 0) return port.egress.discard(packet, *this);
        enqueue(index, packet);
    }

    void on_delivered(std::uint32_t host, const Packet& packet) {
        if (packet.payload > 0) {
            last_delivery_ = now();
            queue_delays_.record(packet.waited);
        }
        bytes_delivered_ += packet.payload;
        const engine::RxPacket arrival{{packet.data, packet.length}, engine_time(now())};
        hosts_.engine_of(host).receive({&arrival, 1}, arrival.arrived);
        release(packet);
        serve(host);
    }

    // Payloads stream through the cache, so in a large fabric no port is still in it when its next event comes.
    void prefetch_for(const Event& event) const {
        const bool delivery = event.kind == Event::Kind::delivered;
        const auto* port = reinterpret_cast<const std::byte*>(&ports_[event.index]);
        for (std::size_t line = 0; line < kHotPortLines; ++line) __builtin_prefetch(port + line * alignof(Port));
        if (!delivery) return;
        const std::size_t length = std::min<std::size_t>(event.packet.length, kPrefetchedFrameBytes);
        for (std::size_t at = 0; at < length; at += alignof(Port)) __builtin_prefetch(event.packet.data + at);
    }

    std::uint32_t route(const Port& from, const Packet& packet) const {
        if (from.tier == Tier::spine_down) return leaf_down_port(packet.destination);
        const std::uint32_t leaf = fabric_.leaf_of(packet.destination);
        if (from.tier == Tier::leaf_up) return spine_down_port(from.far_end, leaf);
        if (from.far_end == leaf) return leaf_down_port(packet.destination);
        return leaf_up_port(from.far_end, Random{packet.hash + from.far_end}.below(fabric_.spines));
    }

    void release(const Packet& packet) { (packet.small ? small_frames_ : frames_).release(packet.data); }

    Pause& pause_of(std::uint32_t port, std::uint8_t priority) { return pauses_[port * kControlPriority + priority]; }

    // A switch pauses a neighbour while it holds too many of its frames, and resumes it once half of them have left.
    void count_in(const Packet& packet) {
        const std::uint32_t ingress = packet.ingress;
        if (ingress == kNoPort) return;
        Pause& pause = pause_of(ingress, packet.priority);
        pause.buffered += packet.size;
        if (pause.asked || pause.buffered <= dimensions_.pause_bytes) return;
        pause.asked = true;
        ++result_.pauses;
        events_.at(now() + fabric_.link_latency, {Event::Kind::pause, ingress, packet});
    }

    void count_out(Packet& packet) {
        const std::uint32_t ingress = std::exchange(packet.ingress, kNoPort);
        if (ingress == kNoPort) return;
        Pause& pause = pause_of(ingress, packet.priority);
        pause.buffered -= packet.size;
        if (!pause.asked || pause.buffered > dimensions_.pause_bytes / 2) return;
        pause.asked = false;
        events_.at(now() + fabric_.link_latency, {Event::Kind::resume, ingress, packet});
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
        for (std::uint32_t index = fabric_.hosts; index < ports_.size(); ++index) {
            Port& port = ports_[index];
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
    Result& result_;
    Picoseconds sample_step_ = std::max(Picoseconds{1}, result_.ideal / static_cast<std::int64_t>(kMostSamples));
    Picoseconds sample_due_{0};
};

}  // namespace

std::string_view run_network(const Scenario& scenario, const Dimensions& dimensions, Hosts& hosts, bool traced,
                             const std::function<bool(const Progress&)>& report, Result& result) {
    Network network{scenario, dimensions, hosts, result};
    const std::string_view reason = network.run(traced, report);
    network.summarise();
    return reason;
}

}  // namespace spindrift::fabric
