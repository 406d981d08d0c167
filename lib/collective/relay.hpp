#pragma once

#include "collective/channel.hpp"

namespace spindrift::collective {

// Brings each rank a record from every other, in log4(ranks) steps of three messages: Bruck's algorithm. Records are
// passed on unchanged, so that they can be reduced in the order of ranks. Who talks to whom depends on nothing but
// the number of ranks, so ranks that have posted different collectives still meet, and find that out.
//
// A record is a Hello and a payload. It is kept under the distance from its origin to its destination, and travels one
// digit of that distance in each step.
class Relay {
public:
    static constexpr std::size_t kLargestPayload = 1024;

    struct Plan {
        bool is_personal;  // an origin has another payload for each destination
        std::size_t payload;
        std::optional<std::uint32_t> only_from;  // the others have no payload
    };

    explicit Relay(Channel& channel) : channel_{channel}, held_(channel.ranks()) {
        std::size_t records = channel.ranks();
        for (std::uint32_t unit = 1, step = 0; unit < channel.ranks(); unit *= kRadix, ++step) {
            for (std::uint32_t length = unit; length < std::min(kRadix * unit, channel.ranks()); length += unit) {
                Hop hop{step, unit, length};
                std::size_t most = 0;
                for_each_distance(hop, true, [&](std::uint32_t) { ++most; });
                hop.room = most * kLargestRecord;
                hop.inbox = records * kLargestRecord;
                records += 2 * most;
                hops_.push_back(hop);
            }
        }
        memory_.reset(new std::byte[records * kLargestRecord]);
    }

    // `write` is given a destination, and where its payload goes.
    template <typename Write>
    void start(std::uint64_t tag, const Hello& hello, const Plan& plan, Write write) {
        tag_ = tag;
        plan_ = plan;
        sent_ = heard_ = 0;
        const std::size_t size = size_from(channel_.rank());
        for (std::uint32_t distance = 0; distance < (plan.is_personal ? channel_.ranks() : 1); ++distance) {
            std::byte* const record = &memory_[distance * size];
            store(record, hello);
            if (size > sizeof(Hello)) write((channel_.rank() + distance) % channel_.ranks(), record + sizeof(Hello));
            held_[distance] = record;
        }
        for (const Hop& hop : hops_) {
            std::memset(&memory_[hop.inbox], 0, sizeof(Hello));  // so that one that is too short holds nothing stale
            channel_.post(
                Role::greeting,
                receive_from(channel_.members.peers[behind(hop.length)], tag, {&memory_[hop.inbox], hop.room}),
                hop.step);
        }
    }

    // Stops at a rank whose own Hello shows another collective, since its message cannot be read, and gives both.
    std::optional<std::pair<std::uint32_t, Hello>> advance() {
        const Hello own = load<Hello>(held_[0]);
        while (!heard_all()) {
            const std::uint32_t step = hops_[heard_].step;
            for (; sent_ < hops_.size() && hops_[sent_].step == step; ++sent_) send(hops_[sent_]);
            if (channel_.pending(Role::greeting, step) != 0) break;
            for (; heard_ < sent_; ++heard_) {
                const Hello other = load<Hello>(&memory_[hops_[heard_].inbox]);
                if (other.signature != own.signature || other.count != own.count)
                    return std::pair{behind(hops_[heard_].length), other};
                take(hops_[heard_]);
            }
        }
        return std::nullopt;
    }

    bool heard_all() const { return heard_ == hops_.size(); }
    const std::byte* from(std::uint32_t rank) const { return held_[behind(rank)]; }

private:
    static constexpr std::uint32_t kRadix = 4;
    static constexpr std::size_t kLargestRecord = sizeof(Hello) + kLargestPayload;

    // A message to the rank that is `length` ahead, and one from the rank that is as far behind.
    struct Hop {
        std::uint32_t step;
        std::uint32_t unit;  // of this step's digit
        std::uint32_t length;
        std::size_t inbox = 0;  // in the memory; the message that we send follows it
        std::size_t room = 0;
    };

    std::uint32_t behind(std::uint32_t distance) const {
        return (channel_.rank() + channel_.ranks() - distance) % channel_.ranks();
    }
    std::size_t size_from(std::uint32_t origin) const {
        return sizeof(Hello) + (plan_.only_from.value_or(origin) == origin ? plan_.payload : 0);
    }

    // The first is that of the sender's own record. One that is the same for all need not go twice the same way.
    template <typename Visit>
    void for_each_distance(const Hop& hop, bool is_personal, Visit visit) const {
        for (std::uint32_t first = hop.length; first < channel_.ranks(); first += kRadix * hop.unit) {
            for (std::uint32_t each = first; each < std::min(first + hop.unit, channel_.ranks()); ++each) visit(each);
            if (!is_personal) return;
        }
    }

    void send(const Hop& hop) {
        std::byte* const message = &memory_[hop.inbox + hop.room];
        std::size_t length = 0;
        for_each_distance(hop, plan_.is_personal, [&](std::uint32_t distance) {
            const std::size_t size = size_from(behind(distance % hop.unit));
            std::memcpy(message + length, held_[plan_.is_personal ? distance : distance - hop.length], size);
            length += size;
        });
        const spindrift_peer peer = channel_.members.peers[(channel_.rank() + hop.length) % channel_.ranks()];
        channel_.post(Role::send, send_to(peer, tag_, {message, length}));
    }

    void take(const Hop& hop) {
        const std::byte* record = &memory_[hop.inbox];
        for_each_distance(hop, plan_.is_personal, [&](std::uint32_t distance) {
            held_[distance] = record;
            record += size_from(behind(distance % (kRadix * hop.unit)));
        });
    }

    Channel& channel_;
    std::vector<Hop> hops_;
    std::unique_ptr<std::byte[]> memory_;  // our own records, and then the messages of each hop
    std::vector<const std::byte*> held_;   // by distance

    std::uint64_t tag_ = 0;
    Plan plan_{};
    std::size_t sent_ = 0;  // in hops
    std::size_t heard_ = 0;
};

}  // namespace spindrift::collective
