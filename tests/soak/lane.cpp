#include "tests/soak/lane.hpp"

#include <fmt/core.h>

#include <cstring>

#include "spindrift/messages.h"

namespace spindrift::soak {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLaneBytes = 96 << 10;  // enough for many packets, and for a message that goes by rendezvous
constexpr std::size_t kGuardBytes = 64;
constexpr std::uint64_t kStepsPerFullCheck = 256;
constexpr Duration kLostAfter = 30s;
constexpr Duration kOrphansHaveArrived = 1s;

// A context, a tag or a notification's value: the lane, its step and the part of the step.
constexpr unsigned kLaneShift = 48;
constexpr unsigned kSequenceShift = 2;
std::uint64_t id_in(const Completion& done) { return done.verb == SPINDRIFT_NOTIFICATION ? done.value : done.context; }

void fill(MutableBytes bytes, Random& random) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
        const std::uint64_t word = random.next();
        std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
    }
}

std::uint64_t outcome_of(spindrift_atomic kind, std::uint64_t old, std::uint64_t operand, std::uint64_t compare) {
    switch (kind) {
        case SPINDRIFT_ADD: return old + operand;
        case SPINDRIFT_MIN: return std::min(old, operand);
        case SPINDRIFT_MAX: return std::max(old, operand);
        case SPINDRIFT_AND: return old & operand;
        case SPINDRIFT_OR: return old | operand;
        case SPINDRIFT_XOR: return old ^ operand;
        case SPINDRIFT_SWAP: return operand;
        default: return old == compare ? operand : old;  // the soak draws no later kind
    }
}

}  // namespace

Lane::Lane(std::uint16_t number, Host& from, Host& to, bool sends, std::uint64_t seed, Totals& totals)
    : number_{number}, from_{from}, to_{to}, sends_{sends}, random_{seed}, totals_{totals}, expected_(kLaneBytes) {
    fill(expected_, random_);
    local_ = remote_ = expected_;
}

std::uint16_t Lane::owner_of(const Completion& done) { return static_cast<std::uint16_t>(id_in(done) >> kLaneShift); }

std::uint64_t Lane::id(Part part) const {
    return std::uint64_t{number_} << kLaneShift | sequence_ << kSequenceShift | part;
}

void Lane::require(bool holds, std::string_view otherwise) const {
    if (holds) return;
    constexpr std::array kNames{"write", "scattered write", "write with notification", "read", "atomic", "fence",
                                "send",  "tagged message"};
    throw Violation{fmt::format("{}, in step {} of lane {}: a {} of {} B at {}, from host {} to host {}", otherwise,
                                sequence_, number_, kNames.at(static_cast<std::size_t>(step_)), length_, offset_,
                                from_.number, to_.number)};
}

// ---- Starting a step ----

void Lane::advance(Time now, bool may_start) {
    if (under_way_ && turns_to_meddle_ > 0 && --turns_to_meddle_ == 0) meddle();
    if (under_way_ && awaited_.none() && turns_to_meddle_ == 0) finish();
    if (under_way_) {
        if (now - began_ > kLostAfter) require(false, "a lost completion, of parts " + awaited_.to_string());
    } else if (may_start && from_.endpoint && to_.endpoint) {
        start(now);
    }
}

