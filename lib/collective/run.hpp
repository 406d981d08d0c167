#pragma once

#include <fmt/core.h>

#include <variant>

#include "collective/direct.hpp"
#include "collective/hosts_first.hpp"
#include "collective/pushing.hpp"
#include "collective/relay.hpp"
#include "collective/ring.hpp"

namespace spindrift::collective {

// A group's place at its reducer. A rank may be as many chunks ahead of the results as there are slots.
struct Uplink {
    spindrift_peer peer;
    Seat seat;
    std::uint64_t sent = 0;
    std::uint64_t answered = 0;
};

// One collective under way; the object is used again for later ones.
//
// On the hosts, every rank's hello is first relayed to every other. That shows whether they agree, and carries either
// the data or the keys to it. With keys, an algorithm moves the bulk, and then every rank tells every other that it is
// done. In the network, a rank only sends its chunks and takes the results.
class Run {
public:
    explicit Run(Channel& channel) : work_{channel}, relay_{channel} {}

    // The task's algorithm is an available one.
    std::optional<Failure> start(const Task& task, std::uint64_t sequence, const Uplink* uplink) {
        work_.task = task;
        work_.sequence = sequence;
        // Even what the hosts do passes the reducer, or a rank that expects it there would never hear of the
        // difference.
        chunks_ = uplink != nullptr ? 1 : 0;
        chunks_sent_ = 0;
        if (task.algorithm == SPINDRIFT_IN_NETWORK) {
            chunks_ = std::max(chunks_, (task.block + uplink->seat.chunk_bytes - 1) / uplink->seat.chunk_bytes);
            unanswered_bytes_ = task.block;
            phase_ = Phase::ending;
            return std::nullopt;
        }
        phase_ = Phase::greeting;
        if (!is_small()) {
            if (auto failure = expose()) return failure;
        }
        if (task.algorithm != SPINDRIFT_DIRECT) work_.publish_input();
        greet();
        return std::nullopt;
    }

    std::optional<Failure> advance() {
        Channel& channel = work_.channel;
        if (phase_ == Phase::greeting) {
            if (const auto other = relay_.advance()) return disagreement(other->first, other->second);
            if (!relay_.heard_all()) return std::nullopt;
            if (is_small()) {
                finish_small();
                phase_ = Phase::ending;
                return std::nullopt;
            }
            if (auto failure = read_hellos()) return failure;
            // These also watch the other ranks while the bulk moves.
            channel.for_each_other([&](std::uint32_t rank) {
                channel.post(Role::done, receive_from(channel.members.peers[rank], work_.tag(Topic::done)));
            });
            if (work_.task.algorithm == SPINDRIFT_RING) {
                algorithm_.emplace(std::in_place_type<Ring>, work_);
            } else if (work_.task.algorithm == SPINDRIFT_HOSTS_FIRST) {
                algorithm_.emplace(std::in_place_type<HostsFirst>, work_);
            } else if (Pushing::suits(work_.task, channel.ranks())) {
                algorithm_.emplace(std::in_place_type<Pushing>, work_);
            } else {
                algorithm_.emplace(std::in_place_type<Direct>, work_);
            }
            phase_ = Phase::moving;
        }
        if (phase_ != Phase::moving) return std::nullopt;
        if (std::visit([](auto& algorithm) { return algorithm.advance(); }, *algorithm_)) {
            channel.for_each_other([&](std::uint32_t rank) { work_.tell(rank, Topic::done); });
            phase_ = Phase::ending;
        }
        return std::nullopt;
    }

    // Gives whether all are sent, so that the next collective may.
    bool send_chunks(Uplink& uplink) {
        if (chunks_sent_ == chunks_) return true;
        const Task& task = work_.task;
        IncInfo info{op_type_of(task), static_cast<std::uint32_t>(uplink.seat.cid),
                     static_cast<std::uint32_t>(work_.sequence)};
        if (task.reduces()) info.set(task.reduction);
        const bool is_root = task.kind == SPINDRIFT_BROADCAST && task.root == work_.channel.rank();
        const bool in_place = !task.input.empty() && task.input.data() == task.output.data();
        const std::uint64_t tag = info.tag() | (is_root ? IncInfo::kRoot : 0) | (in_place ? IncInfo::kInPlace : 0);
        const std::uint64_t bytes = task.algorithm == SPINDRIFT_IN_NETWORK ? task.block : 0;

        for (; chunks_sent_ < chunks_ && uplink.sent - uplink.answered < uplink.seat.slots; ++chunks_sent_) {
            const std::uint64_t offset = chunks_sent_ * uplink.seat.chunk_bytes;
            const std::uint64_t length = std::min(uplink.seat.chunk_bytes, bytes - offset);
            const Bytes operands = task.input.empty() ? Bytes{} : task.input.subspan(offset, length);
            const std::uint64_t value = chunk_value(task.block, task.reduction.type, task.root, uplink.sent++);
            work_.channel.post(Role::result,
                               receive_from(uplink.peer, info.tag(), task.output.subspan(offset, length)));
            work_.channel.post(Role::chunk, send_to(uplink.peer, tag, operands, value, SPINDRIFT_DEFERRABLE));
        }
        return chunks_sent_ == chunks_;
    }

    void take_result(std::uint32_t bytes) { unanswered_bytes_ -= bytes; }
    bool finished() const { return phase_ == Phase::ending && chunks_sent_ == chunks_ && work_.channel.pending() == 0; }
    bool has_whole_result() const { return unanswered_bytes_ == 0; }

