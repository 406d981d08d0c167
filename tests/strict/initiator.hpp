#pragma once

#include <set>

#include "operations.hpp"
#include "pds.hpp"

namespace strict {

// The half of SES that sends messages, and sends them again after a refusal or a deferral.
class Initiator {
public:
    Initiator(const Options& options, Log& log, Pds& pds, std::vector<Completion>& completions);

    void set_time(Time now) { now_ = now; }
    void post(uint64_t id, Operation posted);
    void send_rtr(const Address& to, uint32_t token);

    void settle(uint64_t number, const Packet& sent, const Packet* answer);
    Reply receive_read_data(uint16_t pdc, const Packet& packet);
    Code receive_rtr(const Address& from, const Request& rtr);
    void fail(uint64_t number, const std::string& why);
    bool awaits_data(uint16_t pdc) const;
    void closed(uint16_t pdc, const std::string& why);

    void advance();
    Time next_timer() const;
    bool idle() const { return messages_.empty(); }

private:
    struct Message {
        uint64_t number = 0;
        Operation operation;
        Request request;
        Completion completion;
        bool rudi = false;
        uint16_t pdc = 0;  // 0 between attempts
        size_t unsettled = 0;
        std::set<uint32_t> missing;  // Offsets of the data still to come
        bool deferred = false, ready_to_restart = false;
        int back_offs = 0, new_generations = 0;
        Time due = never;
    };
    struct Remote {
        std::array<uint8_t, 2> generations{};  // Untagged and RMA, then tagged
        uint16_t group = 0, members = 0;
    };

    Message& add(Operation operation, Opcode opcode);
    void join_group(Message& message);
    uint8_t& generation(const Message& message);
    void start(Message& message);
    void take_response(Message& message, const Packet& answer);
    void place(Message& message, const Packet& data);
    void stop_early(Message& message);
    void conclude(Message& message);
    void complete(Message& message);
    bool may_restart(const Message& message) const;

    const Options& options_;
    Log& log_;
    Pds& pds_;
    std::vector<Completion>& completions_;
    Time now_ = 0, first_back_off_;
    uint64_t last_number_ = 0;
    uint16_t last_message_id_ = 0;
    std::map<uint64_t, Message> messages_;
    std::map<uint16_t, uint64_t> numbers_;  // By message id
    std::set<uint64_t> waiting_;            // For a back-off to end, or for an RTR
    std::map<uint32_t, Remote> remotes_;
};

}  // namespace strict
