#include "tests/model/oracle.hpp"

namespace spindrift::model {
namespace {

constexpr std::size_t kReserve = 64;  // beyond max-operations, for peers that have few under way

// For two operations of one path.
bool depends(const Op& later, const Op& earlier) {
    return later.fences > earlier.fences || (earlier.writes() && earlier.has(SPINDRIFT_ORDERED) && later.in_order() &&
                                             later.request.traffic_class == earlier.request.traffic_class);
}

// Then the target's word says nothing of its last life.
bool met_restart(const Model& model, const Op& op) {
    return op.to < kHosts && op.target_life != model.hosts[op.to].life;
}

// A flag that has left with its data shares the data's unknown outcome.
bool is_flag_in_doubt(const Op& op) {
    return (op.is(SPINDRIFT_ATOMIC) || op.is(SPINDRIFT_WRITE_NOTIFY)) && op.follows_fence && op.unconfirmed();
}

// Whether the operation has a cause for its failure. Dependencies are judged when their roots are known.
bool has_cause(const Model& model, const Op& op) {
    const bool matched = op.is(SPINDRIFT_MESSAGE_RECEIVE) && !op.hopeless;  // then its send is judged instead
    if (is_flag_in_doubt(op) && op.failed_root != nullptr) return true;
    switch (op.status) {
        case SPINDRIFT_OK: return true;
        case SPINDRIFT_DEPENDENCY_FAILED: return !op.is_receive();
        case SPINDRIFT_NOT_FOUND: return op.has(SPINDRIFT_PEEK);
        case SPINDRIFT_BAD_KEY:
            return op.is_rma() && op.to < kHosts && (!kept_its_region(op) || model.hosts[op.to].closing);
        case SPINDRIFT_NO_ENDPOINT:
            // The answer to an earlier operation may still have been on its way.
            return matched || (op.to < kHosts && model.hosts[op.to].down_at + kPeerTimeout / 8 >= op.posted) ||
                   (op.is(SPINDRIFT_MESSAGE_SEND) && met_restart(model, op));
        case SPINDRIFT_NO_RECEIVE:
            return op.is(SPINDRIFT_SEND) && op.ended >= std::min(op.deadline, op.posted + kPeerTimeout);
        case SPINDRIFT_TOO_LONG: return op.is_receive() || (op.is(SPINDRIFT_SEND) && op.length > kShortReceive);
        case SPINDRIFT_REMOTE_ERROR:
            return matched || (op.is(SPINDRIFT_MESSAGE_SEND) && (troubled(model, op) || may_be_refused(model, op)));
        case SPINDRIFT_CANCELLED:
        case SPINDRIFT_CANCELLED_UNCONFIRMED: return op.cancelled != kNever;
        case SPINDRIFT_TIMED_OUT:
        case SPINDRIFT_TIMED_OUT_UNCONFIRMED: return op.ended >= op.deadline;
        case SPINDRIFT_CLOSED: return model.hosts[op.from].closing;
        case SPINDRIFT_KEY_MISMATCH: return model.plan.keyed && (matched || troubled(model, op));
        // Replayed ACKs make a dead peer seem to answer all but the large packets.
        case SPINDRIFT_MTU_MISMATCH: return model.plan.replays && (matched || troubled(model, op));
        case SPINDRIFT_PEER_TIMEOUT: return matched || troubled(model, op);
        case SPINDRIFT_PEER_RESET:
            if (op.hopeless) return op.to < kHosts && model.hosts[op.to].down_at >= op.posted;
            // A receiver whose receipt is refused forgets the message.
            return matched || troubled(model, op) || (op.is(SPINDRIFT_MESSAGE_SEND) && may_be_refused(model, op));
        case SPINDRIFT_PEER_BUSY: return matched || may_be_refused(model, op);
        default: return op.status == op.refusal;
    }
}

// For an operation that has ended, and whose root has failed.
void check_not_applied(Model& model, const Op& op) {
    if (is_flag_in_doubt(op) && op.failed_root->unconfirmed()) return;
    if (op.touched || op.status == SPINDRIFT_OK) return violate(model, "ran_after_failure", &op, op.failed_root);
    if (op.status < SPINDRIFT_CANCELLED && op.status != SPINDRIFT_NO_ENDPOINT)
        violate(model, "sent_after_failure", &op, op.failed_root);
}

// All that follows the root on its path was posted before the program could know.
void spread_failure(Model& model, const Op& root) {
    if (root.status == SPINDRIFT_DEPENDENCY_FAILED || (root.is(SPINDRIFT_FENCE) && !root.unconfirmed())) return;
    const bool may_have_landed = root.unconfirmed() || met_restart(model, root);
    for (Op* op = root.next_on_path; op != nullptr; op = op->next_on_path) {
        if (op->failed_root != nullptr || !depends(*op, root)) continue;
        op->may_fail_with_root = true;
        // Without the target's word, an ordered root may have landed after all; check_flags() sees to that.
        if (root.status == kAbandoned || (may_have_landed && op->fences == root.fences)) continue;
        op->failed_root = &root;
        if (!op->live()) check_not_applied(model, *op);
    }
}

void check_counter(Model& model, const Op& op) {
    spindrift_endpoint* endpoint = model.hosts[op.from].endpoint;
    spindrift_counts counts{};
    spindrift_op_counter_read(endpoint, op.request.counter, &counts);
    spindrift_op_counter_close(endpoint, op.request.counter);
    const bool succeeded = op.status == SPINDRIFT_OK;
    if (counts.successes != (succeeded ? 1 : 0) || counts.failures != (succeeded ? 0 : 1))
        violate(model, "wrong_count", &op);
}

// One that has ended ahead of its packets keeps its room until they are settled, and one that was stopped behind
// others keeps its place among them.
bool may_linger(const Model& model, const Op& op) {
    const bool stopped = std::min(op.cancelled, op.deadline) <= op.ended;
    if (!stopped && !op.is(SPINDRIFT_MESSAGE_SEND)) return false;
    const std::vector<Op*>& live = model.hosts[op.from].paths[op.to].live;
    if (stopped && !live.empty() && live.front()->id < op.id) return true;
    // Its packets stay unanswered for as long as the target refuses the ordered connection that carries them.
    const bool refused = op.unconfirmed() && may_be_refused(model, op);
    const bool prompt = !model.plan.few_connections && !troubled(model, op) && !refused;
    // Time for which its host was not polled does not count towards a timeout.
    return model.now() <
           std::max(op.ended, model.hosts[op.from].frozen_at) + (prompt ? kPeerTimeout / 4 : 3 * kPeerTimeout);
}

void end(Model& model, Op& op, const spindrift_completion& completion) {
    Host& host = model.hosts[op.from];
    op.status = completion.status;
    op.ended = model.now();
    trace(model, "ends", op.from, &op);
    --host.live;
    if (op.has(SPINDRIFT_QUIET)) std::erase(host.quiet, &op);
    if (op.rotation != 0) std::rotate(op.buffer.begin(), op.buffer.end() - op.rotation, op.buffer.end());

    if (op.is_receive()) {
        std::erase(host.receives, &op);
        check_receive(model, op, completion);
    } else {
        Path& path = host.paths[op.to];
        if (path.live.front() == &op) path.oldest_since = op.ended;
        path.live.erase(std::ranges::find(path.live, &op));
        if (op.status == SPINDRIFT_OK && (op.is(SPINDRIFT_MESSAGE_SEND) || (op.is_rma() && !model.plan.local)))
            path.answered_life = op.target_life;
        if (op.is(SPINDRIFT_WRITE_NOTIFY) && op.in_order()) path.ordered_notify_ended = op.ended;
        if (op.is_rma()) check_access(model, op, completion);
        // A claim shows only the header, and the fetch of the bytes may still fail.
        const bool only_claimed =
            op.status == SPINDRIFT_REMOTE_ERROR && op.match != nullptr && op.match->has(SPINDRIFT_PEEK);
        if (op.is_send() && op.touched && op.status != SPINDRIFT_OK && !op.unconfirmed() && !troubled(model, op) &&
            !only_claimed)
            violate(model, "failed_yet_delivered", &op, op.match);
        if (op.status == SPINDRIFT_DEPENDENCY_FAILED && op.touched && !(op.in_order() && met_restart(model, op)))
            violate(model, "ran_after_failure", &op);
        if (op.failed_root != nullptr) check_not_applied(model, op);
        if (op.status != SPINDRIFT_OK) spread_failure(model, op);
        if (may_linger(model, op) && op.status != kAbandoned) host.lingering.push_back(&op);
    }
    Arena::take_back(std::exchange(op.buffer, {}));
    Arena::take_back(op.pieces);
}

}  // namespace

void note_post(Model& model, Op& op) {
    Host& host = model.hosts[op.from];
    op.status = kUnderWay;
    op.posted = model.now();
    if (op.request.timeout_ns != 0) op.deadline = op.posted + Duration{op.request.timeout_ns};
    op.sender = host.address;
    ++model.posted;
    ++host.live;
    host.reaped = false;
    if (op.has(SPINDRIFT_QUIET)) host.quiet.push_back(&op);
    if (op.has(SPINDRIFT_INJECT)) Arena::take_back(std::exchange(op.buffer, {}));
    if (op.is_receive()) return note_receive(model, op);

    Path& path = host.paths[op.to];
    op.follows_fence = std::exchange(path.ends_with_fence, op.is(SPINDRIFT_FENCE));
    op.fences = path.fences += op.is(SPINDRIFT_FENCE) ? 1 : 0;
    if (path.live.empty()) path.oldest_since = op.posted;
    path.live.push_back(&op);
    op.unfenced = path.live.front()->fences == op.fences && !path.live.front()->is(SPINDRIFT_FENCE);
    if (path.newest != nullptr) path.newest->next_on_path = &op;
    path.newest = &op;
    if (op.to >= kHosts) return;

    Host& target = model.hosts[op.to];
    op.target_life = target.life;
    if (op.is_send() || op.is(SPINDRIFT_WRITE_NOTIFY)) target.owed.push_back(&op);
    if (op.key == nullptr) return;
    op.key->ops.push_back(&op);
    ++op.key->under_way;
    if (op.writes() && op.length != 0 && (!op.unfenced || op.in_order())) target.flags.push_back(&op);
}

void check_refusal(Model& model, const Op& op, spindrift_status status) {
    Host& host = model.hosts[op.from];
    std::erase_if(host.lingering, [&](const Op* each) { return !may_linger(model, *each); });
    const std::size_t limit = model.plan.limits.operations;
    std::size_t most_taken = host.live + host.lingering.size();
    for (const Path& path : host.paths) {  // these may linger already, beside a completion that has not been polled
        most_taken += std::ranges::count_if(path.live, [&](const Op* each) {
            return std::min(each->cancelled, each->deadline) <= model.now() ||
                   (each->is(SPINDRIFT_MESSAGE_SEND) && host.dry_at < model.now());
        });
    }
    if (status != SPINDRIFT_TRY_AGAIN || most_taken < limit) return violate(model, "post_refused", &op);
    const bool others_fill_it = !op.is_receive() && host.paths[op.to].live.empty() &&
                                std::ranges::count(host.lingering, op.to, &Op::to) == 0 &&
                                host.live - host.receives.size() >= limit && host.receives.size() < limit;
    if (others_fill_it && host.reaped && op.to < kHosts && most_taken < limit + kReserve)
        violate(model, "post_blocked_by_other_peer", &op);
}

void check_completion(Model& model, Host& host, const spindrift_completion& completion) {
    if (completion.verb == SPINDRIFT_NOTIFICATION) return check_notification(model, host, completion);
    if (completion.context >= model.ops.size()) return violate(model, "unknown_completion");
    Op* named = &model.ops[completion.context];
    if (named->has(SPINDRIFT_PEEK) && named->partner != nullptr) named = named->partner;
    Op& op = *named;
    if (!op.live() || op.from != host.index) return violate(model, "ended_twice", &op);
    if (completion.verb != op.request.verb) violate(model, "wrong_completion", &op);
    if ((completion.flags & SPINDRIFT_MORE) != 0)
        return op.has(SPINDRIFT_MULTI) ? check_receive(model, op, completion) : violate(model, "wrong_completion", &op);

    end(model, op, completion);
    if (!has_cause(model, op)) violate(model, "failed_without_cause_" + std::to_string(op.status), &op);
    if (op.status == SPINDRIFT_OK && (op.refusal != SPINDRIFT_OK || (op.to >= kHosts && op.is_send())))
        violate(model, "false_success", &op);
    if (op.status == SPINDRIFT_OK && !op.is_receive() && !op.has(SPINDRIFT_QUIET) &&
        (completion.length != op.length || completion.peer != op.request.peer)) {
        violate(model, "wrong_completion", &op);
    }
    if (op.is(SPINDRIFT_FENCE) && (op.status == SPINDRIFT_OK || op.status == SPINDRIFT_DEPENDENCY_FAILED) &&
        std::min(op.cancelled, op.deadline) > op.ended) {
        host.ended_fences.push_back(&op);
    }
    if (op.request.counter != 0) check_counter(model, op);
    check_punctual(model, op);
}

void abandon(Model& model, Op& op) { end(model, op, {.status = kAbandoned}); }

void check_fences(Model& model, Host& host) {
    for (const Op* fence : host.ended_fences) {
        const std::vector<Op*>& live = host.paths[fence->to].live;
        if (!live.empty() && live.front()->id < fence->id) violate(model, "fence_ended_early", fence, live.front());
    }
    host.ended_fences.clear();
}

// The target's view of "data, then flag".
bool has_followed_its_root(const Op& op) {
    const Op& root = *op.failed_root;
    return is_flag_in_doubt(op) && root.unconfirmed() && (!root.writes() || in_place(root) || !kept_its_region(root));
}

void check_flags(Model& model, Host& target) {
    std::erase_if(target.flags, [&](const Op* flag) {
        if (!flag->live() || flag->key->memory.empty()) return !flag->live();
        const std::uint64_t at = flag->request.offset;
        if (flag->key->memory[at] == background(flag->key->exposures.back().id)[at]) return false;
        for (const Op* data : model.hosts[flag->from].paths[flag->to].live) {
            if (data == flag) break;
            if (data->writes() && !data->may_fail_with_root && depends(*flag, *data) && !in_place(*data))
                violate(model, "flag_without_data", flag, data);
        }
        return true;
    });
}

void check_roots(Model& model) {
    for (const Op& op : model.ops) {
        if (op.status == SPINDRIFT_DEPENDENCY_FAILED && !op.may_fail_with_root)
            violate(model, "failed_without_root", &op);
    }
}

}  // namespace spindrift::model
