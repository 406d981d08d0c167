// The part of Initiator that sends again what a target has put off: for want of a receive or of room for a
// notification, until its next generation, or until it asks for a deferred send.
#include "base/random.hpp"
#include "ses/initiator.hpp"

namespace spindrift::ses {
namespace {

using namespace std::chrono_literals;
using Code = wire::ReturnCode;

constexpr Duration kFirstRetry = 10us;
// Between those that one peer puts off for long, or thousands would fill the link.
constexpr Duration kRetrySpacing = 20us;
constexpr std::uint8_t kMostRetryDoublings = 8;

}  // namespace

bool Initiator::was_put_off(const Operation& operation) {
    const spindrift_op& request = operation.request;
    if (!is_put_off(operation.error) || operation.stopped != SPINDRIFT_OK) return false;
    // No element may be applied twice. Its range check has left `piece` at zero.
    if (is_vector(request) && operation.refused.packets < operation.piece) return false;
    if (operation.error != SPINDRIFT_NO_RECEIVE)
        return operation.send_queue->standard || operation.error != kGenerationRefused;
    if (request.verb == SPINDRIFT_MESSAGE_SEND) return operation.send_queue->standard || !keeps_order(request);
    if (!notifies(request)) return request.verb == SPINDRIFT_SEND;
    return !keeps_order(request) && (!has_pieces(request) || operation.piece > operation.messages());
}

// For a standard peer's refusal.
void Initiator::note_put_off(const pds::PacketDescriptor& descriptor, const wire::Packet& ack) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    SendQueue& send_queue = *operation.send_queue;
    const Code code = ack.ses_response().return_code();
    if (!wire::is_one_of<Code::bad_generation, Code::disabled_generation, Code::no_match>(code)) return;
    // MSG_ERROR does not say whether it ends a tagged message, so its answer may be about the wrong index.
    if (code == Code::bad_generation && ack.next_header == wire::NextHeader::response && descriptor.kind != kMessageEnd)
        send_queue.next_generations[is_tagged_send(operation.request) ? 1 : 0] = ack.response().generation();
    if (code == Code::bad_generation || keeps_order(operation.request)) send_queue.paused |= SendQueue::kDraining;
    if (keeps_order(operation.request)) operation.refused.psn = ack.ack().ack_psn();
    if (is_vector(operation.request)) ++operation.refused.packets;
}

// A message waits for as long as its receiver answers. Without a deadline anything else gives up after peer-timeout,
// though not while the target takes other notifications.
void Initiator::retry(Operation& operation, Time now) {
    spindrift_op& request = operation.request;
    if (request.verb != SPINDRIFT_MESSAGE_SEND) {
        const bool is_send = request.verb == SPINDRIFT_SEND;
        if (operation.retries == 0) operation.first_refused = now;
        const Time since =
            is_send ? operation.first_refused : std::max(operation.first_refused, last_notified(operation));
        if (operation.deadline == kNever && now - since >= settings_.peer_timeout)
            return finish(operation, is_send ? SPINDRIFT_NO_RECEIVE : SPINDRIFT_PEER_BUSY);
    }

    ++counters_.sends_retried;
    last_retry_ = now;
    Duration wait = std::min(kFirstRetry * (1 << operation.retries), settings_.peer_timeout / 64);
    if (operation.retries < kMostRetryDoublings) {
        ++operation.retries;
    } else {
        wait = std::max(wait, std::min(kRetrySpacing * operation.ordering->under_way, settings_.peer_timeout / 8));
    }
    // Senders that were refused together would otherwise come back together, and the same one would win each time.
    const std::uint64_t jitter = mix_bits(nanoseconds_of(now) + request.context + index_of(operation)) % 256;
    wait -= wait * static_cast<int>(jitter) / 512;

    const std::uint8_t cause = std::exchange(operation.error, SPINDRIFT_OK);
    // A target may forget a deferred send, or die. So it is offered again now and then.
    if (cause == kAwaitsRestart) wait = operation.restart_asked ? 0ns : settings_.peer_timeout;
    if (cause == kTooLargeForRudi) request.flags &= ~SPINDRIFT_IDEMPOTENT;
    if (operation.is_synchronised()) leave_group(operation, SPINDRIFT_OK);
    request.flags &= ~kSynchronised;
    operation.unusual = true;
    operation.whole = false;
    // If the pieces of a scattered operation are in place, only its notification goes again.
    operation.piece = operation.has_message_per_piece() && cause == SPINDRIFT_NO_RECEIVE ? operation.messages() : 0;
    keeps_order(request) && cause != kAwaitsRestart ? requeue(operation, now + wait + 1ns)
                                                    : back_off(operation, now + wait + 1ns);
}

// Those that were refused together go before all that is queued, in the order in which they had left.
void Initiator::requeue(Operation& operation, Time until) {
    SendQueue& send_queue = *operation.send_queue;
    Operation* before = send_queue.unsent.front();
    if (send_queue.mid_message()) before = before->link.next;
    const Operation* const first = before;
    while (before != nullptr && before->requeued && precedes(before->refused.psn, operation.refused.psn))
        before = before->link.next;
    operation.requeued = true;
    operation.refused.packets = 0;
    if (operation.restart_asked) take_restart(operation);
    enqueue(operation, operation.size, before);
    if (before != first) return;
    operation.pauses_queue = true;
    timers_.arm_by(operation, until);
}

// For a message that cannot be a rendezvous. Some peers have room for only 16 bits of a token.
void Initiator::give_token(Operation& operation) {
    spindrift_op& request = operation.request;
    const bool cannot_be_kept = !keeps_order(request) && operation.size > operation.payload_mtu;
    if (operation.has_token || operation.rendezvous || operation.deferred || by_token_.size() == UINT16_MAX ||
        !(waits_for_receive(request) || (request.flags & SPINDRIFT_DEFERRABLE) != 0 || cannot_be_kept)) {
        return;
    }
    while (++last_token_ == 0 || !by_token_.emplace(last_token_, &operation).second) {
    }
    operation.has_token = true;
    operation.fast_path = false;
    request.offset = std::uint64_t{last_token_} << 32;
    request.ignore = 0;
}

// It may overtake the response that defers the send.
Code Initiator::restart(spindrift_peer peer, const Request& ready) {
    const auto found = by_token_.find(static_cast<std::uint16_t>(ready.key));
    if (found == by_token_.end() || found->second->request.peer != peer || found->second->stopped != SPINDRIFT_OK)
        return Code::undeliverable;
    Operation& operation = *found->second;
    const std::uint64_t length = operation.request.length;
    if (ready.buffer_offset > length || ready.length > length - ready.buffer_offset) return Code::bad_address;
    // Some peers ask for all of it by asking for nothing.
    const bool all = ready.buffer_offset == 0 && ready.length == 0;
    operation.wanted = {static_cast<std::uint32_t>(ready.buffer_offset),
                        all ? static_cast<std::uint32_t>(length) : ready.length};
    operation.target_token = static_cast<std::uint32_t>(ready.key >> 32);
    operation.restart_asked = true;
    if (operation.phase == Operation::Phase::backing_off) timers_.arm_by(operation, Time{});
    return Code::ok;
}

void Initiator::take_restart(Operation& operation) {
    spindrift_op& request = operation.request;
    operation.restart_asked = false;
    operation.size = operation.wanted.length;
    operation.single_packet = false;
    request.ignore = operation.wanted.position;
    request.offset = request.offset >> 32 << 32 | operation.target_token;
}

}  // namespace spindrift::ses
