#include "api/collectives.hpp"

#include "api/api.hpp"
#include "base/random.hpp"
#include "runtime/names.hpp"
#include "tss/keygen.hpp"

namespace spindrift::api {
namespace {

using namespace collective;
using Batch = std::array<spindrift_completion, 64>;

// An endpoint that was full may have room again.
constexpr Duration kLongestWait = std::chrono::milliseconds{10};
constexpr Duration kLongestFarewell = std::chrono::milliseconds{100};

Collectives& collectives_of(spindrift_endpoint& endpoint) {
    const std::scoped_lock lock{endpoint.node.mutex};
    if (endpoint.collectives == nullptr)
        endpoint.collectives = new Collectives{endpoint.endpoint, endpoint.node.progress()};
    return *endpoint.collectives;
}

std::uint64_t hash_in(std::uint64_t hash, std::string_view text) {
    for (const char letter : text) hash = mix_bits(hash + static_cast<unsigned char>(letter));
    return mix_bits(hash);
}

void check(const spindrift_group_options& options, const engine::Limits& limits) {
    require_size(options.size, sizeof options);
    if (options.ranks == 0 || options.ranks > SPINDRIFT_MAX_RANKS) {
        throw InputError{"a group has 1 to {} ranks, not {}", int{SPINDRIFT_MAX_RANKS}, options.ranks};
    }
    if (options.rank >= options.ranks) {
        throw InputError{"the rank is {}, and the ranks are 0 to {}", options.rank, options.ranks - 1};
    }
    if (options.traffic_class >= SPINDRIFT_TRAFFIC_CLASSES) throw InputError{"the traffic classes are 0 to 3"};
    // With fewer, receives could take all the room that the sends to meet them need.
    if (const std::uint32_t needed = 10 * options.ranks + 2 * kMaxSlots; limits.operations < needed) {
        throw InputError{"a group of {} ranks needs max-operations of {} or more", options.ranks, needed};
    }
    require(options.addresses);
}

Membership membership_of(spindrift_endpoint& endpoint, const spindrift_group_options& options) {
    check(options, endpoint.endpoint.config().limits);
    Membership members{.rank = options.rank,
                       .id = options.id,
                       .traffic_class = static_cast<std::uint8_t>(options.traffic_class),
                       .payload_mtu = endpoint.endpoint.config().payload_mtu};
    std::set<std::string> seen;
    const auto add = [&](const char* given, bool own) {
        require(given);
        // Ranks may differ in whether they give a life.
        const std::string address = runtime::to_text(runtime::parse_peer(given).place());
        if (!seen.insert(address).second) throw InputError{"the group names {} twice", address};
        if (own && address != runtime::to_text(runtime::parse_peer(endpoint.address).place())) {
            throw InputError{"rank {} is at {}, and this endpoint at {}", options.rank, address, endpoint.address};
        }
        members.roster = hash_in(members.roster, address);
        spindrift_peer peer = 0;
        if (!own && spindrift_peer_add(&endpoint, given, &peer) != SPINDRIFT_OK)
            throw InputError{spindrift_last_error()};
        return peer;
    };
    std::vector<std::uint64_t> hosts;
    for (std::uint32_t rank = 0; rank < options.ranks; ++rank) {
        members.peers.push_back(add(options.addresses[rank], rank == options.rank));
        hosts.push_back(hash_in(0, runtime::parse_peer(options.addresses[rank]).ip.to_string()));
    }
    members.layout = Layout{hosts};
    if (options.reducer != nullptr) members.reducer = add(options.reducer, false);
    if (options.reducer_timeout_ns != 0) {
        members.reducer_timeout = Duration{std::min<std::uint64_t>(options.reducer_timeout_ns, INT64_MAX)};
    }
    return members;
}

}  // namespace

Collectives::Collectives(runtime::Endpoint& endpoint, settings::Progress progress)
    : endpoint_{endpoint}, progress_{progress}, verbs_{endpoint}, groups_{verbs_, tss::draw_secret()} {}

spindrift_group* Collectives::open(Membership members) {
    const std::scoped_lock lock{mutex_};
    handles_.push_back({*this, groups_.open(std::move(members), clock_.now())});
    groups_.advance(clock_.now());
    endpoint_.interrupt();
    return &handles_.back();
}

void Collectives::close(spindrift_group& handle) {
    const std::scoped_lock lock{mutex_};
    handle.group.close(clock_.now());
    groups_.advance(clock_.now());
    handles_.remove_if([&](const spindrift_group& each) { return &each == &handle; });
}

bool Collectives::post(Group& group, const spindrift_collective& collective) {
    const std::scoped_lock lock{mutex_};
    if (!stand_in_ && progress_ != settings::Progress::in_line) {
        stand_in_.emplace(
            endpoint_, progress_ != settings::Progress::worker, mutex_, [this] { return needs_stand_in(); },
            [this] { return poll_for_application(); });
    }
    const Time now = clock_.now();
    const bool accepted = group.post(collective, now);
    group.advance(now);
    if (std::exchange(sleeping_, false)) endpoint_.interrupt();
    if (stand_in_) stand_in_->rouse();
    return accepted;
}

const char* Collectives::describe(spindrift_group& handle) {
    const std::scoped_lock lock{mutex_};
    return (handle.description = handle.group.describe()).c_str();
}

engine::Posted Collectives::post(std::span<const spindrift_op> operations) {
    const auto intruder = std::ranges::find_if(operations, [this](const spindrift_op& op) { return intrudes(op); });
    engine::Posted posted{};
    posted.accepted = verbs_.post({operations.begin(), intruder}, posted.status);
    if (posted.status == SPINDRIFT_OK && intruder != operations.end()) posted.status = SPINDRIFT_INVALID_ARGUMENT;
    return posted;
}

std::size_t Collectives::poll(std::span<spindrift_completion> completions) {
    const std::scoped_lock lock{mutex_};
    Batch batch;
    if (kept_.empty()) sort({batch.data(), endpoint_.poll(batch)});
    return deliver(completions);
}

std::size_t Collectives::wait(std::span<spindrift_completion> completions, Duration& left, std::uint32_t seen) {
    std::unique_lock lock{mutex_};
    const Time start = clock_.now();
    const Time end = start + std::min(left, kNever - start);
    for (bool waited = false;; waited = true) {
        const std::size_t count = deliver(completions);
        const Time now = clock_.now();
        left = completions.empty() ? Duration{} : std::max(end - now, Duration{});
        if (count != 0 || completions.empty() || (waited && (now >= end || endpoint_.interrupts() != seen)))
            return count;
        const bool sleeps = groups_.is_idle();
        sleeping_ |= sleeps;
        Duration patience =
            std::clamp(std::min(end, groups_.next_deadline()) - now, {}, sleeps ? Duration::max() : kLongestWait);
        Batch batch;
        ++waiters_;
        lock.unlock();
        const std::size_t arrived = endpoint_.wait(batch, patience, seen);
        lock.lock();
        --waiters_;
        sort({batch.data(), arrived});
    }
}

void Collectives::adopt(std::span<const spindrift_completion> arrived) {
    const std::scoped_lock lock{mutex_};
    sort(arrived);
}

std::size_t Collectives::cancel(std::uint64_t context) {
    const std::scoped_lock lock{mutex_};
    const std::size_t count = groups_.cancel(context);
    groups_.advance(clock_.now());
    return count + (groups_.owns(context) ? 0 : endpoint_.cancel(context));
}

// The wait is brief, since a rank that has gone already would hold it up for peer-timeout.
void Collectives::close() {
    stand_in_.reset();
    while (!handles_.empty()) close(handles_.front());
    for (const Time end = clock_.now() + kLongestFarewell; groups_.is_taking_leave() && clock_.now() < end;) {
        Batch batch;
        Duration patience = std::chrono::milliseconds{1};
        sort({batch.data(), endpoint_.wait(batch, patience, endpoint_.interrupts())});
        groups_.advance(clock_.now());
    }
}

void Collectives::note_poll() {
    polled_ = true;
    if (!stand_in_) return;
    stand_in_->note_poll();
    if (needs_stand_in()) stand_in_->rouse();
}

// A worker's queue takes one reader, and until the application polls, a call from before the first group may be that.
// Peers could send notifications without end, so there is a limit to what is kept.
bool Collectives::needs_stand_in() const {
    return waiters_ == 0 && (polled_ || progress_ != settings::Progress::worker) && !groups_.is_idle() &&
           kept_.size() < endpoint_.config().limits.operations;
}

bool Collectives::poll_for_application() {
    Batch batch;
    std::size_t arrived = 0;
    {
        const auto held = verbs_.hold_posts();
        arrived = endpoint_.poll(batch);
        sort({batch.data(), arrived});
    }
    groups_.advance(clock_.now());
    // The application may be waiting on the descriptor, which a poll clears.
    if (!kept_.empty() || groups_.has_completion()) endpoint_.interrupt();
    return arrived != 0;
}

// Such an operation would take a group's messages, or its completion would pass for a group's.
bool Collectives::intrudes(const spindrift_op& op) {
    const bool is_message = op.verb == SPINDRIFT_MESSAGE_SEND || op.verb == SPINDRIFT_MESSAGE_RECEIVE;
    if (is_message && op.queue >= kSilentQueue) return true;
    if (!Context::parse(op.context)) return false;
    const std::scoped_lock lock{mutex_};
    return groups_.owns(op.context);
}

void Collectives::sort(std::span<const spindrift_completion> arrived) {
    for (const spindrift_completion& completion : arrived) {
        if (!groups_.take(completion)) kept_.push_back({completion, taken_});
        ++taken_;
    }
    note_withheld();
}

std::size_t Collectives::deliver(std::span<spindrift_completion> completions) {
    groups_.advance(clock_.now());
    const std::size_t ours = groups_.poll(completions);
    const auto others = static_cast<std::ptrdiff_t>(std::min(kept_.size(), completions.size() - ours));
    std::ranges::transform(kept_.begin(), kept_.begin() + others, completions.subspan(ours).begin(), &Kept::completion);
    kept_.erase(kept_.begin(), kept_.begin() + others);
    note_withheld();
    note_poll();
    return ours + others;
}

}  // namespace spindrift::api

using namespace spindrift::api;

spindrift_status spindrift_group_open(spindrift_endpoint* endpoint, const spindrift_group_options* options,
                                      spindrift_group** group) {
    return guarded({endpoint, options, group}, [&] {
        auto members = membership_of(*endpoint, *options);
        *group = collectives_of(*endpoint).open(std::move(members));
    });
}

void spindrift_group_close(spindrift_group* group) {
    if (group != nullptr && group->process == getpid()) group->owner.close(*group);
}

const char* spindrift_group_describe(spindrift_group* group) { return group->owner.describe(*group); }

spindrift_status spindrift_group_post(spindrift_group* group, const spindrift_collective* collective) {
    return guarded({group, collective}, [&] {
        if (group->owner.post(group->group, *collective)) return SPINDRIFT_OK;
        return fail(SPINDRIFT_TRY_AGAIN, "the group has too many collectives: poll, then post again");
    });
}
