#pragma once

#include "initiator.hpp"

namespace strict {

// The half of SES that serves requests: regions, receives, generations, deferral and synchronised groups.
class Target {
public:
    Target(const Options& options, Log& log, Pds& pds, Initiator& initiator, std::vector<Completion>& completions)
        : options_(options), log_(log), pds_(pds), initiator_(initiator), completions_(completions) {}

    void set_time(Time now) { now_ = now; }
    uint64_t add_region(const Region& region);
    Bytes& memory(uint64_t key);
    void post_receive(uint64_t id, const Receive& receive);
    size_t posted_receives() const { return receives_.size(); }

    Reply serve(uint16_t pdc, const Address& from, const Packet& packet);
    void closed(uint16_t pdc, const std::string& why);
    void advance();
    Time next_timer() const;

private:
    struct Memory {
        uint64_t key = 0;
        Region region;
        Bytes bytes;
    };
    // The first packet to arrive decides all of this but `counted`.
    struct Message {
        Address from;
        Request request;
        Code code = Code::ok;
        bool deferred = false, in_group = false;
        uint64_t counted = 0;
        Completion completion;
        Bytes operands;
    };
    struct Generation {
        uint8_t number = 0;
        bool closed = false;
    };
    struct Deferred {
        Address from;
        std::optional<uint64_t> tag;
        uint32_t token = 0;
        Time until = 0;
    };
    struct Group {
        Time until = 0;
        uint32_t begun = 0, complete = 0, count = 0;
        bool failed = false;
        std::optional<Message> ending;
    };

    Memory* find(uint64_t key);
    Code check_endpoint(const Request& request) const;
    Code check_generation(const Request& request) const;
    Code check_access(const Request& request);
    Code check_atomic(const Packet& packet);
    Code admit(Message& message, const Packet& packet);
    Code match(Message& message, bool datagram);
    Code join_group(Message& message);
    Reply execute(uint16_t pdc, Message& message, const Packet& packet);
    Reply serve_rudi(const Packet& packet);
    void serve_uud(const Address& from, const Packet& packet);
    Reply respond(const Request& request, Code code);
    Reply read(const Request& request);
    uint64_t apply_atomic(const Request& request, View operands);
    void finish(Message& message);
    void finish_member(Message& message);

    const Options& options_;
    Log& log_;
    Pds& pds_;
    Initiator& initiator_;
    std::vector<Completion>& completions_;
    Time now_ = 0;
    std::map<uint64_t, Memory> regions_;
    std::map<uint64_t, Receive> receives_;                       // By id, so oldest first
    std::map<std::pair<uint16_t, uint16_t>, Message> messages_;  // By PDC and message id
    std::array<Generation, 2> generations_;                      // Untagged and RMA, then tagged
    std::deque<Deferred> deferred_;
    std::map<std::pair<uint32_t, uint16_t>, Group> groups_;  // By source address and number
};

}  // namespace strict
