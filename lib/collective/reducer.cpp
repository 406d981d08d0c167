#include "collective/reducer.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/random.hpp"

namespace spindrift::collective {
namespace {

constexpr std::uint32_t kReceives = 1024;  // posted at all times; a longer burst waits in the endpoint
constexpr std::uint32_t kLeastReceives = 8;
constexpr std::uint32_t kMostReplies = 2 * SPINDRIFT_MAX_RANKS;
constexpr std::uint64_t kMostMemory = 16ULL << 30;

// A context is one of these, a group's place in the table, and a buffer or a slot.
enum class Purpose : std::uint8_t { receive, result, watch, reply, sink, sweep };

constexpr std::uint64_t context_of(Purpose purpose, std::uint64_t group = 0, std::uint32_t index = 0) {
    return static_cast<std::uint64_t>(purpose) << 48 | group << 32 | index;
}

// A message can wait in two places for each queue: among the tagged, and among the others.
constexpr std::uint32_t kPlaces = 2 * SPINDRIFT_QUEUES;
constexpr std::array<std::uint32_t, 3> kLikelyPlaces{0, 1, 2 * kQueue};  // the default queue, and ours untagged
constexpr std::uint32_t kSweepers = 32;

spindrift_op receive_at(std::uint32_t place, Purpose purpose, unsigned flags) {
    const bool tagged = place % 2 != 0;
    return {.verb = SPINDRIFT_MESSAGE_RECEIVE,
            .flags = static_cast<std::uint16_t>(flags | (tagged ? SPINDRIFT_TAGGED : 0)),
            .queue = static_cast<std::uint16_t>(place / 2),
            .ignore = tagged ? ~std::uint64_t{0} : 0,
            .context = context_of(purpose, 0, place)};
}

}  // namespace

Reducer::Reducer(std::span<Verbs* const> ports, const Options& options)
    : options_{options},
      unreserved_bytes_{options.memory_bytes},
      admissions_{static_cast<std::uint32_t>(mix_bits(options.seed))} {
    if (options.slots == 0 || options.slots > kMaxSlots) {
        throw InputError{"a reducer takes 1 to {} slots, not {}", kMaxSlots, options.slots};
    }
    if (options.memory_bytes < memory_for(2, options) || options.memory_bytes > kMostMemory) {
        throw InputError{"a reducer with {} slots needs from {} bytes to 16 GiB of memory", options.slots,
                         memory_for(2, options)};
    }
    const std::size_t receives = std::max<std::size_t>(kReceives / ports.size(), kLeastReceives);
    // One more, since a receive is replaced before its buffer is known to be free.
    free_buffers_.resize(options.memory_bytes / options.chunk_bytes + receives * ports.size() + 1);
    std::iota(free_buffers_.rbegin(), free_buffers_.rend(), 0);
    memory_.reset(new std::byte[free_buffers_.size() * options.chunk_bytes]);
    operands_.reserve(SPINDRIFT_MAX_RANKS);
    waiting_ports_.reserve(ports.size());
    flushed_ports_.reserve(ports.size());
    for (Verbs* verbs : ports) ports_.push_back({*verbs, Outbox{4 * receives}});
    for (std::uint32_t port = 0; port < ports.size(); ++port) {
        for (std::size_t count = 0; count < receives; ++count) listen(port);
        for (const std::uint32_t place : kLikelyPlaces) sink(port, place);
    }
}

std::size_t Reducer::groups() const {
    return std::ranges::count_if(groups_, [](const auto& group) { return group != nullptr; });
}

std::uint32_t Reducer::take_buffer() {
    const std::uint32_t index = free_buffers_.back();
    free_buffers_.pop_back();
    return index;
}

void Reducer::post(std::uint32_t port, const spindrift_op& operation) {
    if (ports_[port].outbox.empty() && std::ranges::count(waiting_ports_, port) == 0) waiting_ports_.push_back(port);
    ports_[port].outbox.add(operation);
}

// Stray messages would fill the memory in which bursts of chunks wait. Where they are likely they are dropped as they
// come, and the other places are swept whenever a group is admitted.
void Reducer::sink(std::uint32_t port, std::uint32_t place) { post(port, receive_at(place, Purpose::sink, 0)); }

void Reducer::sweep(std::uint32_t port, std::uint32_t place) {
    // The last place is that of the chunks.
    if (place < kPlaces - 1) return post(port, receive_at(place, Purpose::sweep, SPINDRIFT_PEEK | SPINDRIFT_DISCARD));
    --ports_[port].sweepers;
}

void Reducer::listen(std::uint32_t port) {
    const std::uint32_t index = take_buffer();
    spindrift_op receive = receive_any(0, ~std::uint64_t{0}, {buffer(index), options_.chunk_bytes});
    receive.context = context_of(Purpose::receive, 0, index);
    post(port, receive);
}

std::span<const std::uint32_t> Reducer::flush() {
    flushed_ports_.clear();
    flushed_ports_.swap(waiting_ports_);
    for (const std::uint32_t port : flushed_ports_) {
        Outbox& outbox = ports_[port].outbox;
        while (const auto refused = outbox.flush(ports_[port].verbs)) take(port, *refused);
        if (!outbox.empty() && std::ranges::count(waiting_ports_, port) == 0) waiting_ports_.push_back(port);
    }
    return flushed_ports_;
}

void Reducer::take(std::uint32_t port, const spindrift_completion& completion) {
    const auto purpose = static_cast<Purpose>(completion.context >> 48);
    const auto index = static_cast<std::uint32_t>(completion.context);
    const auto status = static_cast<spindrift_status>(completion.status);
    if (purpose == Purpose::reply) {
        --replies_;
    } else if (purpose == Purpose::sink || purpose == Purpose::sweep) {
        const bool took_one = status == SPINDRIFT_OK || status == SPINDRIFT_TOO_LONG;
        counts_.ignored += took_one ? 1 : 0;
        if (purpose == Purpose::sweep) sweep(port, took_one ? index : index + kSweepers);
        if (purpose == Purpose::sink && status != SPINDRIFT_CLOSED) sink(port, index);
    } else if (purpose == Purpose::receive) {
        if (status != SPINDRIFT_CLOSED) listen(port);
        if (status != SPINDRIFT_OK || !take_message(port, completion, index)) free_buffers_.push_back(index);
    } else {
        Communicator& group = *groups_[completion.context >> 32 & 0xffff];
        --group.operations;
        if (purpose == Purpose::watch || status != SPINDRIFT_OK) end(group, failure_in(status));
        if (purpose == Purpose::result && --group.slots[index].sending == 0) {
            free_buffers_.push_back(std::exchange(group.slots[index].result, kNone));
            serve(group);
        }
        release_if_idle(group);
    }
}

// Gives whether it keeps the buffer.
bool Reducer::take_message(std::uint32_t port, const spindrift_completion& message, std::uint32_t held) {
    if (const std::optional<IncInfo> info = IncInfo::parse(message.tag)) return take_chunk(port, message, *info, held);
    const std::uint32_t id = id_in(message.tag);
    if (message.tag == own_tag(Topic::join, id) && message.length == sizeof(Application)) {
        take_application(port, message.peer, id, load<Application>(buffer(held)));
    } else if (message.tag == own_tag(Topic::leave, id)) {
        for (const auto& group : groups_) {
            if (!group || group->key != message.value || group->rank_of(port, message.peer) == kNone) continue;
            const bool awaited = std::ranges::any_of(group->slots, [](const Slot& slot) { return slot.arrived != 0; });
            end(*group, awaited ? kGroupGone : SPINDRIFT_OK);
            release_if_idle(*group);
        }
    } else {
        ++counts_.ignored;
    }
    return false;
}

void Reducer::take_application(std::uint32_t port, spindrift_peer peer, std::uint32_t id,
                               const Application& application) {
    Communicator* chosen = nullptr;
    for (const auto& group : groups_) {
        if (!group || group->ended) continue;
        const std::uint32_t rank = group->rank_of(port, peer);
        if (rank != kNone && group->members[rank].life != application.life) {
            end(*group, SPINDRIFT_PEER_RESET);
            release_if_idle(*group);
        } else if (group->key == application.key) {
            chosen = group.get();
        }
    }
    if (replies_ >= kMostReplies) {
        ++counts_.refusals;
        return;
    }
    if (chosen == nullptr && (chosen = admit(application)) != nullptr && ports_[port].sweepers == 0) {
        ports_[port].sweepers = kSweepers;
        for (std::uint32_t place = 0; place < kSweepers; ++place) sweep(port, place);
    }

    Seat seat{};
    if (chosen != nullptr && application.ranks == chosen->members.size() && application.rank < application.ranks &&
        chosen->members[application.rank].port == kNone && chosen->rank_of(port, peer) == kNone) {
        chosen->members[application.rank] = {port, peer, application.life};
        chosen->ranks[{port, peer}] = static_cast<std::uint32_t>(application.rank);
        seat = {chosen->cid, options_.slots, options_.chunk_bytes};
        spindrift_op watch = receive_from(peer, 0);
        watch.queue = kSilentQueue;
        watch.context = context_of(Purpose::watch, chosen->cid % groups_.size());
        post(port, watch);
        ++chosen->operations;
    } else {
        ++counts_.refusals;
    }
    reply(port, send_to(peer, own_tag(Topic::seat, id), {}, seat.pack()));
}

void Reducer::reply(std::uint32_t port, spindrift_op operation) {
    operation.context = context_of(Purpose::reply);
    post(port, operation);
    ++replies_;
}

Reducer::Communicator* Reducer::admit(const Application& application) {
    if (application.rank >= application.ranks || application.ranks > SPINDRIFT_MAX_RANKS ||
        application.traffic_class >= SPINDRIFT_TRAFFIC_CLASSES) {
        return nullptr;
    }
    const auto ranks = static_cast<std::uint32_t>(application.ranks);
    const auto place = static_cast<std::uint32_t>(std::find(groups_.begin(), groups_.end(), nullptr) - groups_.begin());
    if (place == groups_.size() || memory_for(ranks, options_) > unreserved_bytes_) return nullptr;
    unreserved_bytes_ -= memory_for(ranks, options_);
    ++counts_.groups;
    groups_[place] = std::make_unique<Communicator>(
        Communicator{.key = application.key,
                     .cid = static_cast<std::uint32_t>(++admissions_ * groups_.size() + place) & IncInfo::kCidMask,
                     .traffic_class = static_cast<std::uint8_t>(application.traffic_class),
                     .members = std::vector<Member>(ranks),
                     .slots = {options_.slots, Slot{std::vector(ranks, kNone)}}});
    return groups_[place].get();
}

bool Reducer::take_chunk(std::uint32_t port, const spindrift_completion& message, const IncInfo& info,
                         std::uint32_t held) {
    Communicator* const group = groups_[info.cid % groups_.size()].get();
    const std::uint32_t rank = group != nullptr && group->cid == info.cid ? group->rank_of(port, message.peer) : kNone;
    if (rank == kNone || group->ended) {
        ++counts_.ignored;
        if (replies_ < kMostReplies)
            reply(port, send_to(message.peer, own_tag(Topic::notice, info.cid), {}, kGroupGone));
        return false;
    }
    const std::uint64_t ahead = (message.value - group->next) % kChunkNumbers;
    Slot& slot = group->slots[(group->next + ahead) % options_.slots];
    if (ahead >= options_.slots || slot.chunks[rank] != kNone) {
        end(*group, SPINDRIFT_REMOTE_ERROR);
        release_if_idle(*group);
        return false;
    }

    if (slot.arrived++ == 0) {
        slot.tag = info.tag();
        slot.value = message.value;
        slot.length = message.length;
    }
    slot.chunks[rank] = held;
    const bool broadcast = info.op_type == IncInfo::kSynchronisedBroadcast;
    if (broadcast && rank == root_in(message.value)) slot.length = message.length;
    if (slot.tag != info.tag() || slot.value != message.value || (!broadcast && slot.length != message.length)) {
        end(*group, SPINDRIFT_RANKS_DISAGREE);
    }
    serve(*group);
    release_if_idle(*group);
    return true;
}

// Slots are served in order, since the ranks tell results apart by their order.
void Reducer::serve(Communicator& group) {
    while (!group.ended) {
        const auto index = static_cast<std::uint32_t>(group.next % options_.slots);
        Slot& slot = group.slots[index];
        if (slot.arrived < group.members.size() || slot.sending != 0) return;
        const std::optional<std::uint32_t> holder = combine(slot);
        if (!holder) return end(group, SPINDRIFT_UNSUPPORTED);
        slot.result = std::exchange(slot.chunks[*holder], kNone);
        empty(slot);
        for (const Member& member : group.members) {
            spindrift_op result =
                send_to(member.peer, slot.tag, {buffer(slot.result), slot.length}, slot.value, SPINDRIFT_DEFERRABLE);
            result.traffic_class = group.traffic_class;
            result.context = context_of(Purpose::result, group.cid % groups_.size(), index);
            post(member.port, result);
        }
        slot.sending = static_cast<std::uint32_t>(group.members.size());
        group.operations += slot.sending;
        ++group.next;
        ++counts_.chunks;
    }
}

// Gives the rank whose buffer now holds the result, or nothing if we lack the operation.
std::optional<std::uint32_t> Reducer::combine(const Slot& slot) {
    const IncInfo info = *IncInfo::parse(slot.tag);
    if (info.op_type == IncInfo::kBarrier || info.op_type >= IncInfo::kOnHosts) return 0;
    if (info.op_type == IncInfo::kSynchronisedBroadcast && root_in(slot.value) < slot.chunks.size()) {
        return root_in(slot.value);
    }
    const std::optional<Reduction> reduction = info.reduction();
    if (info.op_type != IncInfo::kAllReduce || !reduction || slot.length % element_size(reduction->type) != 0) {
        return std::nullopt;
    }
    operands_.clear();
    for (const std::uint32_t chunk : slot.chunks) operands_.push_back(buffer(chunk));
    reduce(*reduction, operands_, {buffer(slot.chunks[0]), slot.length});
    return 0;
}

void Reducer::empty(Slot& slot) {
    for (std::uint32_t& chunk : slot.chunks) {
        if (chunk != kNone) free_buffers_.push_back(std::exchange(chunk, kNone));
    }
    slot.arrived = 0;
}

// Results that are under way still arrive.
void Reducer::end(Communicator& group, spindrift_status status) {
    if (std::exchange(group.ended, true)) return;
    counts_.failures += status != SPINDRIFT_OK ? 1 : 0;
    for (Slot& slot : group.slots) empty(slot);
    std::uint32_t cancelled_port = kNone;
    for (const auto& [name, rank] : group.ranks) {
        const Member& member = group.members[rank];
        if (std::exchange(cancelled_port, member.port) != member.port) {
            Port& port = ports_[member.port];
            const std::uint64_t watches = context_of(Purpose::watch, group.cid % groups_.size());
            group.operations -= static_cast<std::uint32_t>(port.outbox.cancel(port.verbs, watches));
        }
        if (status == SPINDRIFT_OK) continue;
        spindrift_op notice = send_to(member.peer, own_tag(Topic::notice, group.cid), {}, status);
        notice.traffic_class = group.traffic_class;  // so that it stays behind the results
        reply(member.port, notice);
    }
}

void Reducer::release_if_idle(Communicator& group) {
    if (!group.ended || group.operations != 0) return;
    unreserved_bytes_ += memory_for(static_cast<std::uint32_t>(group.members.size()), options_);
    groups_[group.cid % groups_.size()].reset();
}

}  // namespace spindrift::collective
