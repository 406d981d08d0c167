#include "engine/engine.hpp"

#include "engine/cnp.hpp"
#include "engine/inbound.hpp"
#include "engine/lifecycle.hpp"
#include "engine/loss_detection.hpp"
#include "engine/mismatch.hpp"
#include "engine/outbound.hpp"
#include "engine/pod.hpp"
#include "engine/posting.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

void abort_initiated(Core& core, Time now) {
    core.pdcs.for_each([&](Pdc& pdc) {
        if (pdc.initiates() && !pdc.awaits_close()) abort_pdc(core, pdc, SPINDRIFT_CLOSED, true, now);
    });
    if (core.pod != nullptr) abort_operations(*core.pod, SPINDRIFT_CLOSED, now);
    core.initiator.fail_without_pdc(SPINDRIFT_CLOSED);
    reschedule_woken(core, now);
}

// Changes the table, and restarts each CCC for which it now names another program.
template <typename Restart>
cc::ProgramPtr change_program(Core& core, ProgramTable& table, const IpPrefix& peers, cc::ProgramPtr program, Time now,
                              Restart restart) {
    const ProgramTable before = table;
    cc::ProgramPtr replaced = table.set(peers, std::move(program));
    core.cccs.for_each([&](Ccc& ccc) {
        const cc::ProgramPtr& chosen = table.find(ccc.peer.address.ip);
        if (chosen == before.find(ccc.peer.address.ip)) return;
        (ccc.congestion.*restart)(chosen, now);
        reschedule(core, ccc, now);
    });
    return replaced;
}

FlowReport report_on(const Ccc& ccc) {
    const pds::Congestion& congestion = ccc.congestion;
    return {.peer = ccc.peer.address,
            .traffic_class = ccc.traffic_class,
            .controller = congestion.controller(),
            .paths = congestion.paths(),
            .window = congestion.window(),
            .rate = congestion.pacer().rate(),
            .in_flight = congestion.in_flight(),
            .min_rtt = congestion.round_trip().least(),
            .smoothed_rtt = congestion.round_trip().smoothed(),
            .observed_rtt = congestion.round_trip().observed(),
            .controller_exports = std::to_array(congestion.sender_view().exports),
            .path_exports = std::to_array(congestion.path_view().exports),
            .counters = ccc.counters,
            .first_port = ccc.first_port,
            .by_path = ccc.by_path != nullptr ? *ccc.by_path : PathTable{}};
}

}  // namespace

