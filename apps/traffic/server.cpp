#include "apps/traffic/server.hpp"

#include <fmt/core.h>

namespace spindrift::apps {
namespace {

constexpr std::size_t kMaxClients = 256;
constexpr std::size_t kMaxReplies = 4 * kMaxClients;
constexpr Duration kReplyTimeout = std::chrono::seconds{30};  // for a client that lives but posts no receive

bool needs_pattern(const Work& work) {
    return work.verify && (work.operation == Operation::read || work.operation == Operation::send);
}

// Beyond the pattern. A region is never empty, because the client's goodbye is a write to it.
std::uint64_t memory_bytes(const Work& work) {
    if (work.operation == Operation::send || work.operation == Operation::raw || needs_pattern(work)) return 1;
    return work.verify ? work.slot_bytes() + 1 : work.cycle_bytes();
}

std::uint64_t all_bytes(const Work& work) {
    const bool holds_text = needs_pattern(work) || work.operation == Operation::raw;
    return memory_bytes(work) + (holds_text ? Pattern::text_bytes(work.size) : 0);
}

}  // namespace

Server::Server(Endpoint endpoint, Options options) : endpoint_{std::move(endpoint)}, options_{std::move(options)} {}

// Receives and replies point into this object.
Server::~Server() { endpoint_.shut_down(); }

// Otherwise cuts the patience short of the next stall.
bool Server::stalls(Duration& patience) const {
    const Duration period = 10 * options_.stall;
    const Duration phase = clock_.now().time_since_epoch() % period;
    patience = std::min(patience, period - phase);
    return phase < options_.stall;
}

void Server::turn(Duration patience) {
    if (options_.stall > Duration{0} && stalls(patience)) return;
    inbox_.flush();
    if (offers_owed_ && inbox_.ready()) send_offers();
    outbox_.flush(endpoint_);
    const std::size_t count =
        patience > Duration{0} ? endpoint_.wait(completions_, patience) : endpoint_.poll(completions_);
    for (const Completion& done : std::span{completions_}.first(count)) dispatch(done);
}

void Server::dispatch(const Completion& done) {
    switch (done.verb) {
        case SPINDRIFT_RECEIVE:
            if (done.status == SPINDRIFT_OK) on_message(done.peer, inbox_.message(done));
            inbox_.recycle(done);
            break;
        case SPINDRIFT_NOTIFICATION: on_goodbye(done); break;
        case SPINDRIFT_SEND: on_replied(done); break;
        default: on_probed(done); break;
    }
}

void Server::on_message(Peer client, Bytes message) {
    if (const std::optional<Control> control = Control::decode(message)) {
        if (control->kind == Control::Kind::hello) on_hello(client, *control);
        return;
    }
    const auto found = sessions_.find(client);
    if (found == sessions_.end() || !found->second.pattern) return;
    Session& session = found->second;
    const std::uint32_t window = Pattern::window_of(message);
    session.state.received.add(window);
    if (!session.pattern->matches(window, message)) {
        ++session.state.mismatches;
        ++mismatches_;
    }
}

void Server::on_hello(Peer client, Control hello) {
    sessions_.erase(client);  // an earlier life of the same address
    probe_sessions();
    hello.kind = Control::Kind::offer;
    hello.refusal = judge(hello.work);
    const Work& work = hello.work;
    note(client, fmt::format("{}{}, size {}, depth {}{}", hello.refusal == Refusal::none ? "" : "refused ", work.name(),
                             work.size, work.depth, work.verify ? ", verified" : ""));
    if (hello.refusal != Refusal::none) return reply(client, hello);

    ++clients_served_;
    hello.mac = options_.mac;
    if (work.operation == Operation::raw) return reply(client, hello);
    open_session(client, hello);
    // Only a new sender changes the receives: others may be in the middle of their runs.
    if (work.operation == Operation::send || sessions_.size() == 1) inbox_.reshape(inbox_shape());
    offers_owed_ = true;
}

Refusal Server::judge(const Work& work) const {
    if (work.operation == Operation::raw && (!options_.serve_raw || !sessions_.empty())) return Refusal::raw;
    if (sessions_.size() >= kMaxClients) return Refusal::clients;
    std::uint64_t memory = all_bytes(work) + inbox_shape(work).memory();
    for (const auto& [client, session] : sessions_) memory += all_bytes(session.state.work);
    return memory > options_.max_memory ? Refusal::memory : Refusal::none;
}

Inbox::Shape Server::inbox_shape(std::optional<Work> newcomer) const {
    Inbox::Shape shape;
    const auto make_room = [&](const Work& work) {
        if (work.operation != Operation::send) return;
        shape.message_bytes = std::max(shape.message_bytes, work.size);
        shape.depth += work.depth;
        shape.overlapping = options_.single_client && !work.verify;
    };
    for (const auto& [client, session] : sessions_) make_room(session.state.work);
    if (newcomer) make_room(*newcomer);
    return shape;
}

void Server::open_session(Peer client, const Control& hello) {
    const Work& work = hello.work;
    Session& session = sessions_[client];
    session.memory = Buffer{memory_bytes(work)};
    if (needs_pattern(work)) session.pattern.emplace(work.size);
    const bool exposes_pattern = session.pattern && work.operation == Operation::read;
    session.region = endpoint_.expose(exposes_pattern ? session.pattern->text() : session.memory.bytes());
    session.state = {.kind = hello.kind, .session = hello.session, .work = work, .region = session.region.handle()};
    latest_region_.store(session.memory.data(), std::memory_order_release);
}

void Server::send_offers() {
    offers_owed_ = false;
    for (auto& [client, session] : sessions_) {
        if (!std::exchange(session.offered, true)) reply(client, session.state);
    }
}

void Server::on_goodbye(const Completion& notification) {
    const auto found = sessions_.find(notification.peer);
    if (found == sessions_.end() || found->second.state.session != notification.value) return;
    Control report = found->second.state;
    report.kind = Control::Kind::report;
    sessions_.erase(found);
    reply(notification.peer, report);
    note(notification.peer, "finished");
}

// A killed client says no goodbye. A live one answers an empty read, if only to refuse it.
void Server::probe_sessions() {
    for (auto& [client, session] : sessions_) {
        if (std::exchange(session.probing, true)) continue;
        outbox_.add(with_context(op::read({.peer = client}, 0, {}), session.state.session | 1ULL << 63));
    }
}

void Server::on_probed(const Completion& probe) {
    const auto found = sessions_.find(probe.peer);
    if (found == sessions_.end() || (found->second.state.session | 1ULL << 63) != probe.context) return;
    found->second.probing = false;
    if (probe.status != SPINDRIFT_PEER_TIMEOUT && probe.status != SPINDRIFT_PEER_GONE) return;
    sessions_.erase(found);
    note(probe.peer, "gone");
}

void Server::reply(Peer client, const Control& message) {
    if (replies_.size() >= kMaxReplies) return;
    Reply& reply = replies_[next_reply_] = {message.encode(), std::nullopt};
    if (message.work.operation == Operation::raw && message.refusal == Refusal::none) reply.then_raw = message.work;
    send_reply(client, next_reply_++);
}

void Server::send_reply(Peer client, std::uint64_t context) {
    Op send = with_context(op::send(client, replies_.at(context).wire), context);
    send.timeout_ns = kReplyTimeout.count();
    outbox_.add(send);
}

void Server::on_replied(const Completion& done) {
    Reply& reply = replies_.at(done.context);
    // It went on a connection to an earlier client at that address.
    if (done.status == SPINDRIFT_PEER_RESET && !std::exchange(reply.resent, true))
        return send_reply(done.peer, done.context);
    const std::optional<Work> raw = reply.then_raw;
    replies_.erase(done.context);
    if (raw && done.status == SPINDRIFT_OK) options_.serve_raw(*raw);
}

void Server::note(Peer client, std::string_view what) {
    if (!options_.log) return;
    std::array<char, SPINDRIFT_ADDRESS_SIZE> address{};
    spindrift_peer_address(endpoint_.get(), client, address.data());
    options_.log(fmt::format("{}: {}", address.data(), what));
}

}  // namespace spindrift::apps
