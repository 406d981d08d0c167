#pragma once

#include <array>
#include <span>

#include "base/list.hpp"
#include "base/pool.hpp"
#include "base/slot_index.hpp"
#include "spindrift/messages.h"

// Which receive takes which message. Most meet in the order of their posts, which lists serve best. Hash tables take
// over when they do not, so that no order makes matching quadratic.
namespace spindrift::ses {

// What a receive may ask of a message, and what its completion tells.
struct MatchHeader {
    std::uint64_t tag;
    std::uint64_t value;
    std::uint32_t length;
    spindrift_peer peer;
    std::uint16_t queue;
    std::uint16_t peer_queue;
    std::uint8_t flags;  // SPINDRIFT_TAGGED and SPINDRIFT_HAS_VALUE
};

constexpr bool fits(const spindrift_op& receive, const MatchHeader& message) {
    if (receive.queue != message.queue || ((receive.flags ^ message.flags) & SPINDRIFT_TAGGED) != 0) return false;
    if ((receive.flags & SPINDRIFT_TAGGED) != 0 && ((receive.tag ^ message.tag) & ~receive.ignore) != 0) return false;
    return (receive.flags & SPINDRIFT_FROM_PEER) == 0 ||
           (receive.peer == message.peer && receive.peer_queue == message.peer_queue);
}

// Queues share lists, so that thousands of them cost nothing.
inline constexpr std::size_t kQueueLists = 128;
constexpr std::size_t list_of(std::uint16_t queue, unsigned flags) {
    return (2U * queue + ((flags & SPINDRIFT_TAGGED) != 0 ? 1 : 0)) % kQueueLists;
}

// What a receive leaves open. Under its wildcard, it hashes like every message that fits it.
struct Wildcard {
    std::uint64_t ignore = ~std::uint64_t{0};
    bool any_source = true;

    static Wildcard of(const spindrift_op& receive) {
        return {(receive.flags & SPINDRIFT_TAGGED) != 0 ? receive.ignore : ~std::uint64_t{0},
                (receive.flags & SPINDRIFT_FROM_PEER) == 0};
    }

    // Of a receive or a match header.
    template <typename Either>
    std::uint64_t hash(const Either& each, std::uint64_t salt) const {
        const std::uint64_t source = any_source ? 0 : std::uint64_t{each.peer} << 16 | each.peer_queue;
        const std::uint64_t queue = 2U * each.queue + ((each.flags & SPINDRIFT_TAGGED) != 0 ? 1 : 0);
        return mix_bits(mix_bits(salt ^ source ^ queue << 48) ^ (each.tag & ~ignore));
    }

    friend bool operator==(const Wildcard&, const Wildcard&) = default;
};

// The receives that can take a message. One that a message has passed over moves from its list to the hash table.
template <typename Receive>
class PostedReceives {
public:
    PostedReceives(const Pool<Receive>& pool, std::uint64_t salt) : pool_{pool}, index_{pool.capacity()}, salt_{salt} {}

    void add(Receive& receive) { list_for(receive.request).push_back(receive); }
    void remove(Receive& receive) {
        if (receive.link.linked()) [[likely]]
            return list_for(receive.request).remove(receive);
        index_.remove(wildcards_[receive.wildcard].hash(receive.request, salt_), pool_.index_of(receive));
        --users_[receive.wildcard];
        --indexed_;
    }

    // The oldest that fits.
    Receive* find(const MatchHeader& message) {
        if (Receive* receive = indexed_ != 0 ? find_indexed(message) : nullptr) return receive;
        auto& list = list_for(message);
        while (!list.empty() && !fits(list.front()->request, message)) add_to_index(*list.pop_front());
        return list.front();
    }

private:
    static constexpr std::size_t kWildcards = 8;  // the first stays the widest, and serves when the others are taken

    template <typename Either>
    auto& list_for(const Either& each) {
        return lists_[list_of(each.queue, each.flags)];
    }

    [[gnu::noinline]] Receive* find_indexed(const MatchHeader& message) const {
        Receive* oldest = nullptr;
        for (std::size_t each = 0; each < kWildcards; ++each) {
            if (users_[each] == 0) continue;
            const std::uint32_t slot = index_.find(wildcards_[each].hash(message, salt_), [&](std::uint32_t at) {
                return pool_[at].wildcard == each && fits(pool_[at].request, message);
            });
            if (slot != SlotIndex::kNone && (oldest == nullptr || pool_[slot].serial < oldest->serial))
                oldest = &pool_[slot];
        }
        return oldest;
    }

