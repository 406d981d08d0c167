#include "tests/engine/network.hpp"

#include <stdexcept>

#include "wire/local_framer.hpp"
#include "wire/transit.hpp"

namespace spindrift::test {
namespace {

constexpr wire::Format kFormat;
constexpr std::size_t kBurst = 8;
constexpr int kMostSteps = 20'000'000;

}  // namespace

wire::Envelope Frame::envelope() const {
    wire::Envelope parsed{};
    if (parse_envelope(bytes, kFormat, parsed) != wire::Reject::none) throw std::runtime_error{"not a UET frame"};
    return parsed;
}

wire::Packet Frame::packet() const {
    wire::Packet parsed{};
    if (!envelope().is_cnp() && !is_fragment(envelope()) && parse_packet(envelope(), parsed) != wire::Reject::none)
        throw std::runtime_error{"bad UET packet"};
    return parsed;
}

bool Frame::is_request() const {
    using enum wire::PdsType;
    return wire::is_one_of<rud_request, rud_cc_request, rod_request, rod_cc_request>(packet().type);
}
bool Frame::is_ack() const { return packet().type == wire::PdsType::ack_cc; }
bool Frame::is_control(wire::ControlType type) const {
    return packet().type == wire::PdsType::control && packet().control().control_type() == type;
}
void Frame::mark() { wire::mark_congested(bytes.data(), envelope()); }
void Frame::trim() { bytes.resize(wire::trim(bytes.data(), envelope(), kFormat.trimmed_dscp)); }

void Frame::reseal() {
    const wire::Envelope parsed = envelope();
    const std::byte* end = parsed.body.data() + parsed.body.size();
    store_be(bytes.data() + (end - bytes.data()), wire::crc32c({parsed.addresses(), end}));
}

engine::Config Network::small_config() {
    engine::Config config;
    config.address = address_of(0);
    config.base_rtt = 3 * kLatency;
    config.limits = {
        .operations = 1024, .notifications = 64, .regions = 16, .peers = 128, .connections = 32, .packets = 4096};
    return config;
}

IpAddress Network::address_of(std::size_t host, bool v6) {
    return IpAddress::parse((v6 ? "2001:db8::" : "198.18.0.") + std::to_string(host + 1)).value();
}

Network::Network(const engine::Config& config, std::size_t hosts) : random_{config.seed} {
    for (std::size_t index = 0; index < hosts; ++index) {
        engine::Config own = config;
        own.address = address_of(index, !config.address.is_v4());
        own.seed = random_.next();
        hosts_.emplace_back(own);
    }
}

spindrift_peer Network::peer(std::size_t from, std::size_t to) {
    return hosts_[from].engine.add_peer({hosts_[to].engine.config().address}).value();
}

void Network::restart(std::size_t host, const std::function<void(engine::Config&)>& change) {
    engine::Config config = hosts_[host].engine.config();
    config.seed = random_.next();
    config.draw_key = {};
    config.opened = now_;
    if (change) change(config);
    if (host < rings_.size()) share_memory(false);
    hosts_[host] = Host{config};
}

void Network::share_memory(bool shared) {
    std::vector<Ring> rings(shared ? 2 : 0);
    for (std::size_t host = 0; host < 2; ++host) {
        hosts_[host].engine.set_ring({hosts_[1 - host].engine.config().address},
                                     shared ? &rings[1 - host].writer : nullptr, now_);
    }
    rings_ = std::move(rings);
}

void Network::scribble(std::size_t towards, std::size_t offset, std::uint8_t bits) {
    if (!rings_.empty()) std::as_writable_bytes(std::span{rings_[towards].words})[offset] ^= std::byte{bits};
}

std::uint64_t Network::expose(Buffer& memory, unsigned rights, std::size_t host) {
    return hosts_[host].engine.add_region(memory, rights).value();
}

void Network::post(spindrift_op operation, std::size_t from, std::size_t to) {
    operation.peer = peer(from, to);
    const engine::Posted posted = hosts_[from].engine.post({&operation, 1}, now_);
    if (posted.accepted != 1) throw std::runtime_error{"post gave status " + std::to_string(posted.status)};
}

spindrift_completion Network::await(std::size_t host) {
    std::vector<spindrift_completion>& completions = hosts_[host].completions;
    if (!run_until([&] { return !completions.empty(); })) throw std::runtime_error{"no completion came"};
    const spindrift_completion oldest = completions.front();
    completions.erase(completions.begin());
    return oldest;
}

spindrift_completion Network::perform(const spindrift_op& operation) {
    post(operation);
    return await();
}

void Network::inject(const Frame& frame) { in_transit_.emplace(now_ + frame.delay, frame.bytes); }

void Network::carry(Frame frame) {
    if ((filter && !filter(frame)) || random_.chance(faults.loss)) return;
    if (random_.chance(faults.mark)) frame.mark();
    if (random_.chance(faults.trim) && frame.envelope().ecn() != wire::Ecn::not_capable && !frame.envelope().is_cnp())
        frame.trim();
    // Behind the IP addresses, by which this network delivers.
    if (random_.chance(faults.corrupt))
        frame.bytes[54 + random_.below(static_cast<std::uint32_t>(frame.bytes.size() - 54))] ^= std::byte{0x10};
    frame.delay += hosts_[frame.from].port_free - now_ + kLatency;
    for (int copies = random_.chance(faults.duplicate) ? 2 : 1; copies > 0; --copies) {
        // Mostly by a few packets, and now and then by longer than loss recovery waits.
        if (random_.chance(faults.reorder))
            frame.delay += Duration{random_.below(random_.chance(0.1) ? 100'000 : 4'000)};
        inject(frame);
    }
}

void Network::turn(std::size_t index) {
    Host& host = hosts_[index];
    std::vector<engine::RxPacket> burst;
    for (const auto& [arrived, bytes] : host.waiting) burst.push_back({bytes, arrived});
    host.engine.receive(burst, std::min(now_, std::exchange(host.stale, kNever)));
    host.waiting.clear();
    if (index < rings_.size()) {
        host.engine.receive(hosts_[1 - index].engine.config().address, rings_[index].reader, now_, now_);
        if (rings_[index].reader.broken()) share_memory(false);
    }
    host.engine.expire(now_);

    for (std::size_t sent = 0; sent < kBurst && (sent > 0 || host.port_free <= now_) && host.engine.wants_transmit();
         ++sent) {
        Frame frame{Buffer(host.engine.max_frame()), index};
        engine::TxSlot slot{frame.bytes.data(), 0};
        if (host.engine.transmit({&slot, 1}, now_) == 0) break;
        frame.bytes.resize(slot.length);
        host.port_free = std::max(host.port_free, now_) +
                         Duration{static_cast<std::int64_t>(8 * slot.length / host.engine.config().link_gbps) + 1};
        carry(std::move(frame));
    }
    for (spindrift_completion completion; host.reaps && host.engine.poll({&completion, 1}) == 1;)
        host.completions.push_back(completion);
}

// Does what is due now, then jumps to the next moment at which anything is. Gives false if that is after the limit.
bool Network::step(Time limit) {
    Time next = in_transit_.empty() ? kNever : in_transit_.begin()->first;
    for (std::size_t index = 0; index < hosts_.size(); ++index) {
        const Host& host = hosts_[index];
        Time due = std::min(host.engine.next_deadline(), host.engine.wants_transmit() ? host.port_free : kNever);
        if (!host.waiting.empty() || (index < rings_.size() && !rings_[index].reader.empty())) due = now_;
        if (!host.dead) next = std::min(next, std::max(due, host.stalled_until));
    }
    const bool due_in_time = next <= limit;
    if (due_in_time) now_ = std::max(now_, next);

    for (; !in_transit_.empty() && in_transit_.begin()->first <= now_; in_transit_.erase(in_transit_.begin())) {
        wire::IpView ip{};
        if (parse_forwarding(in_transit_.begin()->second, ip) != wire::Reject::none) continue;
        for (Host& host : hosts_) {
            const IpAddress& own = host.engine.config().address;
            if (!host.dead &&
                ip.destination() == (ip.ufh == wire::Ufh::ufh16 ? IpAddress::v4(wire::short_address(own)) : own))
                host.waiting.emplace_back(*in_transit_.begin());
        }
    }
    for (std::size_t index = 0; index < hosts_.size(); ++index) {
        if (!hosts_[index].dead && hosts_[index].stalled_until <= now_) turn(index);
    }
    return due_in_time;
}

bool Network::run_until(const std::function<bool()>& done, Duration limit) {
    const Time end = now_ + limit;
    step(now_);
    for (int steps = 0; !done(); ++steps) {
        if (steps == kMostSteps) throw std::runtime_error{"the engines are busy without end"};
        if (!step(end)) return done();
    }
    return true;
}

void Network::run_for(Duration duration) {
    const Time end = now_ + duration;
    run_until([] { return false; }, duration);
    now_ = end;
}

bool Network::drains() {
    return run_until([&] {
        return in_transit_.empty() && std::ranges::all_of(hosts_, [](const Host& host) {
                   return host.dead || host.engine.usage() == engine::Usage{};
               });
    });
}

Buffer pattern(std::size_t size, std::uint64_t seed) {
    Buffer buffer(size);
    Random random{seed};
    for (std::size_t at = 0; at < size; at += 8) {
        const std::uint64_t word = random.next() | 0x0101'0101'0101'0101;  // no byte is zero, so each write shows
        std::memcpy(buffer.data() + at, &word, std::min<std::size_t>(8, size - at));
    }
    return buffer;
}

spindrift_op transfer(spindrift_verb verb, Buffer& buffer, std::uint64_t key, std::uint64_t offset) {
    return {.verb = static_cast<std::uint8_t>(verb),
            .buffer = buffer.data(),
            .length = buffer.size(),
            .key = key,
            .offset = offset};
}

spindrift_op scattered(spindrift_verb verb, std::vector<spindrift_piece>& pieces, std::uint64_t key) {
    return {.verb = static_cast<std::uint8_t>(verb),
            .flags = SPINDRIFT_PIECES,
            .buffer = pieces.data(),
            .length = pieces.size(),
            .key = key};
}

spindrift_op fetch_add(std::uint64_t key, std::uint64_t amount) {
    return {.verb = SPINDRIFT_FETCH_ATOMIC, .key = key, .value = amount};
}

std::uint64_t word_at(const Buffer& memory, std::size_t offset) {
    std::uint64_t word = 0;
    std::memcpy(&word, &memory.at(offset), sizeof word);
    return word;
}

std::function<bool(Frame&)> drop_first(std::function<bool(const Frame&)> matches, int count) {
    return [matches = std::move(matches), count](const Frame& frame) mutable {
        return !(count > 0 && matches(frame) && count-- > 0);
    };
}

}  // namespace spindrift::test
