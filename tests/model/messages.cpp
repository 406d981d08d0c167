#include "tests/model/oracle.hpp"

namespace spindrift::model {
namespace {

constexpr std::size_t kOrderWindow = 64;  // earlier messages of a stream that each is compared with

bool has_id_in_payload(const Op& op) { return op.request.peer_queue == kIdInPayload; }

bool holds(Bytes bytes, const Op& send) {
    const std::size_t id = has_id_in_payload(send) ? kIdSize : 0;
    return bytes.size() <= send.length && same(bytes.subspan(id), payload(send.id, bytes.size()).subspan(id));
}

Op* find_send(Model& model, const Op& receive, const spindrift_completion& completion, Bytes bytes) {
    std::uint64_t id = receive.has(SPINDRIFT_TAGGED) ? completion.tag >> 32 : completion.value;
    if (has_id_in_payload(receive)) id = bytes.size() < kIdSize ? UINT64_MAX : load_be<std::uint32_t>(bytes.data());
    Op* send = id < model.ops.size() ? &model.ops[id] : nullptr;
    return send != nullptr && send->is_send() && send->status != kNotPosted && send->to == receive.from ? send
                                                                                                        : nullptr;
}

// The id of a peer that was never added may have lapsed, and then it names nobody.
bool names(const Model& model, const Host& host, spindrift_peer peer, std::uint8_t visitor) {
    std::array<char, SPINDRIFT_ADDRESS_SIZE> text{};
    return spindrift_peer_address(host.endpoint, peer, text.data()) != SPINDRIFT_OK ||
           text.data() == address_text(visitor, model.hosts[kVisitor].has_doorman);
}

bool shows_sender(const Model& model, Host& host, const spindrift_completion& completion, const Op& op) {
    if (completion.queue != op.request.peer_queue || completion.peer_queue != op.request.queue) return false;
    if (op.from != kVisitor) return completion.peer == host.paths[op.from].peer;
    const std::pair seen{completion.peer, op.sender};
    if (std::ranges::count(host.visitors_seen, seen) == 0) host.visitors_seen.push_back(seen);
    return names(model, host, completion.peer, op.sender);
}

bool describes(const spindrift_completion& completion, const Op& receive, const Op& send) {
    if (completion.length != send.length) return false;
    if (send.is(SPINDRIFT_SEND)) return true;
    constexpr unsigned kShown = SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE;
    return (completion.flags & kShown) == (send.request.flags & kShown) &&
           (!receive.has(SPINDRIFT_TAGGED) || completion.tag == send.request.tag) &&
           (!send.has(SPINDRIFT_HAS_VALUE) || completion.value == send.request.value);
}

// The message or notification of `op` has reached the program.
void note_delivery(Model& model, Op& op) {
    const std::uint32_t life = model.hosts[op.to].life;
    const std::uint32_t earlier = std::exchange(op.delivered_life, life);
    // Each try of one that was put off is a frame of its own, and a later life may be shown several of them.
    const bool tries_differ = !op.is(SPINDRIFT_MESSAGE_SEND) && !model.plan.keyed && op.target_life != life;
    if ((earlier == life && !tries_differ) || (earlier != 0 && !op.unconfirmed() && !may_run_again(model, op)))
        violate(model, "ran_twice", &op, op.match);
    if (op.failed_root != nullptr && !has_followed_its_root(op))
        violate(model, "ran_after_failure", &op, op.failed_root);
    op.touched = true;
}

void take(Model& model, Op& receive, Op& send) {
    note_delivery(model, send);
    if (send.match == nullptr) send.match = &receive;
    for (Op* older : model.hosts[receive.from].receives) {
        if (older->id < receive.id && older->is(SPINDRIFT_MESSAGE_RECEIVE) && fits(*older, send) &&
            !older->has(SPINDRIFT_PEEK | SPINDRIFT_MULTI) &&
            std::min(older->cancelled, older->deadline) > model.now()) {
            older->due = &send;
        }
    }
    if (send.live() || send.unconfirmed() || may_run_again(model, send)) return;
    if (send.status != SPINDRIFT_OK && send.status != SPINDRIFT_REMOTE_ERROR)
        violate(model, "failed_yet_delivered", &send, &receive);
    if (send.has(SPINDRIFT_MATCHED) && receive.posted > send.ended) violate(model, "ended_unmatched", &send, &receive);
}

}  // namespace

void fill_message(const Op& send) {
    if (has_id_in_payload(send)) store_be(send.buffer.data(), send.id);
}

bool fits(const Op& receive, const Op& send) {
    if (receive.is(SPINDRIFT_RECEIVE) || send.is(SPINDRIFT_SEND))
        return receive.is(SPINDRIFT_RECEIVE) && send.is(SPINDRIFT_SEND);
    const spindrift_op& wanted = receive.request;
    return wanted.queue == send.request.peer_queue && receive.has(SPINDRIFT_TAGGED) == send.has(SPINDRIFT_TAGGED) &&
           (!receive.has(SPINDRIFT_TAGGED) || ((wanted.tag ^ send.request.tag) & ~wanted.ignore) == 0) &&
           (!receive.has(SPINDRIFT_FROM_PEER) || (receive.to == send.from && wanted.peer_queue == send.request.queue));
}

bool is_owed(const Model& model, const Op& op) {
    const Host& target = model.hosts[op.to];
    if (op.delivered_life == target.life) return false;
    return op.live() || (op.status == SPINDRIFT_OK && op.target_life == target.life && target.down_at < op.posted);
}

void note_receive(Model& model, Op& receive) {
    Host& host = model.hosts[receive.from];
    receive.acquainted = receive.to < kHosts && host.paths[receive.to].answered_life == model.hosts[receive.to].life;
    if (receive.has(SPINDRIFT_PEEK)) {
        const auto waits = [&](const Op* send) {
            return send->is_send() && fits(receive, *send) && !send->live() && is_owed(model, *send) &&
                   std::ranges::none_of(host.receives, [&](const Op* other) { return fits(*other, *send); });
        };
        if (const auto found = std::ranges::find_if(host.owed, waits); found != host.owed.end()) receive.due = *found;
    }
    host.receives.push_back(&receive);
}

void check_receive(Model& model, Op& receive, const spindrift_completion& completion) {
    if (receive.due != nullptr &&
        (completion.status == SPINDRIFT_NOT_FOUND || completion.status == SPINDRIFT_CANCELLED ||
         completion.status == SPINDRIFT_TIMED_OUT)) {
        violate(model, "receive_passed_over", &receive, receive.due);
    }
    if (completion.status != SPINDRIFT_OK && completion.status != SPINDRIFT_TOO_LONG) return;
    if (receive.is(SPINDRIFT_RECEIVE) && completion.status == SPINDRIFT_TOO_LONG) {
        if (completion.length <= receive.length) violate(model, "wrong_message", &receive);
        return;
    }
    Host& host = model.hosts[receive.from];
    const std::uint64_t place = receive.has(SPINDRIFT_MULTI) ? completion.offset : 0;
    const MutableBytes room = receive.buffer.subspan(std::min<std::uint64_t>(place, receive.length));
    Op* send = find_send(model, receive, completion, room);
    const bool redeems = receive.has(SPINDRIFT_CLAIM) && !receive.has(SPINDRIFT_PEEK);
    if (send == nullptr || (redeems ? receive.partner->match != send : !fits(receive, *send)))
        return violate(model, "wrong_message", &receive, send);
    const bool has_completion = !receive.has(SPINDRIFT_QUIET) || completion.status != SPINDRIFT_OK;
    if (has_completion && !(describes(completion, receive, *send) && shows_sender(model, host, completion, *send)))
        violate(model, "wrong_completion", &receive, send);

    if (!receive.has(SPINDRIFT_PEEK | SPINDRIFT_DISCARD)) {
        const MutableBytes filled = room.first(std::min<std::size_t>(send->length, room.size()));
        const bool rest_may_differ = receive.has(SPINDRIFT_MULTI) || receive.is(SPINDRIFT_RECEIVE);
        if (!holds(filled, *send) || (completion.status == SPINDRIFT_TOO_LONG) != (filled.size() < send->length) ||
            (!rest_may_differ && !is_blank(room.subspan(filled.size())))) {
            violate(model, "wrong_bytes_received", &receive, send);
        }
    }
    if (receive.has(SPINDRIFT_PEEK) && !receive.has(SPINDRIFT_CLAIM | SPINDRIFT_DISCARD)) {
        if (send->delivered_life == host.life) violate(model, "ran_twice", send, &receive);
    } else if (!redeems) {
        take(model, receive, *send);
        receive.match = send;
        if (receive.has(SPINDRIFT_CLAIM) && !receive.has(SPINDRIFT_DISCARD)) host.claims.push_back(&receive);
    }
}

void check_notification(Model& model, Host& host, const spindrift_completion& completion) {
    Op* op = completion.value < model.ops.size() ? &model.ops[completion.value] : nullptr;
    if (op == nullptr || !op->is(SPINDRIFT_WRITE_NOTIFY) || op->to != host.index || op->key == nullptr)
        return violate(model, "unknown_completion", op);
    note_delivery(model, *op);
    if (!in_place(*op) && !may_run_again(model, *op) && !op->unconfirmed()) violate(model, "notified_without_data", op);
    if (completion.length != op->length) violate(model, "wrong_notification_length", op);
    if (completion.status != SPINDRIFT_OK || completion.context != op->request.key ||
        completion.offset != op->request.offset || !shows_sender(model, host, completion, *op)) {
        violate(model, "wrong_completion", op);
    }
}

void check_visitor_ids(Model& model, const Host& host) {
    for (const auto& [peer, address] : host.visitors_seen) {
        if (!names(model, host, peer, address)) violate(model, "peer_id_reused");
    }
}

// If a receive fits two messages of one stream and took the later, an older receive must have had the earlier.
void check_match_order(Model& model) {
    std::map<std::array<std::uint32_t, 4>, std::vector<const Op*>> streams;
    for (const Op& send : model.ops) {
        if (!send.is(SPINDRIFT_MESSAGE_SEND) || send.status != SPINDRIFT_OK || send.match == nullptr ||
            send.delivered_life != send.target_life) {
            continue;
        }
        auto& stream = streams[{send.sender, send.to, send.target_life, send.request.traffic_class}];
        for (const Op* earlier : std::span{stream}.last(std::min(stream.size(), kOrderWindow))) {
            if (send.match->id < earlier->match->id && fits(*send.match, *earlier))
                violate(model, "message_overtook", &send, earlier);
        }
        stream.push_back(&send);
    }
}

}  // namespace spindrift::model
