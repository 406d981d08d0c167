#include "local/outbound.hpp"

#include "local/receiver.hpp"

namespace spindrift::local {
namespace {

// A PDC can lose its work while it waits: to a cancel, or to others that take the last of the pool.
Pdc* next_sender(Pod& pod, unsigned least_class) {
    while (pod.has_request() && pod.top_class() >= least_class) {
        Pdc& pdc = *pod.ready[pod.top_class()].front();
        if (has_request(pod, pdc)) [[likely]]
            return &pdc;
        reschedule(pod, pdc);
    }
    return nullptr;
}

bool may_piggyback(const Pdc& sender, const Pdc& debtor) {
    return &sender == &debtor && debtor.in.unsent.empty() && !debtor.in.probe && !debtor.retired &&
           debtor.out.due.empty();
}

// Answers hold read data, so they take turns with requests. A PDC whose turn it is to send goes ahead, since
// its request may carry the ACK.
Frame choose(Pod& pod, std::byte* frame, unsigned least_class, Time now) {
    if (!pod.replies.empty()) [[unlikely]] {
        const std::uint32_t length = pod.replies.front().length;
        std::memcpy(frame, pod.replies.front().frame.data(), length);
        pod.replies.pop();
        return {length};
    }
    Pdc* sender = next_sender(pod, least_class);
    Pdc* debtor = pod.ack_pending.front();
    if (debtor != nullptr && (sender == nullptr || (pod.answers_next && !may_piggyback(*sender, *debtor)))) {
        pod.answers_next = false;
        pod.ack_pending.rotate();
        return send_answer(pod, *debtor, frame);
    }
    if (sender == nullptr) return {};
    const Frame request = send_request(pod, *sender, frame, now);
    pod.ready[sender->traffic_class].rotate();
    reschedule(pod, *sender);
    pod.answers_next = true;
    return request;
}

}  // namespace

void wake(Pod& pod, ses::SendQueue& send_queue) { reschedule(pod, static_cast<Queue&>(send_queue).pdc); }

Frame next_frame(Pod& pod, std::byte* frame, unsigned least_class, Time now) {
    const Frame next = choose(pod, frame, least_class, now);
    if (pod.config.format.secured() && next.length != 0) pod.host.encrypt({frame, next.length});
    return next;
}

}  // namespace spindrift::local