Engine::Engine(Config config) : core_{std::make_unique<Core>(std::move(config))} {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

void Engine::receive(std::span<const RxPacket> burst, Time now) {
    core_->pod == nullptr ? take_frames(*core_, burst, now) : take_shared_frames(*core_, burst, now);
    start_pending_if_any(*core_, now);
}

void Engine::expire(Time now) {
    if (now < next_deadline()) [[likely]]
        return;
    Core& core = *core_;
    core.idle_timers.expire(now, [&](Pdc& pdc, Time) { on_idle_timer(core, pdc, now); });
    core.recovery_timers.expire(now, [&](Pdc& pdc, Time due) { on_recovery_timer(core, pdc, due, now); });
    core.cnp_timers.expire(now, [&](Pdc& pdc, Time) { send_cnp(core, pdc, now); });
    core.ccc_timers.expire(now, [&](Ccc& ccc, Time) {
        update_demand(core, ccc);
        ccc.congestion.expire(now);
        reschedule(core, ccc, now);
    });
    while (core.credit.next_turn() <= now) {
        if (pds::CreditAccount* account = core.credit.take_turn(now)) queue_credit(core, static_cast<Ccc&>(*account));
    }
    core.scheduler.expire(now);
    if (core.pod != nullptr) local::expire(*core.pod, now);
    core.receives.expire(now);
    core.messages.expire(now);
    core.initiator.expire(now);
    core.backlog_timers.expire(now, [&](ses::Backlog& backlog, Time) { core.initiator.wake(backlog); });
    core.internals_at = kNever;
    start_pending_if_any(core, now);
    reschedule_woken(core, now);
}

Time Engine::next_deadline() const {
    const Core& core = *core_;
    const Time of_pdcs =
        std::min(std::min(core.idle_timers.next(), core.recovery_timers.next()), core.cnp_timers.next());
    const Time of_cccs =
        std::min(std::min(core.ccc_timers.next(), core.credit.next_turn()), core.scheduler.next_deadline());
    const Time of_operations = std::min(std::min(core.receives.next_deadline(), core.initiator.next_deadline()),
                                        std::min(core.messages.next_deadline(), core.internals_at));
    const Time earliest = std::min(std::min(of_pdcs, of_cccs), std::min(of_operations, core.backlog_timers.next()));
    return core.pod == nullptr ? earliest : std::min(earliest, core.pod->next_deadline());
}

bool Engine::wants_transmit() const {
    return wants_ordinary_slot(*core_) || (core_->pod != nullptr && core_->pod->wants_transmit());
}

bool Engine::may_put_off_transmit() const {
    return has_only_delayed_ack(*core_) && !core_->scheduler.has_ccc() &&
           (core_->pod == nullptr || !core_->pod->wants_transmit());
}

std::size_t Engine::transmit(std::span<TxSlot> slots, Time now) {
    return core_->pod == nullptr ? fill_slots(*core_, slots, now) : fill_shared_slots(*core_, slots, now);
}

std::size_t Engine::max_frame() const {
    const Config& config = core_->config;
    const wire::Framer framer{core_->route_to(config.address), config.format};
    return framer.overhead() + wire::Request::kSize + wire::RequestCredit::kSize + wire::StandardRequest::kSize +
           config.payload_mtu;
}

std::optional<spindrift_peer> Engine::add_peer(const PeerAddress& address) {
    if (address.ip.is_v4() != core_->config.address.is_v4() || address.endpoint > 0xfff) return std::nullopt;
    Peer* peer = find_or_add_peer(*core_, address, core_->config.limits.peers);
    if (peer == nullptr) return std::nullopt;
    peer->know(Peer::Known::named);
    return peer->id;
}

std::optional<PeerAddress> Engine::address_of(spindrift_peer peer) const {
    const Peer* found = core_->peers.find(peer);
    return found != nullptr ? std::optional{found->address} : std::nullopt;
}

std::optional<std::uint64_t> Engine::add_region(MutableBytes memory, unsigned rights) {
    return core_->shut ? std::nullopt : core_->regions.add(memory, rights);
}

spindrift_status Engine::add_region_as(std::uint64_t key, MutableBytes memory, unsigned rights) {
    return core_->shut ? SPINDRIFT_LIMIT_REACHED : core_->regions.add_as(key, memory, rights);
}

bool Engine::revoke(std::uint64_t key) { return key <= ses::kKeyBits && core_->regions.revoke(key); }

Posted Engine::post(std::span<const spindrift_op> operations, Time now) {
    return post_operations(*core_, operations, {core_->completions.polled()}, now);
}

Posted Engine::post(std::span<const spindrift_op> operations, Poster poster, Time now) {
    return post_operations(*core_, operations, poster, now);
}

void Engine::refuse(const spindrift_op& operation, spindrift_status status, Time now) {
    refuse_operation(*core_, operation, status, now);
}

bool Engine::cancel(std::uint64_t context, Time now) {
    bool found = core_->receives.cancel(context);
    found |= core_->messages.cancel(context);
    found |= core_->initiator.cancel(context, now);
    start_pending_if_any(*core_, now);
    reschedule_woken(*core_, now);
    return found;
}

std::uint64_t Engine::polled() const { return core_->completions.polled(); }

bool Engine::has_completion() const { return core_->completions.size() != 0; }

std::size_t Engine::poll(std::span<spindrift_completion> completions) {
    const std::size_t count = core_->completions.poll(completions);
    if (core_->messages.has_backlog()) [[unlikely]] {
        core_->messages.report_backlog();
        if (core_->messages.has_internal()) core_->internals_at = Time{};
    }
    return count;
}

std::uint64_t Engine::ended_quietly() const { return core_->completions.ended_quietly(); }

std::uint32_t Engine::lingering() const { return core_->initiator.lingering(); }

spindrift_op_counter Engine::open_counter() { return core_->completions.open_counter(); }

bool Engine::close_counter(spindrift_op_counter counter) {
    spindrift_counts* counts = core_->completions.find_counter(counter);
    if (counts != nullptr) core_->completions.close_counter(*counts);
    return counts != nullptr;
}

std::optional<spindrift_counts> Engine::read_counter(spindrift_op_counter counter) const {
    const spindrift_counts* counts = core_->completions.find_counter(counter);
    return counts != nullptr ? std::optional{*counts} : std::nullopt;
}

bool Engine::count_region(std::uint64_t key, unsigned accesses, spindrift_op_counter counter) {
    return (counter == 0 || read_counter(counter)) && core_->regions.set_counter(key, accesses, counter);
}

bool Engine::has_unseen_work() const { return core_->initiator.unawaited() + core_->messages.receipts_owed() != 0; }

std::int64_t Engine::remaining_work() const {
    return core_->initiator.remaining_work() + core_->messages.receipts_owed() - core_->target.message_packets_read();
}

void Engine::note_too_big(const IpAddress& address, std::uint32_t mtu, Time now) {
    engine::note_too_big(*core_, address, mtu, now);
}

void Engine::shut_down(Time now) {
    core_->shut = true;
    core_->shut_at = now;
    if (core_->pod != nullptr) core_->pod->shut = true;
    core_->regions.revoke_all();
    core_->receives.fail_all(SPINDRIFT_CLOSED);
    core_->messages.shut_down();
    abort_initiated(*core_, now);
    core_->pdcs.for_each([&](Pdc& pdc) {
        if (pdc.initiates()) return;
        core_->target.free_notifications(pdc.target_state);
        core_->messages.abandon(pdc.target_state, SPINDRIFT_CLOSED);
        ask_to_leave(*core_, pdc, now);
    });
    start_pending_if_any(*core_, now);
}

bool Engine::closing() const {
    bool unanswered = false;
    core_->pdcs.for_each([&](const Pdc& pdc) { unanswered |= pdc.awaits_close(); });
    return unanswered || (core_->pod != nullptr && is_closing(*core_->pod));
}

cc::ProgramPtr Engine::set_controller(const IpPrefix& peers, cc::ProgramPtr program, Time now) {
    // There is one credit pacer, for all peers.
    if (peers.length == 0) core_->credit.set_program(program != nullptr ? program : core_->config.controller);
    return change_program(*core_, core_->controllers, peers, std::move(program), now, &pds::Congestion::set_controller);
}

cc::ProgramPtr Engine::set_paths(const IpPrefix& peers, cc::ProgramPtr program, Time now) {
    return change_program(*core_, core_->path_policies, peers, std::move(program), now, &pds::Congestion::set_paths);
}

cc::ProgramPtr Engine::last_faulted_program() const { return core_->congestion.last_faulted; }

void Engine::set_keys(const tss::Domain& keys) { change_keys(*core_, keys); }

const Config& Engine::config() const { return core_->config; }
const Counters& Engine::counters() const { return core_->counters; }

const Histogram& Engine::latency() const { return core_->initiator.latency(); }

std::vector<FlowReport> Engine::flows() const {
    std::vector<FlowReport> reports;
    core_->cccs.for_each([&](const Ccc& ccc) { reports.push_back(report_on(ccc)); });
    if (core_->pod == nullptr) return reports;
    core_->pod->pdcs.for_each([&](const local::Pdc& each) { reports.push_back(report_on(*core_, each)); });
    return reports;
}

std::size_t Engine::flows(std::span<FlowReport> into, std::size_t& cursor) const {
    std::size_t count = 0;
    for (; count < into.size() && cursor < core_->cccs.extent(); ++cursor) {
        if (const Ccc* ccc = core_->cccs.find(static_cast<std::uint32_t>(cursor))) into[count++] = report_on(*ccc);
    }
    if (core_->pod == nullptr || count == into.size()) return count;
    // The pod's PDCs are numbered from past every CCC that there can be.
    const std::size_t first = core_->cccs.capacity();
    const Pool<local::Pdc>& pdcs = core_->pod->pdcs;
    for (cursor = std::max(cursor, first); count < into.size() && cursor - first < pdcs.extent(); ++cursor) {
        if (const auto* each = pdcs.find(static_cast<std::uint32_t>(cursor - first)))
            into[count++] = report_on(*core_, *each);
    }
    return count;
}

std::size_t Engine::explain(std::span<ses::Explanation> explanations) {
    return core_->timelines ? core_->timelines->poll(explanations) : 0;
}

std::vector<Anomaly> Engine::anomalies() const { return core_->anomalies.list(); }
const Anomalies& Engine::anomaly_log() const { return core_->anomalies; }

Usage Engine::usage() const {
    const Core& core = *core_;
    Usage usage{.operations = core.initiator.operations() + core.receives.size() + core.messages.receives() +
                              core.completions.size(),
                .connections = core.pdcs.size(),
                .flows = core.cccs.size(),
                .window_pages = std::size_t{core.sent_pages.pages.size()} + core.response_pages.pages.size(),
                .messages = core.target.messages() + core.messages.arrivals(),
                .reads = core.initiator.reads() + core.target.replies()};
    if (core.pod == nullptr) return usage;
    usage.connections += core.pod->pdcs.size();
    usage.window_pages += std::size_t{core.pod->sent.size()} + core.pod->answers.size();
    return usage;
}

spindrift_status check(const spindrift_op& operation) {
    return ses::validated_size(operation) ? SPINDRIFT_OK : SPINDRIFT_INVALID_ARGUMENT;
}

}  // namespace spindrift::engine
