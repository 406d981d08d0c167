#include "tests/strict/link.hpp"

#include <stdexcept>

#include "tss/counter_file.hpp"

namespace spindrift::test {
namespace {

constexpr strict::Address kOurs{{2, 0, 0, 0, 0, 1}, 0xc612'0001};
constexpr strict::Address kTheirs{{2, 0, 0, 0, 0, 2}, 0xc612'0002};
constexpr std::array<std::uint8_t, 32> kKey{1, 2, 3, 4, 5, 6, 7, 8, 9};
constexpr int kMostSteps = 5'000'000;

// The settings of config/standard-peer.toml, and of the key file that the manual gives for such a peer.
engine::Config config_for(const LinkOptions& options) {
    engine::Config config;
    config.address = IpAddress::v4(kOurs.ip);
    config.mac = std::bit_cast<MacAddress>(kOurs.mac);
    config.next_hop = std::bit_cast<MacAddress>(kTheirs.mac);
    config.format.form = wire::Form::ip_only;
    config.payload_mtu = strict::payload_mtu;
    config.job = 1;
    config.sync_groups = true;
    config.base_rtt = StrictLink::kRoundTrip;
    config.seed = options.seed;
    config.limits = {
        .operations = 4096, .notifications = 4096, .regions = 16, .peers = 16, .connections = 32, .packets = 8192};
    if (options.keys != Keys::none) {
        tss::Domain domain{.mode = options.keys == Keys::direct ? tss::Mode::direct : tss::Mode::cluster,
                           .source_ids = options.keys == Keys::cluster_with_source_ids,
                           .rekey_mask = 0xff00,
                           .rekey_shift = 8,
                           .epoch = 0};
        domain.associations[0] = {tss::Key{std::as_bytes(std::span{kKey})}, {}};
        config.security = {
            .keys = tss::locked_copy(domain),
            .draw_secret = [random = Random{options.seed}]() mutable { return random.next(); },
            .reserve_counters = [next = std::uint64_t{0}]() mutable { return next += tss::kReservedCounters; }};
    }
    if (options.change) options.change(config);
    return config;
}

strict::Options peer_options(const LinkOptions& options) {
    strict::Options peer{.address = kTheirs, .ordered = options.ordered, .seed = options.seed};
    if (!options.names_index) peer.index = 0;
    if (options.keys != Keys::none) peer.tss = {.cluster = options.keys != Keys::direct, .key = kKey};
    if (options.keys == Keys::cluster_with_source_ids) peer.tss->ssi = 77;
    return peer;
}

}  // namespace

StrictLink::StrictLink(const LinkOptions& options)
    : loss{options.loss},
      engine{config_for(options)},
      peer{peer_options(options)},
      peer_id{engine
                  .add_peer({.ip = IpAddress::v4(kTheirs.ip),
                             .index = options.names_index ? kQueue : pds::PeerAddress::kNoIndex})
                  .value()},
      random_{options.seed} {}

StrictLink::~StrictLink() { EXPECT_EQ(peer.log().violations, strict::Counts{}); }

std::uint64_t StrictLink::expose(strict::Bytes& memory, unsigned rights) {
    return engine.add_region(std::as_writable_bytes(std::span{memory}), rights).value();
}

void StrictLink::post(std::vector<spindrift_op> operations) {
    for (spindrift_op& each : operations) {
        each.peer = peer_id;
        if (each.verb == SPINDRIFT_MESSAGE_RECEIVE) each.queue = kQueue;
    }
    const engine::Posted posted = engine.post(operations, now_);
    if (posted.accepted != operations.size()) throw std::runtime_error{"post gave " + std::to_string(posted.status)};
}

void StrictLink::post(strict::Operation operation) {
    operation.to.address = kOurs;
    peer.post(std::move(operation), peer_now());
}

spindrift_completion StrictLink::await() {
    if (!run_until([&] { return !completions.empty(); })) throw std::runtime_error{"Spindrift has no completion"};
    const spindrift_completion oldest = completions.front();
    completions.erase(completions.begin());
    return oldest;
}

strict::Completion StrictLink::await_peer() {
    if (!run_until([&] { return !peer_completions.empty(); })) throw std::runtime_error{"the peer has no completion"};
    strict::Completion oldest = std::move(peer_completions.front());
    peer_completions.erase(peer_completions.begin());
    return oldest;
}

spindrift_completion StrictLink::perform(const spindrift_op& operation) {
    post({operation});
    return await();
}

strict::Completion StrictLink::peer_performs(const strict::Operation& operation) {
    post(operation);
    return await_peer();
}

void StrictLink::carry(strict::Bytes frame, bool from_spindrift) {
    if ((filter && !filter(frame, from_spindrift)) || random_.chance(loss)) return;
    in_transit_.emplace(now_ + kLatency, std::pair{from_spindrift, std::move(frame)});
}

void StrictLink::turn() {
    for (; !in_transit_.empty() && in_transit_.begin()->first <= now_; in_transit_.erase(in_transit_.begin())) {
        const auto& [from_spindrift, frame] = in_transit_.begin()->second;
        const engine::RxPacket packet{std::as_bytes(std::span{frame}), now_};
        from_spindrift ? peer.receive(frame, peer_now()) : engine.receive({&packet, 1}, now_);
    }
    engine.expire(now_);
    peer.advance(peer_now());
    for (int sent = 0; sent < 100'000 && engine.wants_transmit(); ++sent) {
        strict::Bytes frame(engine.max_frame());
        engine::TxSlot slot{reinterpret_cast<std::byte*>(frame.data()), 0};
        if (engine.transmit({&slot, 1}, now_) == 0) break;
        frame.resize(slot.length);
        carry(std::move(frame), true);
    }
    for (strict::Bytes& frame : peer.take_frames()) carry(std::move(frame), false);
    for (spindrift_completion each; engine.poll({&each, 1}) == 1;) completions.push_back(each);
    for (strict::Completion& each : peer.take_completions()) peer_completions.push_back(std::move(each));
}

bool StrictLink::run_until(const std::function<bool()>& done, Duration limit) {
    const Time end = now_ + limit;
    for (int steps = 0; steps < kMostSteps; ++steps) {
        turn();
        if (done()) return true;
        const Time next = earliest(in_transit_.empty() ? kNever : in_transit_.begin()->first, engine.next_deadline(),
                                   peer.next_timer() == strict::never ? kNever : time_at(peer.next_timer()));
        if (next > end) return false;
        now_ = std::max(now_, next);
    }
    throw std::runtime_error{"the two are busy without end"};
}

void StrictLink::run_for(Duration duration) {
    const Time end = now_ + duration;
    run_until([] { return false; }, duration);
    now_ = end;
}

strict::Bytes noise(std::size_t size, std::uint64_t seed) {
    strict::Bytes bytes(size);
    Random random{seed};
    for (std::uint8_t& each : bytes) each = static_cast<std::uint8_t>(random.next() | 1);
    return bytes;
}

spindrift_op transfer(unsigned verb, strict::Bytes& buffer, std::uint64_t key, unsigned flags) {
    return {.verb = static_cast<std::uint8_t>(verb),
            .flags = static_cast<std::uint16_t>(flags),
            .buffer = buffer.data(),
            .length = buffer.size(),
            .key = key};
}

std::uint64_t word_in(const strict::Bytes& memory, std::size_t offset) {
    std::uint64_t word = 0;
    std::memcpy(&word, &memory.at(offset), sizeof word);
    return word;
}

strict::Packet packet_in(const strict::Bytes& frame) {
    constexpr std::size_t kIpAt = 14;
    constexpr std::size_t kPdsAt = 38;
    strict::Packet packet;
    const std::size_t end = kIpAt + strict::load(frame, kIpAt + 2, 2) - 4;
    EXPECT_EQ(strict::decode(strict::View{frame}.first(end).subspan(kPdsAt), packet), "");
    return packet;
}

}  // namespace spindrift::test