    void revoke() {
        for (std::optional<std::uint64_t>& key : keys_) {
            if (key) work_.channel.verbs.revoke(*std::exchange(key, std::nullopt));
        }
    }

private:
    enum class Phase : std::uint8_t { greeting, moving, ending };

    static std::uint8_t op_type_of(const Task& task) {
        if (task.algorithm != SPINDRIFT_IN_NETWORK) {
            return static_cast<std::uint8_t>(IncInfo::kOnHosts | unsigned{task.algorithm} << 4 | task.kind);
        }
        if (task.kind == SPINDRIFT_BARRIER) return IncInfo::kBarrier;
        return task.reduces() ? IncInfo::kAllReduce : IncInfo::kSynchronisedBroadcast;
    }

    // Whether the data travels with the hello.
    bool is_small() const {
        const Task& task = work_.task;
        return task.block <= Relay::kLargestPayload && task.algorithm == SPINDRIFT_DIRECT && task.shares.empty();
    }

    std::optional<Failure> expose() {
        const Task& task = work_.task;
        Verbs& verbs = work_.channel.verbs;
        keys_[0] = verbs.expose({const_cast<std::byte*>(task.input.data()), task.input.size()}, SPINDRIFT_REMOTE_READ);
        const unsigned reads = task.algorithm != SPINDRIFT_DIRECT ? SPINDRIFT_REMOTE_READ : 0;
        const unsigned writes = task.algorithm != SPINDRIFT_RING ? SPINDRIFT_REMOTE_WRITE : 0;
        keys_[1] = verbs.expose(task.output, reads | writes);
        const bool pushes = Pushing::suits(task, work_.channel.ranks());
        const bool stages = pushes || (task.algorithm == SPINDRIFT_HOSTS_FIRST && task.reduces());
        if (stages)
            keys_[2] = verbs.expose({work_.staging.get(), work_.staging_bytes},
                                    pushes ? SPINDRIFT_REMOTE_WRITE : SPINDRIFT_REMOTE_READ);
        if (keys_[0] && keys_[1] && (keys_[2] || !stages)) return std::nullopt;
        return Failure{SPINDRIFT_LIMIT_REACHED, "there is no room for a collective's regions: raise max-regions"};
    }

    void greet() {
        const Task& task = work_.task;
        const std::uint32_t ranks = work_.channel.ranks();
        hello_ = {task.signature(), task.block / task.element(), keys_[0].value_or(0), keys_[1].value_or(0),
                  keys_[2].value_or(0)};
        Relay::Plan plan{};
        if (!task.shares.empty()) plan = {true, sizeof(Place)};
        if (is_small()) plan = {input_blocks(task.kind, ranks) > 1, task.block};
        if (input_is_rooted(task.kind)) plan.only_from = task.root;
        relay_.start(work_.tag(Topic::hello), hello_, plan, [&](std::uint32_t rank, std::byte* payload) {
            if (task.shares.empty()) {
                copy({payload, task.block}, &task.input[plan.is_personal ? rank * task.block : 0]);
            } else {
                store(payload, Place{task.shares[ranks + rank].offset, task.shares[ranks + rank].length});
            }
        });
    }

    Failure disagreement(std::uint32_t rank, const Hello& hello) const {
        return {SPINDRIFT_RANKS_DISAGREE,
                fmt::format("rank {} posted {}, and rank {} {}", rank, describe(hello.signature, hello.count),
                            work_.channel.rank(), describe(hello_.signature, hello_.count))};
    }

    std::optional<Failure> read_hellos() {
        const Task& task = work_.task;
        for (std::uint32_t rank = 0; rank < work_.channel.ranks(); ++rank) {
            work_.hellos[rank] = load<Hello>(relay_.from(rank));
            if (task.shares.empty()) continue;
            const auto place = load<Place>(relay_.from(rank) + sizeof(Hello));
            work_.places[rank] = place.offset;
            if (place.length == task.shares[rank].length) continue;
            return Failure{SPINDRIFT_RANKS_DISAGREE,
                           fmt::format("rank {} has {} elements for rank {}, which expects {}", work_.channel.rank(),
                                       task.shares[rank].length / task.element(), rank, place.length / task.element())};
        }
        return std::nullopt;
    }

    void finish_small() {
        const Task& task = work_.task;
        if (task.output.empty()) return;
        std::vector<const std::byte*>& blocks = work_.operands;
        for (std::uint32_t rank = 0; rank < blocks.size(); ++rank) blocks[rank] = relay_.from(rank) + sizeof(Hello);
        if (task.reduces()) return reduce(task.reduction, blocks, task.output);
        if (input_is_rooted(task.kind)) return copy(task.output, blocks[task.root]);
        for (std::uint32_t rank = 0; rank < blocks.size(); ++rank) {
            copy(task.output.subspan(rank * task.block, task.block), blocks[rank]);
        }
    }

    Workspace work_;
    Relay relay_;
    Phase phase_ = Phase::ending;
    Hello hello_{};
    std::array<std::optional<std::uint64_t>, 3> keys_;
    std::optional<std::variant<Direct, Pushing, Ring, HostsFirst>> algorithm_;
    std::uint64_t chunks_ = 0;
    std::uint64_t chunks_sent_ = 0;
    std::uint64_t unanswered_bytes_ = 0;
};

}  // namespace spindrift::collective