    [[gnu::noinline]] void add_to_index(Receive& receive) {
        if (serial_ == 0) index_.reset();
        const Wildcard wanted = Wildcard::of(receive.request);
        std::size_t chosen = std::ranges::find(wildcards_, wanted) - wildcards_.begin();
        if (chosen == kWildcards) {
            chosen = (std::find(users_.begin() + 1, users_.end(), 0U) - users_.begin()) % kWildcards;
            if (chosen != 0) wildcards_[chosen] = wanted;
        }
        receive.wildcard = static_cast<std::uint8_t>(chosen);
        receive.serial = ++serial_;
        index_.insert(wildcards_[chosen].hash(receive.request, salt_), pool_.index_of(receive));
        ++users_[chosen];
        ++indexed_;
    }

    const Pool<Receive>& pool_;
    std::uint32_t indexed_ = 0;
    std::array<List<Receive, &Receive::link>, kQueueLists> lists_;
    SlotIndex index_;
    std::array<Wildcard, kWildcards> wildcards_;
    std::array<std::uint32_t, kWildcards> users_{};
    std::uint64_t serial_ = 0;
    std::uint64_t salt_;
};

// The messages that wait for a receive. Once searches have cost as much as hashing them all, they are hashed under
// the wildcard of the receive at hand, until none is left.
template <typename Message>
class UnexpectedMessages {
public:
    UnexpectedMessages(const Pool<Message>& pool, std::uint64_t salt)
        : pool_{pool},
          tables_{{{SlotIndex{pool.capacity()}}, {SlotIndex{pool.capacity()}}, {SlotIndex{pool.capacity()}}}},
          salt_{salt} {}

    void add(Message& message) {
        lists_[list_of(message.match_header.queue, message.match_header.flags)].push_back(message);
        ++size_;
        for (Table& table : tables()) insert(table, message);
    }

    void remove(Message& message) {
        lists_[list_of(message.match_header.queue, message.match_header.flags)].remove(message);
        for (Table& table : tables())
            table.index.remove(table.wildcard.hash(message.match_header, salt_), pool_.index_of(message));
        if (--size_ == 0) built_ = passed_over_ = 0;
    }

    // The oldest that fits.
    Message* find(const spindrift_op& receive) {
        Message* const front = lists_[list_of(receive.queue, receive.flags)].front();
        return front == nullptr || fits(receive, front->match_header) ? front : search(receive, front);
    }

    template <typename Visitor>
    void take_all(Visitor visit) {
        for (auto& list : lists_) {
            while (Message* message = list.front()) {
                remove(*message);
                visit(*message);
            }
        }
    }

private:
    static constexpr std::size_t kLeastToBuild = 1024;

    struct Table {
        SlotIndex index;
        Wildcard wildcard;
    };

    std::span<Table> tables() { return {tables_.data(), std::min(built_, tables_.size())}; }
    void insert(Table& table, const Message& message) {
        table.index.insert(table.wildcard.hash(message.match_header, salt_), pool_.index_of(message));
    }

    [[gnu::noinline]] Message* search(const spindrift_op& receive, Message* message) {
        const Wildcard wildcard = Wildcard::of(receive);
        for (const Table& table : tables()) {
            if (table.wildcard != wildcard) continue;
            const std::uint32_t slot = table.index.find(
                wildcard.hash(receive, salt_), [&](std::uint32_t at) { return fits(receive, pool_[at].match_header); });
            return slot != SlotIndex::kNone ? &pool_[slot] : nullptr;
        }
        for (; message != nullptr && !fits(receive, message->match_header); message = message->link.next)
            ++passed_over_;
        if (passed_over_ > size_ + kLeastToBuild) build(wildcard);
        return message;
    }

    void build(const Wildcard& wildcard) {
        Table& table = tables_[built_++ % tables_.size()];
        table.wildcard = wildcard;
        table.index.reset();
        for (const auto& list : lists_) {
            for (const Message* each = list.front(); each != nullptr; each = each->link.next) insert(table, *each);
        }
        passed_over_ = 0;
    }

    const Pool<Message>& pool_;
    std::size_t size_ = 0;
    std::size_t built_ = 0;
    std::size_t passed_over_ = 0;
    std::array<List<Message, &Message::link>, kQueueLists> lists_;
    std::array<Table, 3> tables_;
    std::uint64_t salt_;
};

}  // namespace spindrift::ses
