#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "collective/protocol.hpp"

namespace spindrift::collective {

// The endpoint in a switch that reduces: UE's switch endpoint and its manager in one. Ranks apply for a seat, and then
// send their vectors in chunks. Once a slot has every rank's chunk, it is reduced in the order of ranks and the result
// goes to all. It has no clock, and allocates only when it is built and when it admits a group.
class Reducer {
public:
    struct Options {
        std::uint32_t slots = 64;  // of each group
        std::uint32_t chunk_bytes = 4096;
        std::uint64_t memory_bytes = 64 << 20;  // for the slots of all groups
        std::uint64_t seed = 1;
    };
    struct Counts {
        std::uint64_t groups = 0;    // admitted
        std::uint64_t refusals = 0;  // of ranks
        std::uint64_t failures = 0;  // of groups
        std::uint64_t chunks = 0;    // reduced, each from all ranks
        std::uint64_t ignored = 0;   // messages that belong to no group
    };

    // One endpoint, or one for each port of a switch. Throws InputError.
    Reducer(std::span<Verbs* const> ports, const Options& options);
    Reducer(const Reducer&) = delete;
    Reducer& operator=(const Reducer&) = delete;

    // The memory that one group needs.
    static std::uint64_t memory_for(std::uint32_t ranks, const Options& options) {
        return std::uint64_t{options.slots} * (ranks + 1) * options.chunk_bytes;
    }

    void take(std::uint32_t port, const spindrift_completion& completion);
    // Posts what take() has led to. Gives the ports that it posted to, until the next call.
    std::span<const std::uint32_t> flush();

    const Counts& counts() const { return counts_; }
    std::size_t groups() const;  // that hold memory now

private:
    static constexpr std::uint32_t kNone = ~std::uint32_t{0};

    struct Member {
        std::uint32_t port = kNone;  // until it has joined
        spindrift_peer peer = 0;
        std::uint64_t life = 0;
    };

    struct Slot {
        std::vector<std::uint32_t> chunks;  // a buffer for each rank
        std::uint32_t arrived = 0;
        std::uint64_t tag = 0;
        std::uint64_t value = 0;
        std::uint32_t length = 0;
        std::uint32_t result = kNone;  // of the slot's last turn, while some rank lacks it
        std::uint32_t sending = 0;
    };

    struct Communicator {
        std::uint64_t key;
        std::uint32_t cid;
        std::uint8_t traffic_class;
        std::vector<Member> members;
        std::vector<Slot> slots;
        std::map<std::pair<std::uint32_t, spindrift_peer>, std::uint32_t> ranks;  // by port and peer
        std::uint64_t next = 0;        // the number of the next chunk to reduce
        std::uint32_t operations = 0;  // results and watches under way
        bool ended = false;

        std::uint32_t rank_of(std::uint32_t port, spindrift_peer peer) const {
            const auto found = ranks.find({port, peer});
            return found != ranks.end() ? found->second : kNone;
        }
    };

    struct Port {
        Verbs& verbs;
        Outbox outbox;
        std::uint32_t sweepers = 0;  // under way
    };

    std::byte* buffer(std::uint32_t index) const { return &memory_[std::size_t{index} * options_.chunk_bytes]; }
    std::uint32_t take_buffer();
    void post(std::uint32_t port, const spindrift_op& operation);
    void listen(std::uint32_t port);
    void sink(std::uint32_t port, std::uint32_t place);
    void sweep(std::uint32_t port, std::uint32_t place);
    void reply(std::uint32_t port, spindrift_op operation);

    bool take_message(std::uint32_t port, const spindrift_completion& message, std::uint32_t held);
    void take_application(std::uint32_t port, spindrift_peer peer, std::uint32_t id, const Application& application);
    Communicator* admit(const Application& application);
    bool take_chunk(std::uint32_t port, const spindrift_completion& message, const IncInfo& info, std::uint32_t held);
    void serve(Communicator& group);
    std::optional<std::uint32_t> combine(const Slot& slot);
    void empty(Slot& slot);
    void end(Communicator& group, spindrift_status status);
    void release_if_idle(Communicator& group);

    Options options_;
    std::vector<Port> ports_;
    std::vector<std::uint32_t> waiting_ports_;  // whose outboxes are not empty
    std::vector<std::uint32_t> flushed_ports_;
    std::unique_ptr<std::byte[]> memory_;
    std::vector<std::uint32_t> free_buffers_;
    std::uint64_t unreserved_bytes_;
    std::array<std::unique_ptr<Communicator>, 64> groups_;  // by the low bits of their CIDs
    std::uint32_t admissions_;                              // the high bits
    std::uint32_t replies_ = 0;                             // seats and notices under way
    std::vector<const std::byte*> operands_;
    Counts counts_;
};

}  // namespace spindrift::collective
