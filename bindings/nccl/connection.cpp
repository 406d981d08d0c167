#include "connection.hpp"

#include <algorithm>
#include <utility>

namespace spindrift::nccl {
namespace {

std::uint64_t context_of(const Part& part) { return reinterpret_cast<std::uintptr_t>(&part); }

}  // namespace

Connection::~Connection() {
    if (watching_) spindrift_cancel(route.endpoint, route.context(kWatch));
}

Request* Connection::start(std::span<const Buffer> buffers) {
    if (other_end_closed_) fail_as_closed();
    if (failure_) throw Failure{*failure_};
    if (std::ssize(requests_) == kRequestsAtOnce * (route.sends ? kMostGrouped : 1)) return nullptr;

    if (spare_.empty()) spare_.emplace_back();
    requests_.splice(requests_.end(), spare_, spare_.begin());
    Request& request = requests_.back() = {.connection = this, .count = buffers.size()};
    for (std::size_t index = 0; index < buffers.size(); ++index) {
        Part& part = request.parts[index] = {&request, buffers[index]};
        route.sends ? await_offer(part) : offer(part);
        if (failure_) throw Failure{*failure_};
    }
    return &request;
}

void Connection::offer(Part& part) {
    spindrift_region region{};
    if (spindrift_region_expose(route.endpoint, part.buffer.data, part.buffer.size, SPINDRIFT_REMOTE_WRITE, &region) !=
        SPINDRIFT_OK)
        return fail(Result::system_error, spindrift_last_error());
    part.state = Part::exposed;
    exposed_.emplace(part.key = region.key, &part);
    if (!watching_) watching_ = post({.verb = SPINDRIFT_WATCH_PEER, .context = route.context(kWatch)});
    post({.verb = SPINDRIFT_MESSAGE_SEND,
          .flags = SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE,
          .queue = kOfferQueue,
          .peer_queue = kOfferQueue,
          .tag = tag_of(part),
          .value = region.key,
          .context = route.context(kOfReceiver)});
}

void Connection::await_offer(Part& part) {
    if (post({.verb = SPINDRIFT_MESSAGE_RECEIVE,
              .flags = SPINDRIFT_TAGGED | SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH,
              .queue = kOfferQueue,
              .peer_queue = kOfferQueue,
              .tag = tag_of(part),
              .context = context_of(part)}))
        part.state = Part::awaiting_offer;
}

void Connection::write(Part& part, std::uint64_t key) {
    if (post({.verb = SPINDRIFT_WRITE_NOTIFY,
              .buffer = part.buffer.data,
              .length = part.buffer.size,
              .key = key,
              .context = context_of(part)}))
        part.state = Part::writing;
}

bool Connection::post(spindrift_op op) {
    if (failure_) return false;
    op.peer = route.peer;
    op.traffic_class = route.traffic_class;
    spindrift_status status = SPINDRIFT_OK;
    if (spindrift_post(route.endpoint, &op, 1, &status) == 1) return true;
    // To try again could hang the job, since the requests that have the room may be waiting for this one.
    fail(Result::system_error, status == SPINDRIFT_TRY_AGAIN ? "too many requests are under way: raise max-operations"
                                                             : spindrift_status_text(status));
    return false;
}

void Connection::take(Part& part, const spindrift_completion& completion) {
    if (part.state == Part::exposed) withdraw(part);
    const bool is_offer = std::exchange(part.state, Part::idle) == Part::awaiting_offer;
    const auto status = static_cast<spindrift_status>(completion.status);
    if (status == SPINDRIFT_OK && is_offer) {
        write(part, completion.value);
    } else if (status == SPINDRIFT_OK) {
        part.length = completion.length;
        ++part.request->arrived;
    } else if (status == SPINDRIFT_BAD_RANGE) {
        fail(Result::invalid_usage,
             fmt::format("a send of {} bytes met a smaller receive: check that the ranks agree", part.buffer.size));
    } else if (status == SPINDRIFT_BAD_KEY) {
        fail_as_closed();
    } else {
        fail(Result::system_error, spindrift_status_text(status));
    }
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

// A sender's part stays in use until its completion.
void Connection::withdraw(Part& part) {
    if (part.state == Part::exposed) {
        spindrift_region_revoke(route.endpoint, part.key);
        exposed_.erase(part.key);
        part.state = Part::idle;
    } else if (part.state != Part::idle) {
        spindrift_cancel(route.endpoint, context_of(part));
    }
}

void Connection::fail(Result result, std::string_view why) {
    if (failure_) return;
    std::array<char, SPINDRIFT_ADDRESS_SIZE> address{};
    spindrift_peer_address(route.endpoint, route.peer, address.data());
    failure_ = Failure{result, "the connection {} {}: {}", route.sends ? "to" : "from", address.data(), why};
    for (Request& request : requests_) {
        for (Part& part : request.parts) withdraw(part);
    }
}

void Connection::fail_as_closed() {
    fail(Result::remote_error, route.sends ? "the receiver has closed it" : "the sender has closed it");
}

// A sender's farewell follows its notifications. A receiver's may overtake the answer to a write that has arrived.
void Connection::take_farewell() {
    other_end_closed_ = true;
    const auto awaits_offer = [](const Request& request) { return request.parts[0].state == Part::awaiting_offer; };
    if (!route.sends || std::ranges::any_of(requests_, awaits_offer)) fail_as_closed();
}

bool Connection::uses(std::optional<void*> memory) const {
    const auto has_it = [&](const Part& part) {
        return part.state != Part::idle && (!memory || part.buffer.memory == *memory);
    };
    return std::ranges::any_of(requests_, [&](const Request& each) { return std::ranges::any_of(each.parts, has_it); });
}

std::uint64_t Connection::tag_of(const Part& part) const {
    return std::uint64_t{route.number} << 32 | static_cast<std::uint32_t>(part.buffer.tag);
}

}  // namespace spindrift::nccl