void Lane::start(Time now) {
    using enum Step;
    constexpr std::array kMix{write,  write,  write,  scattered_write, notify,  read,   read,
                              atomic, atomic, atomic, message,         message, message};
    if (!imported_) {
        std::ranges::copy(expected_, local_.begin());
        std::ranges::copy(expected_, remote_.begin());
        region_ = to_.endpoint->expose(remote_);
        imported_ = from_.endpoint->import_region(region_.handle());
        sender_ = to_.endpoint->add_peer(from_.endpoint->address());
    }
    ++sequence_;
    under_way_ = true;
    cancelled_ = false;
    began_ = now;
    failures_before_ = from_.failures;
    step_ = kMix.at(random_.below(kMix.size()));
    if (sends_ && random_.chance(0.3)) step_ = send;
    if (random_.chance(0.005)) step_ = fence;

    // Most are small, as in real traffic.
    constexpr std::array<std::size_t, 8> kLongest{8, 16, 64, 256, 256, 4096, 20'000, kLaneBytes};
    choose_range(kLongest.at(random_.below(kLongest.size())));
    Op request = describe_request();
    request.traffic_class = static_cast<std::uint8_t>(number_ % 2);
    post(from_, request, kRequest);

    if (step_ == notify) awaited_.set(kNotification);
    // A late receive lets its message arrive first.
    if (random_.chance(two_sided() ? 0.4 : 0.002)) {
        turns_to_meddle_ = 1 + random_.below(6);
    } else if (two_sided()) {
        post(to_, describe_receive(), kReceive);
    }

    // An application would still receive such a message. Left there, it would look like a leak.
    if (!orphans_.empty() && now - orphaned_at_ > kOrphansHaveArrived) {
        post(to_,
             {.verb = SPINDRIFT_MESSAGE_RECEIVE,
              .flags = SPINDRIFT_TAGGED | SPINDRIFT_PEEK | SPINDRIFT_DISCARD,
              .tag = orphans_.back()},
             kSweep);
        orphans_.pop_back();
    }
}

void Lane::choose_range(std::size_t longest) {
    length_ = random_.below(static_cast<std::uint32_t>(longest + 1));
    if (step_ == Step::atomic) length_ = sizeof(std::uint64_t);
    if (step_ == Step::fence) length_ = 0;
    offset_ = random_.below(static_cast<std::uint32_t>(kLaneBytes - length_ + 1));
    if (step_ == Step::atomic || random_.chance(0.5)) offset_ -= offset_ % sizeof(std::uint64_t);
}

Op Lane::describe_request() {
    old_value_.reset();
    if (step_ == Step::atomic) return describe_atomic();
    if (step_ == Step::fence) return op::fence(imported_->peer);
    fill(payload(), random_);
    if (step_ == Step::read) return op::read(*imported_, offset_, payload());

    std::ranges::copy(payload(), expected_.begin() + static_cast<std::ptrdiff_t>(offset_));
    if (step_ == Step::send) return op::send(imported_->peer, payload());
    if (step_ == Step::notify) return op::write_notify(*imported_, offset_, payload(), id(kNotification));
    Op request = op::write(*imported_, offset_, payload());
    if (step_ == Step::scattered_write) {
        const std::size_t cut = random_.below(static_cast<std::uint32_t>(length_ + 1));
        pieces_ = {{{payload().data() + cut, length_ - cut, cut}, {payload().data(), cut, 0}}};
        request.flags = SPINDRIFT_PIECES;
        request.buffer = pieces_.data();
        request.length = pieces_.size();
        return request;
    }
    if (length_ <= SPINDRIFT_INJECT_LIMIT && random_.chance(0.2)) request.flags |= SPINDRIFT_INJECT;
    if (step_ == Step::write) {
        if (random_.chance(0.1)) request.flags |= SPINDRIFT_ORDERED;
        return request;
    }
    request.verb = SPINDRIFT_MESSAGE_SEND;
    request.flags |= SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE;
    if (random_.chance(0.2)) request.flags |= SPINDRIFT_MATCHED;
    request.tag = id(kRequest);
    request.value = ~request.tag;
    request.offset = 0;
    return request;
}

Op Lane::describe_atomic() {
    std::uint64_t old = 0;
    std::memcpy(&old, &expected_[offset_], sizeof old);
    // Mostly additions, which show when one is applied twice.
    const auto kind = random_.chance(0.5) ? SPINDRIFT_ADD : spindrift_atomic(random_.below(SPINDRIFT_COMPARE_SWAP + 1));
    const std::uint64_t operand = random_.next();
    const std::uint64_t compare = old ^ random_.below(2);
    const std::uint64_t outcome = outcome_of(kind, old, operand, compare);
    std::memcpy(&expected_[offset_], &outcome, sizeof outcome);
    std::memcpy(&local_[offset_], &outcome, sizeof outcome);
    if (random_.chance(0.3)) return op::atomic(*imported_, offset_, kind, operand, compare);
    old_value_ = old;
    return op::fetch_atomic(*imported_, offset_, kind, operand, compare);
}

Op Lane::describe_receive() {
    Op receive = op::receive(MutableBytes{remote_}.subspan(offset_));
    if (step_ == Step::send) return receive;
    receive.verb = SPINDRIFT_MESSAGE_RECEIVE;
    receive.flags = SPINDRIFT_TAGGED | (random_.chance(0.5) ? SPINDRIFT_FROM_PEER : 0);
    receive.peer = sender_;
    receive.tag = id(kRequest);
    return receive;
}

void Lane::post(Host& host, Op operation, Part part) {
    operation.context = id(part);
    host.outbox.push_back(operation);
    awaited_.set(part);
}

void Lane::meddle() {
    if (two_sided()) {
        post(to_, describe_receive(), kReceive);
    } else if (awaited_[kRequest]) {
        cancelled_ = true;
        from_.endpoint->cancel(id(kRequest));
    }
}

// ---- Completions ----

void Lane::take(const Completion& done, const Host& at) {
    const auto part = static_cast<Part>(id_in(done) % (1 << kSequenceShift));
    const std::uint64_t sequence = id_in(done) % (1ULL << kLaneShift) >> kSequenceShift;
    // A write that failed here may still have landed there.
    if (part == kNotification && sequence <= last_abandoned_) return;
    if (sequence != sequence_ || !awaited_[part] || &at != (part == kRequest ? &from_ : &to_)) {
        require(false, fmt::format("a doubled or stray completion, of part {} of step {}", int{part}, sequence));
    }
    awaited_.reset(part);
    if (part == kSweep) return;
    ++totals_.operations;
    if (done.status != SPINDRIFT_OK) return fail(done, part);
    part == kRequest ? check_request(done) : check_arrival(done, part);
}

void Lane::check_request(const Completion& done) {
    if (old_value_) require(done.value == *old_value_, "a wrong fetched value");
    if (step_ != Step::atomic) require(done.length == length_, "a wrong length at the initiator");
    // Success means that it is all there by now. A message may still be waiting for its receive.
    if (two_sided()) return;
    compare(step_ == Step::read ? local_ : remote_, expected_, offset_, offset_ + length_, "at its completion");
    totals_.verified_bytes += length_;
}

void Lane::check_arrival(const Completion& done, Part part) {
    require(done.length == length_, "a wrong length at the target");
    require(done.peer == sender_, "a wrong sender");
    if (step_ == Step::message) require(done.tag == id(kRequest) && done.value == ~done.tag, "a wrong tag or value");
    if (part == kNotification) require(done.offset == offset_, "a wrong offset in the notification");
    compare(remote_, expected_, offset_, offset_ + length_, "on arrival");
    if (part == kReceive) totals_.verified_bytes += length_;
}

void Lane::fail(const Completion& done, Part part) {
    const bool asked_for =
        cancelled_ && (done.status == SPINDRIFT_CANCELLED || done.status == SPINDRIFT_CANCELLED_UNCONFIRMED);
    // Lanes share a peer, so what keeps order may depend on a request of another lane.
    const bool dependent = done.status == SPINDRIFT_DEPENDENCY_FAILED && from_.failures != failures_before_;
    if (part == kRequest) ++from_.failures;
    if (!asked_for && !dependent && began_ >= std::max(from_.settled_at, to_.settled_at)) {
        require(false, fmt::format("a failure of the {} with no restart to blame ({})",
                                   part == kRequest ? "request" : "receive", status_text(done)));
    }
    ++totals_.interrupted;
    abandon();
}

// A one-sided request is left to end by itself, which it must. Half of a message would wait for ever.
void Lane::abandon() {
    if (std::exchange(last_abandoned_, sequence_) == sequence_) return;
    turns_to_meddle_ = 0;
    awaited_.reset(kNotification);
    if (!two_sided()) return;
    cancelled_ = true;
    if (awaited_[kRequest]) from_.endpoint->cancel(id(kRequest));
    if (awaited_[kReceive]) to_.endpoint->cancel(id(kReceive));
    if (step_ == Step::message) orphans_.push_back(id(kRequest));
    orphaned_at_ = began_;
}

void Lane::finish() {
    under_way_ = false;
    if (last_abandoned_ == sequence_) {
        // Parts of it may yet arrive. Once revoked, the memory must be safe from them, which later checks show.
        region_.revoke();
        imported_.reset();
        return;
    }
    const std::size_t reach = sequence_ % kStepsPerFullCheck == 0 ? kLaneBytes : kGuardBytes;
    const std::size_t from = offset_ - std::min(offset_, reach);
    const std::size_t to = std::min(offset_ + length_ + reach, kLaneBytes);
    compare(remote_, expected_, from, to, "in the target's memory");
    compare(local_, expected_, from, to, "in the initiator's memory");
}

void Lane::compare(Bytes found, Bytes expected, std::size_t from, std::size_t to, std::string_view what) const {
    if (std::memcmp(found.data() + from, expected.data() + from, to - from) == 0) return;
    while (found[from] == expected[from] && from + 1 < to) ++from;
    require(false, fmt::format("a wrong byte {}, at {}", what, from));
}

// ---- Restarts ----

void Lane::before_restart(const Host& host) {
    if (under_way_ && (&host == &from_ || &host == &to_)) abandon();
}

bool Lane::awaits(const Host& host) const {
    return &host == &from_ ? awaited_[kRequest] : &host == &to_ && (awaited_[kReceive] || awaited_[kSweep]);
}

void Lane::after_shut_down(const Host& host) {
    if (&host != &from_ && &host != &to_) return;
    require(!awaits(host), "a lost completion, at a host that shut down");
    region_.revoke();
    imported_.reset();
}

}  // namespace spindrift::soak
