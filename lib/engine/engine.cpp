#include "engine/engine.hpp"

#include "base/error.hpp"
#include "engine/inbound.hpp"
#include "engine/outbound.hpp"
#include "engine/posting.hpp"

namespace spindrift::engine {
namespace {

ses::Settings ses_settings_of(const Config& config) {
    // A read takes a round trip to ask and another to be acknowledged, behind a window that is already queued.
    const double packets_per_rtt =
        config.learnt.rate || config.learnt.base_rtt
            ? pds::kWindowPsns
            : config.link_gbps / 8 * static_cast<double>(config.base_rtt.count()) / config.payload_mtu;
    const std::uint32_t reserve = std::max(config.limits.operations / 8, 64U);
    return {.job = config.job,
            .life = config.life,
            .endpoint = config.endpoint,
            .payload_mtu = config.payload_mtu,
            .operations = config.limits.operations + reserve,
            .reserve = reserve,
            .notifications = config.limits.notifications,
            .regions = config.limits.regions,
            .peers = config.limits.peers,
            .connections = config.limits.connections,
            .packets = config.limits.packets,
            .reads_per_pdc =
                static_cast<std::uint32_t>(std::clamp<double>(4 * packets_per_rtt, 256, pds::kWindowPsns / 2.0)),
            .cancel_grace = config.cancel_grace,
            .peer_timeout = config.peer_timeout,
            .unexpected_bytes = config.limits.unexpected_bytes,
            .opened = config.opened,
            .first_group = static_cast<std::uint16_t>(mix_bits(config.seed + 5)),
            .explain = config.explain,
            .packs_messages = config.profile == Profile::local,
            .read_clock = config.read_clock};
}

cc::Scheduler::Settings cc_settings_of(const Config& config) {
    const wire::Framer framer{{.source = config.address, .destination = config.address}, config.format};
    const std::uint32_t headers = framer.nominal_size(wire::Request::kSize + wire::StandardRequest::kSize);
    cc::Scheduler::Settings settings{.link = {.rate = static_cast<std::uint64_t>(config.link_gbps * 1e9 / 8),
                                              .base_rtt = static_cast<std::uint64_t>(config.base_rtt.count()),
                                              .mtu = config.payload_mtu + config.header_bytes.value_or(headers),
                                              .payload = config.payload_mtu,
                                              .trimming = config.trimming ? 1U : 0U},
                                     .learnt = config.learnt,
                                     .port_segments = config.port_segments,
                                     .controller = config.controller,
                                     .paths = config.paths,
                                     .contexts = config.limits.connections,
                                     .path_tables = config.limits.path_tables,
                                     .explain = config.explain};
    std::ranges::transform(config.classes, settings.max_gbps.begin(), &TrafficClass::max_gbps);
    return settings;
}

std::unique_ptr<Security> security_of(const Config& config) {
    const SecurityConfig& given = config.security;
    const wire::Origin first{static_cast<std::uint32_t>(given.draw_secret()), given.draw_secret()};
    return std::make_unique<Security>(*given.keys, config.address, first, config.limits.connections,
                                      mix_bits(config.seed + 1), given.max_bad_tags, given.reserve_counters);
}

pds::Signer signer_of(const Security& security, const Config& config) {
    tss::Key own;  // which no peer knows
    for (std::size_t at = 0; at < sizeof own; at += 8) store_be(own.data() + at, config.draw_key());
    const auto secret = std::make_shared<const tss::CmacKey>(own);
    return {[secret](Bytes text) { return load_be<std::uint64_t>(secret->tag(text).data()); },
            [&security](Bytes claim) { return security.keyring().cnp_tag(claim); },
            [&security](Bytes claim, const std::byte* tag) { return security.keyring().cnp_tag_holds(claim, tag); }};
}

FlowReport report_on(const pds::Ccc& ccc, std::uint32_t payload_mtu) {
    const cc::Congestion& congestion = ccc.congestion;
    FlowReport report{.peer = ccc.peer.address,
                      .traffic_class = ccc.traffic_class,
                      .min_rtt = congestion.round_trip().least(),
                      .smoothed_rtt = congestion.round_trip().smoothed(),
                      .observed_rtt = congestion.round_trip().observed(),
                      .counters = ccc.counters,
                      .profile = ccc.local ? Profile::local : Profile::ip};
    if (ccc.local) {
        const Pdc& latest = *ccc.pdcs.back();
        report.window = std::uint64_t{latest.rodl().window()} * payload_mtu;
        latest.send_window().for_each_open(
            [&](const pds::Sent& sent, bool in_flight) { report.in_flight += in_flight ? sent.size : 0; });
        return report;
    }
    report.controller = congestion.controller();
    report.paths = congestion.paths();
    report.window = congestion.window();
    report.rate = congestion.pacer().rate();
    report.in_flight = congestion.in_flight();
    report.controller_exports = std::to_array(congestion.sender_view().exports);
    report.path_exports = std::to_array(congestion.path_view().exports);
    report.source_ports = ccc.source_ports;
    report.link = congestion.sender_view().link;
    if (ccc.by_path != nullptr) report.by_path = *ccc.by_path;
    return report;
}

}  // namespace

// Each part is given those that it needs, and no other way to them.
struct Engine::Parts {
    explicit Parts(Config chosen) : config{checked(std::move(chosen))} {}

