#include "lives.hpp"

#include "endpoint.hpp"
#include "limits.hpp"

namespace spindrift::libfabric {
namespace {

using Clock = Life::Clock;

constexpr unsigned kMostRepeats = 8;

spindrift_status post_one(const SharedEndpoint& shared, const spindrift_op& op) {
    spindrift_status status = SPINDRIFT_OK;
    return spindrift_post(shared.transport(), &op, 1, &status) == 1 ? SPINDRIFT_OK : status;
}

}  // namespace

auto Lives::at(spindrift_peer peer) {
    return std::pair{lives_.lower_bound({peer, 0}), lives_.upper_bound({peer, UINT64_MAX})};
}

Life& Lives::use(spindrift_peer peer, std::uint64_t number) {
    const auto [first, last] = at(peer);
    const Life fresh{.peer = peer, .number = number, .follows_another = first != last};
    Life& life = lives_.try_emplace({peer, number}, fresh).first->second;
    ++life.users;
    return life;
}

void Lives::release(Life& life) {
    if (--life.users == 0 && life.held.empty()) lives_.erase({life.peer, life.number});
}

spindrift_status Lives::post(Life* to, const spindrift_op& op, bool must_accept) {
    if (to == nullptr && held() != 0) [[unlikely]] {
        if (const auto anyone = lives_.find({op.peer, 0}); anyone != lives_.end()) to = &anyone->second;
    }
    const spindrift_status status = try_post(to, op);
    if (status == SPINDRIFT_OK || !must_accept) [[likely]]
        return status;
    if (status != SPINDRIFT_TRY_AGAIN) {
        Endpoint::end_unposted(op, status);
        return SPINDRIFT_OK;
    }
    if (to == nullptr) {
        shared_.start_courier();
        const Life anyone{.peer = op.peer, .trusted_until = Clock::time_point::max()};
        to = &lives_.try_emplace({op.peer, 0}, anyone).first->second;
    }
    hold(*to, op, Clock::now());
    return SPINDRIFT_OK;
}

spindrift_status Lives::try_post(Life* to, const spindrift_op& op) {
    if (to == nullptr) return post_one(shared_, op);
    Life& life = *to;
    if (life.ended) [[unlikely]] {
        Endpoint::end_unposted(op, SPINDRIFT_PEER_RESET);
        return SPINDRIFT_OK;
    }
    const Clock::time_point now = Clock::now();
    renew(life, now);
    if (now < life.trusted_until) [[likely]] {
        send_held(life);
        return life.held.empty() ? post_one(shared_, op) : SPINDRIFT_TRY_AGAIN;
    }
    if (life.held.size() >= kQueueDepth) return SPINDRIFT_TRY_AGAIN;
    hold(life, op, now);
    return SPINDRIFT_OK;
}

void Lives::hold(Life& life, const spindrift_op& op, Clock::time_point now) {
    const bool injects = (op.flags & SPINDRIFT_INJECT) != 0 && op.buffer != nullptr;
    life.held.push_back({op, now, injects ? std::string{static_cast<const char*>(op.buffer), op.length} : ""});
    if (injects) life.held.back().op.buffer = life.held.back().injected.data();
    if (held_++ == 0) shared_.wake_courier();
}

// Early, so that steady traffic never waits.
void Lives::renew(Life& life, Clock::time_point now) {
    if (now + kLease / 2 >= life.trusted_until && !life.asking && !life.ended) [[unlikely]]
        ask(life, now);
}

// The first question tells who asks. One on the ordered connection takes the reset that a message would otherwise get.
void Lives::ask(Life& life, Clock::time_point now) {
    const bool ordered = life.greeted && life.follows_another;
    const spindrift_op question{
        .verb = static_cast<std::uint8_t>(life.greeted ? SPINDRIFT_WRITE : SPINDRIFT_WRITE_NOTIFY),
        .traffic_class = life.held.empty() ? std::uint8_t{} : life.held.front().op.traffic_class,
        .flags = ordered ? std::uint16_t{SPINDRIFT_ORDERED} : std::uint16_t{},
        .peer = life.peer,
        .key = life.number,
        .value = shared_.name().life(),
        .context = reinterpret_cast<std::uint64_t>(&life) | kQuestion};
    if (post_one(shared_, question) != SPINDRIFT_OK) return;
    life.asking = true;
    life.asked_at = now;
    ++life.users;
}

void Lives::take_answer(const spindrift_completion& answer) {
    Life& life = *reinterpret_cast<Life*>(answer.context & ~kQuestion);
    const auto status = static_cast<spindrift_status>(answer.status);
    // An answer may have lain unread for long, and says nothing about what was posted after its lease.
    const Clock::time_point lease_end = life.asked_at + kLease;
    life.asking = false;
    bool asks_again = false;
    if (status == SPINDRIFT_OK) {
        take_greeting(life.peer, life.number);
        asks_again = !std::exchange(life.greeted, true) && life.follows_another;
        if (!asks_again) {
            life.follows_another = false;
            life.trusted_until = lease_end;
            send_held(life);
        }
    } else if (status == SPINDRIFT_BAD_KEY) {
        life.ended = true;
        end_held(life, SPINDRIFT_PEER_RESET, [](const Life::Held&) { return true; });
        shared_.cancel_receives_from(life);
    } else if ((status == SPINDRIFT_PEER_RESET || status == SPINDRIFT_DEPENDENCY_FAILED) &&
               life.repeats < kMostRepeats) {
        if (status == SPINDRIFT_PEER_RESET) life.trusted_until = {};
        life.follows_another |= status == SPINDRIFT_PEER_RESET && !life.greeted;
        asks_again = true;
    } else {
        end_held(life, status, [&](const Life::Held& held) { return held.since < lease_end; });
    }
    life.repeats = asks_again ? life.repeats + 1 : 0;
    if (asks_again || !life.held.empty()) refresh(life);
    release(life);
}

void Lives::take_greeting(spindrift_peer peer, std::uint64_t number) {
    for (auto [each, last] = at(peer); each != last; ++each) {
        Life& life = each->second;
        if (life.number == 0) continue;
        const bool was_replaced = std::exchange(life.replaced, life.number != number);
        if (was_replaced || !life.replaced) continue;
        life.trusted_until = {};
        shared_.cancel_receives_from(life);
    }
}

void Lives::send_held(Life& life) {
    while (!life.held.empty() && life.held.front().since < life.trusted_until) {
        const spindrift_op op = life.held.front().op;
        const spindrift_status status = post_one(shared_, op);
        if (status == SPINDRIFT_TRY_AGAIN) return;
        life.held.pop_front();
        --held_;
        if (status != SPINDRIFT_OK) Endpoint::end_unposted(op, status);
    }
}

// They leave the list first, since a failure leads back here.
template <typename Choose>
std::size_t Lives::end_held(Life& life, spindrift_status status, Choose choose) {
    std::list<Life::Held> ending;
    for (auto next = life.held.begin(); next != life.held.end();) {
        if (const auto each = next++; choose(*each)) ending.splice(ending.end(), life.held, each);
    }
    held_ -= ending.size();
    for (const Life::Held& held : ending) Endpoint::end_unposted(held.op, status);
    return ending.size();
}

bool Lives::cancel(std::uint64_t context) {
    const auto has_context = [&](const Life::Held& held) { return held.op.context == context; };
    return held() != 0 && std::ranges::any_of(lives_, [&](auto& entry) {
               return end_held(entry.second, SPINDRIFT_CANCELLED, has_context) != 0;
           });
}

void Lives::take_failure(spindrift_peer peer, bool was_ordered) {
    for (auto [each, last] = at(peer); each != last; ++each) {
        bool fenced = false;
        end_held(each->second, SPINDRIFT_DEPENDENCY_FAILED, [&](const Life::Held& held) {
            fenced |= held.op.verb == SPINDRIFT_FENCE;
            return fenced || (was_ordered && keeps_order(held.op));
        });
    }
}

void Lives::advance() {
    for (auto each = lives_.begin(); each != lives_.end();) {
        Life& life = each->second;
        send_held(life);
        if (!life.held.empty()) refresh(life);
        each = life.users == 0 && life.held.empty() ? lives_.erase(each) : std::next(each);
    }
}

}  // namespace spindrift::libfabric
