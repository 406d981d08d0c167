#include "ses/receives.hpp"

#include "ses/validate.hpp"

namespace spindrift::ses {

void Receive::place(std::uint32_t offset, Bytes data) {
    if (has_pieces(request)) {
        cursor.scatter(pieces_of(request), offset, data);
    } else if (!data.empty()) {
        std::memcpy(static_cast<std::byte*>(request.buffer) + offset, data.data(), data.size());
    }
}

void Receives::post(const spindrift_op& request, std::uint32_t capacity, Time now) {
    Receive& receive = *pool_.acquire(request, capacity);
    waiting_.push_back(receive);
    by_context_.add(receive);
    timers_.arm_by(receive, deadline_of(request, now));
}

bool Receives::cancel(std::uint64_t context) {
    const std::size_t before = size();
    by_context_.for_each(context, [&](Receive& receive) {
        end(receive, SPINDRIFT_CANCELLED);
        return false;
    });
    return size() != before;
}

void Receives::fail_all(spindrift_status status) {
    pool_.for_each([&](Receive& receive) { end(receive, status); });
}

void Receives::expire(Time now) {
    timers_.expire(now, [&](Receive& receive, Time) { end(receive, SPINDRIFT_TIMED_OUT); });
}

void Receives::match(Receive*& holder) {
    holder = waiting_.pop_front();
    if (holder != nullptr) holder->holder = &holder;
}

void Receives::put_back(Receive& receive) {
    *std::exchange(receive.holder, nullptr) = nullptr;
    waiting_.push_front(receive);
}

void Receives::end(Receive& receive, spindrift_status status) {
    complete(receive, {.status = static_cast<std::uint16_t>(status)});
}

void Receives::complete(Receive& receive, spindrift_completion completion) {
    completion.context = receive.request.context;
    completion.verb = SPINDRIFT_RECEIVE;
    completions_.end(receive.request, completion);
    if (receive.holder != nullptr) *receive.holder = nullptr;
    waiting_.discard(receive);
    timers_.disarm(receive);
    pool_.release(receive);
}

}  // namespace spindrift::ses
