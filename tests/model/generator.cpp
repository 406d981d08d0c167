#include "tests/model/generator.hpp"

#include <bit>

#include "tests/model/cluster.hpp"
#include "tests/model/oracle.hpp"

namespace spindrift::model {
namespace {

constexpr std::uint32_t kLongestSend = 1200;
constexpr std::uint32_t kMostPieces = 4;
constexpr std::uint32_t kTopics = 3;                        // in the low half of a tag
constexpr std::uint64_t kAnyId = std::uint64_t{~0U} << 32;  // the high half is the send's id
constexpr std::uint64_t kNoSuchKey = std::uint64_t{1} << 47;

void set(Op& op, unsigned flags, bool wanted = true) {
    if (wanted) op.request.flags = static_cast<std::uint16_t>(op.request.flags | flags);
}

Op& draft(Model& model, const Host& host, int verb, std::uint32_t to) {
    const auto id = static_cast<std::uint32_t>(model.ops.size());
    Op& op = model.ops.emplace_back(Op{id, host.index, to});
    op.request = {.verb = static_cast<std::uint8_t>(verb), .peer = host.paths[to].peer, .context = id};
    return op;
}

void lend_buffer(Model& model, Op& op, std::uint32_t length) {
    op.length = length;
    op.buffer = model.arena.lend(length, op.id);
    op.request.buffer = op.buffer.data();
    op.request.length = length;
    if (op.is_receive() || op.is(SPINDRIFT_READ)) return;
    copy(payload(op.id, length), op.buffer);
    if (op.is_send()) fill_message(op);
}

// The buffer is rotated, so that pieces which follow each other in the operation do not in memory.
void scatter(Model& model, Op& op) {
    std::array<std::uint32_t, kMostPieces + 1> cuts{};
    const std::uint32_t count = 1 + model.random.below(kMostPieces);
    for (std::uint32_t index = 1; index < count; ++index) {
        cuts.at(index) = cuts.at(index - 1) + model.random.below(op.length - cuts.at(index - 1) + 1);
    }
    cuts.at(count) = op.length;
    op.rotation = cuts.at(model.random.below(count));
    std::rotate(op.buffer.begin(), op.buffer.begin() + op.rotation, op.buffer.end());

    op.pieces = model.arena.lend(count * sizeof(spindrift_piece), op.id);
    const std::span pieces{reinterpret_cast<spindrift_piece*>(op.pieces.data()), count};
    for (std::uint32_t index = 0; index < count; ++index) {
        const std::uint32_t start = cuts.at(index);
        const std::uint32_t place = start >= op.rotation ? start - op.rotation : start + op.length - op.rotation;
        pieces[index] = {op.buffer.data() + place, cuts.at(index + 1) - start, start};
    }
    if (op.is_rma()) std::rotate(pieces.begin(), pieces.begin() + model.random.below(count), pieces.end());
    set(op, SPINDRIFT_PIECES);
    op.request.buffer = pieces.data();
    op.request.length = count;
}

std::uint32_t draw_length(const Model& model, Random& random, const Mix& mix) {
    const std::uint32_t mtu = model.plan.payload_mtu;
    if (!random.chance(mix.large)) return random.below(random.chance(0.9) ? 40 : 300);
    if (random.chance(0.3)) return mtu * (1 + random.below(2)) - 1 + random.below(3);
    return random.chance(0.9) ? random.below(2000) : SPINDRIFT_EAGER_LIMIT - 1 + random.below(3);
}

void add_extras(Model& model, Op& op, Random& shape, const Mix& mix, bool may_be_quiet = true) {
    set(op, SPINDRIFT_QUIET, shape.chance(mix.quiet) && may_be_quiet);
    if (op.has(SPINDRIFT_QUIET) || (shape.chance(mix.counted) && !op.has(SPINDRIFT_MULTI)))
        spindrift_op_counter_open(model.hosts[op.from].endpoint, &op.request.counter);
    if (shape.chance(mix.deadline)) op.request.timeout_ns = 1 + shape.below(1U << (12 + shape.below(15)));
}

void make_atomic(Model& model, Op& op, Random& shape) {
    spindrift_op& request = op.request;
    request.type = static_cast<std::uint8_t>(shape.below(SPINDRIFT_DOUBLE + 1));
    const bool floating = request.type >= SPINDRIFT_FLOAT;
    request.atomic = static_cast<std::uint8_t>(shape.below(floating ? SPINDRIFT_MAX + 1 : SPINDRIFT_COMPARE_SWAP + 1));
    op.length = request.type <= SPINDRIFT_INT64 || request.type == SPINDRIFT_DOUBLE ? 8 : 4;
    request.value = model.random.next() >> (64 - 8 * op.length);
    if (floating) request.value &= 0xbfff'ffff'bfff'ffff;  // never a NaN
}

// Gives the operation a range of its own in one of the target's regions, or else a reason to be refused.
void aim(Model& model, Op& op, Random& shape, const Mix& mix) {
    spindrift_op& request = op.request;
    request.key = kNoSuchKey;
    op.refusal = SPINDRIFT_BAD_KEY;
    if (op.to >= kHosts) return;
    const std::vector<Key*>& keys = model.hosts[op.to].keys;
    const unsigned needed = (op.is_atomic() || op.is(SPINDRIFT_READ) ? unsigned{SPINDRIFT_REMOTE_READ} : 0U) |
                            (op.writes() ? unsigned{SPINDRIFT_REMOTE_WRITE} : 0U);
    const bool invalid = model.random.chance(mix.invalid);
    const std::uint32_t first = shape.below(static_cast<std::uint32_t>(keys.size()));
    for (std::size_t tried = 0; tried < keys.size(); ++tried) {
        Key& key = *keys[(first + tried) % keys.size()];
        const bool allowed = (key.rights & needed) == needed;
        if (key.used + op.length + 8 > kRegionSize || (!allowed && !invalid)) continue;
        if (invalid && allowed && model.random.chance(0.3)) return;
        request.key = key.value;
        request.offset = op.is_atomic() ? (key.used + 7) / 8 * 8 : key.used;
        key.used = static_cast<std::uint32_t>(request.offset) + op.length;
        op.refusal = !invalid         ? SPINDRIFT_OK
                     : !allowed       ? SPINDRIFT_NO_RIGHT
                     : op.is_atomic() ? SPINDRIFT_MISALIGNED
                                      : SPINDRIFT_BAD_RANGE;
        if (op.refusal == SPINDRIFT_MISALIGNED) request.offset = 1;
        if (op.refusal == SPINDRIFT_BAD_RANGE) request.offset = kRegionSize + 1 - op.length;
        if (invalid) return;
        op.key = &key;
        if (op.is_atomic() && model.random.chance(0.5))
            std::memcpy(&request.compare, &background(key.exposures.back().id)[request.offset], op.length);
        return;
    }
}

void make_message(Model& model, Op& op, Random& shape, const Mix& mix) {
    spindrift_op& request = op.request;
    const bool paired = op.to < kHosts && model.hosts[op.to].runs() && shape.chance(mix.paired);
    request.peer_queue = paired ? kPaired : shape.chance(0.5) ? kIdInPayload : kIdInHeader;
    request.queue = request.peer_queue;
    set(op, SPINDRIFT_TAGGED, paired || shape.chance(0.5));
    set(op, SPINDRIFT_HAS_VALUE, shape.chance(0.5) || (request.queue == kIdInHeader && !op.has(SPINDRIFT_TAGGED)));
    set(op, SPINDRIFT_MATCHED, shape.chance(0.1));
    set(op, SPINDRIFT_DEFERRABLE, shape.chance(0.1));
    if (op.has(SPINDRIFT_TAGGED)) request.tag = std::uint64_t{op.id} << 32 | model.random.below(kTopics);
    request.value = op.id;
    const std::uint32_t length =
        mix.floods && !paired ? std::uint32_t{SPINDRIFT_EAGER_LIMIT} : draw_length(model, shape, mix);
    lend_buffer(model, op, std::max(length, request.queue == kIdInPayload ? kIdSize : 0U));
}

int draw_verb(Random& random, const Mix& mix) {
    std::uint32_t total = 0;
    for (const std::uint32_t weight : mix.verbs) total += weight;
    int verb = 0;
    for (std::uint32_t pick = random.below(total); pick >= mix.verbs.at(verb); ++verb) pick -= mix.verbs.at(verb);
    return verb;
}

std::uint32_t draw_target(const Host& host, Random& random, const Mix& mix) {
    if (random.chance(mix.to_ghost)) return kHosts + random.below(kGhosts);
    if (host.index == kVisitor) return random.below(kResidents);
    return random.chance(mix.to_self) ? host.index : (host.index + 1 + random.below(kResidents - 1)) % kResidents;
}

Op& draft_receive(Model& model, const Host& host, std::uint32_t from, std::uint16_t queue, bool tagged) {
    Op& op = draft(model, host, SPINDRIFT_MESSAGE_RECEIVE, from);
    op.request.queue = op.request.peer_queue = queue;
    set(op, SPINDRIFT_TAGGED, tagged);
    op.request.ignore = tagged ? ~std::uint64_t{0} : 0;
    return op;
}

// `length` is that of the message that it hopes for.
void vary_receive(Model& model, Op& op, std::uint64_t tag, std::uint32_t length, const Mix& mix) {
    Random& random = model.random;
    const bool id_in_payload = op.request.queue == kIdInPayload;
    if (op.has(SPINDRIFT_TAGGED)) {
        op.request.tag = tag;
        op.request.ignore = std::array{std::uint64_t{0}, kAnyId, op.request.ignore}.at(random.below(3));
    }
    set(op, SPINDRIFT_FROM_PEER, op.to != kVisitor && random.chance(0.3));
    set(op, SPINDRIFT_WATCH, op.has(SPINDRIFT_FROM_PEER) && random.chance(mix.watch));
    length = std::max(kIdSize, random.chance(0.1) ? random.below(length + 1) : length + random.below(64));
    if (!id_in_payload && random.chance(0.2)) {
        set(op, SPINDRIFT_PEEK | std::array<unsigned, 3>{0, SPINDRIFT_CLAIM, SPINDRIFT_DISCARD}.at(random.below(3)));
        length = 0;
    } else if (!op.has(SPINDRIFT_TAGGED) && random.chance(0.15)) {
        set(op, SPINDRIFT_MULTI);
        op.request.offset = kIdSize + random.below(64);
        length += 100;
    }
    lend_buffer(model, op, length);
    add_extras(model, op, random, mix, id_in_payload && !op.has(SPINDRIFT_MULTI));
}

Op& draft_plain_receive(Model& model, const Host& host, const Mix& mix) {
    Op& op = draft(model, host, SPINDRIFT_RECEIVE, host.index);
    lend_buffer(model, op, model.random.chance(0.2) ? kShortReceive : kLongestSend);
    if (model.random.chance(mix.pieces)) scatter(model, op);
    add_extras(model, op, model.random, mix);
    return op;
}

// One that waits for a message yet to be sent, or only watches a peer.
Op& draft_early_receive(Model& model, const Host& host, const Mix& mix) {
    Random& random = model.random;
    const std::uint32_t from = draw_target(host, random, mix);
    if (random.chance(mix.watch)) {
        Op& op = draft_receive(model, host, from, kQueues, false);
        set(op, SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH);
        op.hopeless = true;
        return op;
    }
    Op& op = draft_receive(model, host, from, random.chance(0.5) ? kIdInPayload : kIdInHeader, random.chance(0.5));
    vary_receive(model, op, random.below(kTopics), draw_length(model, random, mix), mix);
    op.request.ignore |= op.has(SPINDRIFT_TAGGED) ? kAnyId : 0;
    return op;
}

// Operations from equal `shape`s are alike, which is what a batch's fast path needs.
Op& draft_any(Model& model, const Host& host, Random shape, const Mix& mix, std::optional<int> wanted = {}) {
    const int drawn = draw_verb(shape, mix);
    const int verb = wanted.value_or(drawn);
    if (verb == SPINDRIFT_RECEIVE) return draft_plain_receive(model, host, mix);
    if (verb == SPINDRIFT_MESSAGE_RECEIVE) return draft_early_receive(model, host, mix);
    Op& op = draft(model, host, verb, draw_target(host, shape, mix));
    op.request.traffic_class = static_cast<std::uint8_t>(shape.below(mix.classes));
    if (op.is_atomic()) {
        make_atomic(model, op, shape);
    } else if (verb == SPINDRIFT_MESSAGE_SEND) {
        make_message(model, op, shape, mix);
    } else if (verb != SPINDRIFT_FENCE) {
        const std::uint32_t length = draw_length(model, shape, mix);
        lend_buffer(model, op, verb == SPINDRIFT_SEND ? std::clamp(length, kIdSize, kLongestSend) : length);
        if (shape.chance(mix.pieces)) scatter(model, op);
    }
    if (op.is_rma()) aim(model, op, shape, mix);
    if (verb == SPINDRIFT_WRITE_NOTIFY) {
        op.request.value = op.id;
        op.request.queue = static_cast<std::uint16_t>(shape.below(3));
        op.request.peer_queue = static_cast<std::uint16_t>(shape.below(3));
    }
    if ((op.writes() || verb == SPINDRIFT_MESSAGE_SEND) && !op.has(SPINDRIFT_PIECES)) {
        set(op, SPINDRIFT_ORDERED, shape.chance(mix.ordered));
        set(op, SPINDRIFT_INJECT, shape.chance(mix.inject) && op.length <= SPINDRIFT_INJECT_LIMIT);
    }
    add_extras(model, op, shape, mix);
    return op;
}

bool post_one(Model& model, Op& op) { return post(model, std::array{&op}) == 1; }

void pair_up(Model& model, Op& send) {
    Op& receive = draft_receive(model, model.hosts[send.to], send.from, kPaired, true);
    receive.request.tag = send.request.tag;
    receive.request.ignore = 0;
    lend_buffer(model, receive, send.length);
    if (post_one(model, receive)) send.partner = &receive;
}

}  // namespace

Mix draw_mix(Random& random) {
    const auto sometimes = [&](double often, double most) {
        return random.chance(often) ? most * random.fraction() : 0;
    };
    Mix mix{.classes = random.chance(0.6) ? 1 : 1 + random.below(SPINDRIFT_TRAFFIC_CLASSES),
            .batch = 1 + random.below(16),
            .large = sometimes(0.5, 0.2),
            .pieces = sometimes(0.4, 0.4),
            .ordered = sometimes(0.4, 1),
            .quiet = sometimes(0.3, 0.5),
            .inject = sometimes(0.3, 1),
            .counted = sometimes(0.2, 0.5),
            .deadline = sometimes(0.3, 0.3),
            .invalid = sometimes(0.3, 0.1),
            .to_ghost = sometimes(0.1, 0.3),
            .to_self = sometimes(0.1, 0.3),
            .paired = sometimes(0.5, 0.5),
            .watch = sometimes(0.4, 0.5),
            .floods = random.chance(0.01)};
    for (std::uint32_t& weight : mix.verbs) weight = random.chance(0.6) ? random.below(16) : 0;
    mix.verbs[SPINDRIFT_WRITE] += 2;
    mix.verbs[SPINDRIFT_MESSAGE_SEND] *= mix.floods ? 8 : 2;
    mix.verbs[SPINDRIFT_NOTIFICATION] = 0;
    for (const int verb :
         std::array<int, 4>{SPINDRIFT_SEND, SPINDRIFT_RECEIVE, SPINDRIFT_FENCE, SPINDRIFT_MESSAGE_RECEIVE})
        mix.verbs.at(verb) /= 4;
    return mix;
}

void post_some(Model& model, Host& host, const Mix& mix) {
    // One more than there is room for, so that the limit is met without drafting much in vain.
    const std::size_t limit = model.plan.limits.operations;
    const std::size_t count =
        std::min<std::size_t>(1 + model.random.below(mix.batch), limit + 1 - std::min(limit, host.live));
    std::array<Op*, 16> batch{};
    const bool alike = model.random.chance(0.3);
    const Random shape{model.random.next()};
    // Data, fence and flag for one target, which may go as a synchronised group.
    const bool grouped = alike && count >= 3 && mix.verbs[SPINDRIFT_FENCE] != 0 && model.random.chance(0.5);
    for (std::size_t index = 0; index < count; ++index) {
        const int last = Random{shape}.next() % 2 == 0 ? SPINDRIFT_ATOMIC : SPINDRIFT_WRITE_NOTIFY;
        const int verb = index + 1 == count ? last : index + 2 == count ? SPINDRIFT_FENCE : SPINDRIFT_WRITE;
        batch.at(index) = &draft_any(model, host, alike ? shape : Random{model.random.next()}, mix,
                                     grouped && model.random.chance(0.95) ? std::optional{verb} : std::nullopt);
    }
    for (Op* op : std::span{batch}.first(count)) {
        if (op->is(SPINDRIFT_MESSAGE_SEND) && op->request.queue == kPaired) pair_up(model, *op);
    }
    post(model, std::span{batch}.first(count));
}

void post_receive_for(Model& model, const Op& send, const Mix& mix) {
    const Host& host = model.hosts[send.to];
    if (send.is(SPINDRIFT_SEND)) {
        post_one(model, draft_plain_receive(model, host, mix));
    } else if (send.request.queue != kPaired) {
        Op& op = draft_receive(model, host, send.from, send.request.queue, send.has(SPINDRIFT_TAGGED));
        vary_receive(model, op, send.request.tag, send.length, mix);
        post_one(model, op);
    }
}

bool post_wildcard_for(Model& model, const Op& send) {
    const Host& host = model.hosts[send.to];
    if (send.is(SPINDRIFT_SEND)) return post_one(model, draft_plain_receive(model, host, {}));
    Op& op = draft_receive(model, host, host.index, send.request.queue, send.has(SPINDRIFT_TAGGED));
    lend_buffer(model, op, std::max(send.length, kIdSize));
    return post_one(model, op);
}

void redeem_claim(Model& model, Host& host) {
    Op& peek = *host.claims.back();
    Op& op = draft_receive(model, host, peek.to, kIdInHeader, peek.has(SPINDRIFT_TAGGED));
    set(op, SPINDRIFT_CLAIM);
    set(op, SPINDRIFT_DISCARD, model.random.chance(0.2));
    op.request.context = peek.id;
    op.partner = &peek;
    lend_buffer(model, op, peek.match->length);
    if (!post_one(model, op)) return;
    peek.partner = &op;
    host.claims.pop_back();
}

}  // namespace spindrift::model