    pds::Peer* find_peer(const PeerAddress& sender, pds::PdcTable::Lookup lookup) {
        using enum pds::PdcTable::Lookup;
        const PeerAddress address = peers.resolve(sender);
        return lookup == existing ? peers.find(address)
               : lookup == add    ? peers.find_or_add(address)
                                  : &peers.find_or_add_caller(address);
    }

    const Config config;
    Counters counters;
    const std::unique_ptr<Security> security = config.security.keys ? security_of(config) : nullptr;
    pds::PdcTable pdcs{
        {config, config.security.psns_per_connection, config.security.allowed_peers, config.limits.connections,
         config.limits.packets, security ? signer_of(*security, config) : pds::Signer{}},
        cc_settings_of(config),
        counters,
        config.seed,
        std::bind_front(&Parts::find_peer, this)};
    ses::Sublayer ses{ses_settings_of(config), config.draw_key, counters, mix_bits(config.seed + 2)};
    Peers peers{pdcs.settings(), ses, mix_bits(config.seed + 3)};
    PdcMap map{config, pdcs, ses, peers};
    Posting posting{config, ses, peers, map, security.get()};
    Inbound inbound{config, pdcs, ses, peers, map, security.get(), counters};
    Outbound outbound{
        pdcs, ses, map, posting, security.get(), counters, static_cast<std::uint32_t>(mix_bits(config.seed + 4))};
};

Engine::Engine(Config config) : parts_{std::make_unique<Parts>(std::move(config))} {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

void Engine::receive(std::span<const RxPacket> burst, Time now) {
    parts_->inbound.take(burst, now);
    parts_->posting.catch_up(now);
}

Time Engine::next_deadline() const {
    const Parts& parts = *parts_;
    return earliest(parts.pdcs.next_deadline(), parts.ses.next_deadline(), parts.map.next_deadline(),
                    parts.posting.next_deadline());
}

void Engine::expire(Time now) {
    if (now < next_deadline()) [[likely]]
        return;
    parts_->map.expire(now);
    parts_->ses.expire(now);
    parts_->posting.expire(now);
}

bool Engine::wants_transmit() const { return parts_->pdcs.wants_transmit() || parts_->outbound.has_fragment(); }
bool Engine::may_put_off_transmit() const {
    return parts_->pdcs.has_only_delayed_ack() && !parts_->pdcs.scheduler().has_context();
}
std::size_t Engine::transmit(std::span<TxSlot> slots, Time now) { return parts_->outbound.fill(slots, now); }
std::span<const TxRun> Engine::runs() const { return parts_->outbound.runs(); }

std::size_t Engine::max_frame() const {
    const wire::Framer framer{route_to(parts_->pdcs.settings(), config().address), config().format};
    return framer.overhead() + pds::kLargestHeaders + config().payload_mtu;
}

std::optional<std::uint16_t> Engine::owner_of(Bytes frame) {
    const std::uint32_t endpoint = parts_->inbound.named_endpoint(frame).value_or(config().endpoints);
    return endpoint < config().endpoints ? std::optional{static_cast<std::uint16_t>(endpoint)} : std::nullopt;
}

void Engine::set_ring(const PeerAddress& peer, wire::RingWriter* ring, Time now) {
    parts_->pdcs.set_ring(peer, ring, now);
}

std::size_t Engine::receive(const IpAddress& peer, wire::RingReader& ring, Time arrived, Time now) {
    const std::size_t count = parts_->inbound.take_ring(peer, ring, arrived, now);
    parts_->posting.catch_up(now);
    return count;
}

void Engine::note_gone(const PeerAddress& address, Time now) {
    Peer* peer = parts_->peers.find(address);
    if (peer == nullptr || peer->address.life == 0) return;
    parts_->map.end_peer(*peer, now);
    parts_->posting.catch_up(now);
}

std::optional<spindrift_peer> Engine::add_peer(const PeerAddress& address) {
    if (address.ip.is_v4() != config().address.is_v4() || address.endpoint > 0xfff) return std::nullopt;
    const Peer* peer = parts_->peers.name(address);
    if (peer == nullptr) return std::nullopt;
    pds::find_pdc_with(*peer, [&](Pdc& pdc) {
        parts_->map.follow_peer(pdc);
        return false;
    });
    return peer->id;
}

bool Engine::remove_peer(spindrift_peer id, Time now) {
    Peer* peer = parts_->peers.find(id);
    if (peer == nullptr || peer->removed) return false;
    peer->know(Peer::Known::named);
    parts_->map.end_peer(*peer, now);
    ses::Matcher& matcher = parts_->ses.matcher;
    matcher.for_each_open([&](ses::Receive& receive) {
        if (ses::names_peer(receive.request) && receive.request.peer == id) matcher.stop(receive, SPINDRIFT_PEER_GONE);
    });
    parts_->ses.expire(now);
    parts_->posting.catch_up(now);
    parts_->peers.remove(*peer);
    return true;
}

std::optional<PeerAddress> Engine::address_of(spindrift_peer peer) const {
    const Peer* found = parts_->peers.find(peer);
    return found != nullptr ? std::optional{found->address} : std::nullopt;
}

std::optional<std::uint64_t> Engine::add_region(MutableBytes memory, unsigned rights) {
    return parts_->posting.is_shut() ? std::nullopt : parts_->ses.regions.add(memory, rights);
}
spindrift_status Engine::add_region_as(std::uint64_t key, MutableBytes memory, unsigned rights) {
    return parts_->posting.is_shut() ? SPINDRIFT_LIMIT_REACHED : parts_->ses.regions.add_as(key, memory, rights);
}
bool Engine::revoke(std::uint64_t key) { return key <= memory::kKeyBits && parts_->ses.regions.revoke(key); }

Posted Engine::post(std::span<const spindrift_op> operations, Time now) { return post(operations, {polled()}, now); }
Posted Engine::post(std::span<const spindrift_op> operations, Poster poster, Time now) {
    return parts_->posting.post(operations, poster, now);
}
void Engine::refuse(const spindrift_op& operation, spindrift_status status, Time now) {
    parts_->posting.refuse(operation, status, now);
}

bool Engine::cancel(std::uint64_t context, Time now) {
    bool found = parts_->ses.matcher.cancel(context);
    found |= parts_->ses.initiator.cancel(context, now);
    parts_->posting.catch_up(now);
    return found;
}

std::uint64_t Engine::polled() const { return parts_->ses.completions.polled(); }
bool Engine::has_completion() const { return parts_->ses.completions.size() != 0; }

std::size_t Engine::poll(std::span<spindrift_completion> completions) {
    ses::Sublayer& ses = parts_->ses;
    const std::size_t count = ses.completions.poll(completions);
    if (ses.messages.has_backlog()) [[unlikely]] {
        ses.messages.report_backlog();
        if (ses.messages.has_internal()) parts_->posting.catch_up_soon();
    }
    return count;
}

std::uint64_t Engine::ended_quietly() const { return parts_->ses.completions.ended_quietly(); }
std::uint32_t Engine::lingering() const { return parts_->ses.initiator.lingering(); }
spindrift_op_counter Engine::open_counter() { return parts_->ses.completions.open_counter(); }

bool Engine::close_counter(spindrift_op_counter counter) {
    spindrift_counts* counts = parts_->ses.completions.find_counter(counter);
    if (counts != nullptr) parts_->ses.completions.close_counter(*counts);
    return counts != nullptr;
}

std::optional<spindrift_counts> Engine::read_counter(spindrift_op_counter counter) const {
    const spindrift_counts* counts = parts_->ses.completions.find_counter(counter);
    return counts != nullptr ? std::optional{*counts} : std::nullopt;
}

bool Engine::count_region(std::uint64_t key, unsigned accesses, spindrift_op_counter counter) {
    return (counter == 0 || read_counter(counter)) && parts_->ses.regions.set_counter(key, accesses, counter);
}

bool Engine::has_unseen_work() const {
    return parts_->ses.initiator.unawaited() + parts_->ses.messages.receipts_owed() != 0;
}

std::int64_t Engine::remaining_work() const {
    const ses::Sublayer& ses = parts_->ses;
    return ses.initiator.remaining_work() + ses.messages.receipts_owed() - ses.target.message_packets_read();
}

void Engine::note_too_big(const IpAddress& address, std::uint32_t mtu, Time now) {
    parts_->pdcs.note_too_big(address, mtu, now);
}

void Engine::shut_down(Time now) {
    ses::Sublayer& ses = parts_->ses;
    parts_->posting.shut();
    ses.regions.revoke_all();
    ses.target.drop_groups(kNever);
    ses.messages.shut_down();
    parts_->pdcs.shut_down(now);
    parts_->map.carry_out_fates(now);
    ses.initiator.fail_without_pdc(SPINDRIFT_CLOSED);
    parts_->pdcs.pdcs().for_each([&](const Pdc& pdc) {
        ses.target.shut_down(PdcMap::state_of(pdc).target);
        ses.messages.abandon(PdcMap::state_of(pdc).target, SPINDRIFT_CLOSED);
    });
    parts_->posting.catch_up(now);
}

bool Engine::closing() const {
    bool unanswered = false;
    parts_->pdcs.pdcs().for_each([&](const Pdc& pdc) { unanswered |= pdc.is_closing(); });
    return unanswered;
}

cc::ProgramPtr Engine::set_program(spindrift_program_kind kind, const IpPrefix& peers, cc::ProgramPtr program,
                                   Time now) {
    return parts_->pdcs.set_program(kind != SPINDRIFT_CONTROLLER, peers, std::move(program), now);
}
cc::ProgramPtr Engine::last_faulted_program() const { return parts_->pdcs.scheduler().host().last_faulted; }

void Engine::set_keys(const tss::Domain& keys) {
    if (!parts_->security)
        throw InputError{"encryption cannot be turned on while running: open the node with key-file"};
    parts_->security->set_keys(keys);
}

const Config& Engine::config() const { return parts_->config; }
const Counters& Engine::counters() const { return parts_->counters; }
const Histogram& Engine::latency() const { return parts_->ses.initiator.latency(); }

std::vector<FlowReport> Engine::flows() const {
    std::vector<FlowReport> reports(parts_->pdcs.cccs().size());
    std::size_t cursor = 0;
    flows(reports, cursor);
    return reports;
}

std::size_t Engine::flows(std::span<FlowReport> into, std::size_t& cursor) const {
    const Pool<pds::Ccc>& cccs = parts_->pdcs.cccs();
    std::size_t count = 0;
    for (; count < into.size() && cursor < cccs.extent(); ++cursor) {
        if (const pds::Ccc* ccc = cccs.find(static_cast<std::uint32_t>(cursor)))
            into[count++] = report_on(*ccc, config().payload_mtu);
    }
    return count;
}

std::size_t Engine::explain(std::span<ses::Explanation> explanations) {
    return parts_->ses.timelines ? parts_->ses.timelines->poll(explanations) : 0;
}

const Anomalies& Engine::anomaly_log() const { return parts_->pdcs.anomalies(); }

Usage Engine::usage() const {
    const ses::Sublayer& ses = parts_->ses;
    const pds::PdcTable& pdcs = parts_->pdcs;
    return {.operations = ses.initiator.operations() + ses.matcher.size() + ses.completions.size(),
            .connections = pdcs.pdcs().size(),
            .flows = pdcs.cccs().size(),
            .window_pages = pdcs.pages() + ses.packer.size(),
            .messages = ses.target.messages() + ses.messages.arrivals(),
            .reads = ses.initiator.reads() + ses.target.replies()};
}

spindrift_status check(const spindrift_op& operation) {
    return ses::validated_size(operation) ? SPINDRIFT_OK : SPINDRIFT_INVALID_ARGUMENT;
}

}  // namespace spindrift::engine
