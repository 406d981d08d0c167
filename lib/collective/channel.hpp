#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "collective/layout.hpp"
#include "collective/protocol.hpp"

namespace spindrift::collective {

struct Membership {
    std::vector<spindrift_peer> peers;  // by rank; our own is not used
    std::uint32_t rank = 0;
    std::uint32_t id = 0;
    std::uint8_t traffic_class = 0;
    std::uint64_t roster = 0;  // a hash of the addresses, the reducer's too
    std::uint32_t payload_mtu = 4096;
    std::optional<spindrift_peer> reducer;
    Duration reducer_timeout = std::chrono::seconds{1};
    Layout layout;
};

// What an operation is for. The first four hold a part of the caller's buffers.
enum class Role : std::uint8_t {
    read,
    write,
    chunk,
    result,
    send,
    greeting,
    piece,
    done,
    seat,
    join,
    abort,
    notice,
    sink
};
inline constexpr std::size_t kRoles = static_cast<std::size_t>(Role::sink) + 1;
inline constexpr std::uint32_t kLanes = 16;

// The context of an operation, which leads its completion back.
struct Context {
    static constexpr std::uint64_t kMark = 0xc011;

    std::uint32_t group;
    std::uint8_t channel;
    Role role;
    std::uint8_t lane;

    std::uint64_t pack() const {
        return kMark << 48 | std::uint64_t{group} << 24 | unsigned{channel} << 16 | static_cast<unsigned>(role) << 8 |
               lane;
    }
    static std::optional<Context> parse(std::uint64_t bits) {
        const Context context{static_cast<std::uint32_t>(bits >> 24) & 0xff'ffff, static_cast<std::uint8_t>(bits >> 16),
                              static_cast<Role>(bits >> 8 & 0xff), static_cast<std::uint8_t>(bits)};
        if (bits >> 48 != kMark || context.role > Role::sink || context.lane >= kLanes) return std::nullopt;
        return context;
    }
};

struct Failure {
    spindrift_status status;
    std::string why;
};

// The operations of one state machine of a group: it posts them, and knows which have not ended.
class Channel {
public:
    Channel(const Membership& membership, Verbs& endpoint, Outbox& outbox, std::uint32_t group, std::uint8_t number)
        : members{membership}, verbs{endpoint}, outbox_{outbox}, group_{group}, number_{number} {}

    std::uint32_t rank() const { return members.rank; }
    std::uint32_t ranks() const { return static_cast<std::uint32_t>(members.peers.size()); }
    // Starts after our own rank, so that the ranks do not all turn to the same one first.
    template <typename Visit>
    void for_each_other(Visit visit) const {
        for (std::uint32_t step = 1; step < ranks(); ++step) visit((rank() + step) % ranks());
    }

    void post(Role role, spindrift_op operation, std::uint32_t lane = 0) {
        operation.context = Context{group_, number_, role, static_cast<std::uint8_t>(lane)}.pack();
        operation.traffic_class = members.traffic_class;
        outbox_.add(operation);
        ++pending_[static_cast<std::size_t>(role)][lane];
        ++total_;
    }

    // False if there was no such operation.
    bool end(const Context& context) {
        std::uint32_t& count = pending_[static_cast<std::size_t>(context.role)][context.lane];
        if (count == 0) return false;
        --count;
        --total_;
        return true;
    }

    void cancel(Role role) {
        for (std::uint8_t lane = 0; lane < kLanes; ++lane) {
            std::uint32_t& count = pending_[static_cast<std::size_t>(role)][lane];
            if (count == 0) continue;
            const auto unposted =
                static_cast<std::uint32_t>(outbox_.cancel(verbs, Context{group_, number_, role, lane}.pack()));
            count -= unposted;
            total_ -= unposted;
        }
    }

    // Small messages are left to arrive: cancelling one would hold up the abort behind it.
    void cancel_all() {
        for (std::size_t role = 0; role < kRoles; ++role) {
            if (static_cast<Role>(role) != Role::send && static_cast<Role>(role) != Role::join)
                cancel(static_cast<Role>(role));
        }
    }

    std::uint32_t pending() const { return total_; }
    std::uint32_t pending(Role role, std::uint32_t lane = 0) const {
        return pending_[static_cast<std::size_t>(role)][lane];
    }

    bool holds_buffers() const {
        const auto holders = std::span{pending_}.first(static_cast<std::size_t>(Role::result) + 1);
        return std::ranges::any_of(holders, [](const Lanes& lanes) { return lanes != Lanes{}; });
    }

    const Membership& members;
    Verbs& verbs;

private:
    using Lanes = std::array<std::uint32_t, kLanes>;

    Outbox& outbox_;
    std::uint32_t group_;
    std::uint8_t number_;
    std::array<Lanes, kRoles> pending_{};
    std::uint32_t total_ = 0;
};

// One message from each rank to each other, in memory of its own.
class Round {
public:
    Round(Channel& channel, std::size_t largest)
        : channel_{channel}, largest_{largest}, memory_{new std::byte[2 * largest * channel.ranks()]} {}

    // `write` is given a rank and where its message goes, and gives the length. We get our own message too.
    template <typename Write>
    void start(std::uint64_t tag, Write write) {
        write(channel_.rank(), at(channel_.rank()));
        channel_.for_each_other([&](std::uint32_t rank) {
            const spindrift_peer peer = channel_.members.peers[rank];
            std::byte* const message = at(channel_.ranks() + rank);
            std::memset(at(rank), 0, largest_);  // so that one that is too short holds nothing stale
            channel_.post(Role::greeting, receive_from(peer, tag, {at(rank), largest_}));
            channel_.post(Role::send, send_to(peer, tag, {message, write(rank, message)}));
        });
    }
    bool heard_all() const { return channel_.pending(Role::greeting) == 0; }
    const std::byte* from(std::uint32_t rank) const { return at(rank); }

private:
    std::byte* at(std::uint32_t index) const { return memory_.get() + index * largest_; }

    Channel& channel_;
    std::size_t largest_;
    std::unique_ptr<std::byte[]> memory_;
};

}  // namespace spindrift::collective
