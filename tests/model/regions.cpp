#include <bit>

#include "tests/model/oracle.hpp"

namespace spindrift::model {
namespace {

std::uint64_t word_in(Bytes bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), bytes.size());
    return word;
}

template <typename Number, typename Bits>
Bits apply(const spindrift_op& request, Bits old) {
    const auto operand = static_cast<Bits>(request.value);
    const auto target = std::bit_cast<Number>(old);
    const auto value = std::bit_cast<Number>(operand);
    switch (request.atomic) {
        case SPINDRIFT_ADD:
            if constexpr (std::is_floating_point_v<Number>) return std::bit_cast<Bits>(target + value);
            return old + operand;
        case SPINDRIFT_MIN: return value < target ? operand : old;
        case SPINDRIFT_MAX: return value > target ? operand : old;
        case SPINDRIFT_AND: return old & operand;
        case SPINDRIFT_OR: return old | operand;
        case SPINDRIFT_XOR: return old ^ operand;
        case SPINDRIFT_SWAP: return operand;
        default: return old == static_cast<Bits>(request.compare) ? operand : old;
    }
}

std::uint64_t result_of(const spindrift_op& request, std::uint64_t old) {
    const auto half = static_cast<std::uint32_t>(old);
    switch (request.type) {
        case SPINDRIFT_UINT64: return apply<std::uint64_t>(request, old);
        case SPINDRIFT_INT64: return apply<std::int64_t>(request, old);
        case SPINDRIFT_DOUBLE: return apply<double>(request, old);
        case SPINDRIFT_UINT32: return apply<std::uint32_t>(request, half);
        case SPINDRIFT_INT32: return apply<std::int32_t>(request, half);
        default: return apply<float>(request, half);
    }
}

MutableBytes range_of(const Op& op) { return op.key->memory.subspan(op.request.offset, op.length); }
Bytes before(const Op& op, const Exposure& exposure) {
    return background(exposure.id).subspan(op.request.offset, op.length);
}

bool holds_all(const Op& op) {
    if (!op.is_atomic()) return same(range_of(op), payload(op.id, op.length));
    return word_in(range_of(op)) == result_of(op.request, word_in(before(op, op.key->exposures.back())));
}

bool holds_part(const Op& op, Bytes old) {
    const Bytes now = range_of(op);
    const Bytes sent = payload(op.id, op.length);
    for (std::size_t at = 0; at < now.size(); ++at) {
        if (now[at] != old[at] && now[at] != sent[at]) return false;
    }
    return !op.is_atomic();
}

// Notes what a write has done to the present region, and undoes it, so that a second run would show.
void harvest(Model& model, Op& op) {
    const Bytes old = before(op, op.key->exposures.back());
    const bool whole = holds_all(op);
    op.whole |= whole;
    if (same(range_of(op), old)) return;
    if (!whole && !holds_part(op, old)) violate(model, "wrong_bytes_written", &op);
    const std::uint32_t life = model.hosts[op.to].life;
    op.split |= std::exchange(op.touched_life, life) == life;
    op.touched = true;
    copy(old, range_of(op));
}

// A read or a fetch gives what one of the key's regions held.
void check_answer(Model& model, const Op& op, Bytes answer) {
    std::vector<Bytes> sources;
    for (const Exposure& exposure : op.key->exposures) {
        if (exposure.end_op <= op.id) continue;
        if (same(answer, before(op, exposure))) return;
        sources.push_back(before(op, exposure));
    }
    bool mixed = !sources.empty();
    for (std::size_t at = 0; at < answer.size(); ++at)
        mixed &= std::ranges::any_of(sources, [&](Bytes source) { return source[at] == answer[at]; });
    violate(model, mixed ? "read_split_over_regions" : "wrong_bytes_read", &op);
}

}  // namespace

bool in_place(const Op& op) { return op.whole || (op.key != nullptr && !op.key->memory.empty() && holds_all(op)); }

bool kept_its_region(const Op& op) {
    return op.key != nullptr && !op.key->memory.empty() && op.key->exposures.back().first_op <= op.id;
}

// A restarted target cannot tell an old frame from a new one, unless there is a key.
bool may_run_again(const Model& model, const Op& op) {
    const Host& target = model.hosts[op.to];
    return op.target_life != target.life && (!model.plan.keyed || op.ended >= target.down_at);
}

void check_access(Model& model, Op& op, const spindrift_completion& completion) {
    const bool succeeded = op.status == SPINDRIFT_OK;
    if (op.is(SPINDRIFT_READ)) op.touched = !is_blank(op.buffer);
    if (op.key == nullptr) return;
    --op.key->under_way;
    if (op.writes() && !op.key->memory.empty()) harvest(model, op);
    if (!succeeded) return;
    if (op.is(SPINDRIFT_READ)) return check_answer(model, op, op.buffer);
    // A notifying write that was put off starts again, and may then find a later region.
    const bool started_again =
        op.is(SPINDRIFT_WRITE_NOTIFY) && !op.has(SPINDRIFT_PIECES | SPINDRIFT_ORDERED) && op.whole;
    if (op.split && !started_again) return violate(model, "write_split_over_regions", &op);
    if (!op.whole) return violate(model, "false_success", &op);
    if (op.is(SPINDRIFT_FETCH_ATOMIC) && !op.has(SPINDRIFT_QUIET))
        check_answer(model, op, std::as_bytes(std::span{&completion.value, 1}).first(op.length));
}

void check_region(Model& model, Key& key) {
    for (Op* op : key.ops) {
        if (!op->writes()) continue;
        const bool changed = !same(range_of(*op), before(*op, key.exposures.back()));
        if (changed && !op->live() && !may_run_again(model, *op)) {
            if (op->failed_root != nullptr && !has_followed_its_root(*op))
                violate(model, "ran_after_failure", op, op->failed_root);
            if (op->status == SPINDRIFT_OK) violate(model, "ran_twice", op);
            if (op->status != SPINDRIFT_OK && !op->unconfirmed()) violate(model, "landed_after_stop", op);
            if (op->unconfirmed() && op->is_atomic() && op->touched_life == model.hosts[op->to].life)
                violate(model, "ran_twice", op);
        }
        if (changed || op->live()) harvest(model, *op);
    }
    if (!same(key.memory, background(key.exposures.back().id))) violate(model, "stray_bytes");
}

void check_region_count(Model& model, const Key& key, std::uint64_t count) {
    std::uint64_t least = 0;
    std::uint64_t most = 0;
    for (const Op* op : key.ops) {
        const bool certain = op->status == SPINDRIFT_OK && kept_its_region(*op);
        least += certain ? 1 : 0;
        // Beside its pieces, a scattered operation has an empty message before them, and one that notifies.
        most += op->has(SPINDRIFT_PIECES) ? op->request.length + 2 : 1;
    }
    if (count < least || count > most) violate(model, count < least ? "region_count_low" : "region_count_high");
}

}  // namespace spindrift::model
