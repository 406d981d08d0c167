#include "connection.hpp"

#include <algorithm>

namespace spindrift::nccl {
namespace {

std::uint64_t context_of(const Part& part) { return reinterpret_cast<std::uintptr_t>(&part); }

}  // namespace

Request* Connection::start(std::span<const Buffer> buffers) {
    if (route.sends && other_end_closed_) fail(Result::remote_error, "the receiver has closed it");
    if (failure_) throw Failure{*failure_};
    if (std::ssize(requests_) == kRequestsAtOnce * (route.sends ? kMostGrouped : 1)) return nullptr;

    if (spare_.empty()) spare_.emplace_back();
    requests_.splice(requests_.end(), spare_, spare_.begin());
    Request& request = requests_.back() = {.connection = this, .count = buffers.size()};
    for (std::size_t index = 0; index < buffers.size(); ++index)
        post(request.parts[index] = {&request, buffers[index]});
    return &request;
}

void Connection::post(Part& part) {
    spindrift_op op{.traffic_class = route.traffic_class, .peer = route.peer, .queue = kDataQueue};
    op.verb = route.sends ? SPINDRIFT_MESSAGE_SEND : SPINDRIFT_MESSAGE_RECEIVE;
    op.flags = route.sends ? SPINDRIFT_TAGGED : SPINDRIFT_TAGGED | SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH;
    op.peer_queue = kDataQueue;
    op.buffer = part.buffer.data;
    op.length = part.buffer.size;
    op.tag = std::uint64_t{route.number} << 32 | static_cast<std::uint32_t>(part.buffer.tag);
    op.context = context_of(part);
    spindrift_status status = SPINDRIFT_OK;
    if (spindrift_post(route.endpoint, &op, 1, &status) == 0) {
        // To try again could hang the job, since the requests that have the room may be waiting for this one.
        fail(Result::system_error, status == SPINDRIFT_TRY_AGAIN
                                       ? "too many requests are under way: raise max-operations"
                                       : spindrift_status_text(status));
        throw Failure{*failure_};
    }
    part.posted = true;
    ++started_;
    // A cancel spares a receive whose message was waiting, and no other message will come.
    if (other_end_closed_) spindrift_cancel(route.endpoint, op.context);
}

bool Connection::test(Request& request, int* sizes) {
    if (request.arrived < request.count) {
        if (failure_) throw Failure{*failure_};
        return false;
    }
    for (std::size_t index = 0; sizes != nullptr && index < request.count; ++index)
        sizes[index] = static_cast<int>(request.parts[index].length);
    const auto place = std::ranges::find_if(requests_, [&](const Request& each) { return &each == &request; });
    spare_.splice(spare_.begin(), requests_, place);
    return true;
}

void Connection::take(const spindrift_completion& completion) {
    Part& part = *reinterpret_cast<Part*>(completion.context);
    part.request->connection->end(part, completion);
}

void Connection::end(Part& part, const spindrift_completion& completion) {
    part.posted = false;
    const auto status = static_cast<spindrift_status>(completion.status);
    if (status == SPINDRIFT_OK) {
        part.length = completion.length;
        ++part.request->arrived;
        ++moved_;
    } else if (status == SPINDRIFT_TOO_LONG) {
        fail(Result::invalid_usage, fmt::format("a message of {} bytes met a receive of {}: check that the ranks agree",
                                                completion.length, part.buffer.size));
    } else if (status == SPINDRIFT_CANCELLED && other_end_closed_) {
        fail(Result::remote_error, "the sender has closed it");
    } else {
        fail(Result::system_error, spindrift_status_text(status));
    }
}

void Connection::fail(Result result, std::string_view why) {
    if (failure_) return;
    failure_ = Failure{result, "the connection {}: {}", name(), why};
    cancel_all();
}

void Connection::take_farewell(std::uint64_t messages) {
    other_end_closed_ = true;
    // The receipts of a receiver that has everything may come after its farewell.
    if (route.sends && messages < started_) fail(Result::remote_error, "the receiver has closed it");
    if (!route.sends) cancel_all();
}

bool Connection::uses(std::optional<void*> memory) const {
    const auto has_it = [&](const Part& part) { return part.posted && (!memory || part.buffer.memory == *memory); };
    return std::ranges::any_of(requests_, [&](const Request& each) { return std::ranges::any_of(each.parts, has_it); });
}

void Connection::cancel_all() {
    for (const Request& request : requests_) {
        for (const Part& part : request.parts) {
            if (part.posted) spindrift_cancel(route.endpoint, context_of(part));
        }
    }
}

std::string Connection::name() const {
    std::array<char, SPINDRIFT_ADDRESS_SIZE> address{};
    spindrift_peer_address(route.endpoint, route.peer, address.data());
    return fmt::format("{} {}", route.sends ? "to" : "from", address.data());
}

}  // namespace spindrift::nccl
