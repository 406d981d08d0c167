#pragma once

#include <deque>
#include <random>

#include "port.hpp"

namespace strict {

// An SES response, with `packet.pds.next` naming its header.
struct Reply {
    Packet packet;
    bool guaranteed = false;
};

// What PDS asks of SES. `message` is the number given when the packet was submitted.
class Semantics {
public:
    virtual ~Semantics() = default;
    // A request or read data, at most once on a PDC. `pdc` is 0 for RUDI and UUD.
    virtual Reply deliver(uint16_t pdc, const Address& from, const Packet& packet) = 0;
    // `answer` is null when CACK implies a default response.
    virtual void settle(uint64_t message, const Packet& sent, const Packet* answer) = 0;
    virtual void fail(uint64_t message, const std::string& why) = 0;
    virtual bool awaits_data(uint16_t pdc) const = 0;
    virtual void closed(uint16_t pdc, const std::string& why) = 0;
};

// The packet delivery sublayer: pds.cpp keeps PDCs and timers, pds_send.cpp and pds_receive.cpp a direction each.
class Pds {
public:
    Pds(const Options& options, Log& log, Port& port, Semantics& ses);

    // Queues a message's packets, and returns the PDC that will carry them.
    uint16_t submit(const Address& to, bool rod, uint64_t message, std::vector<Packet> packets);
    void submit_read_data(uint16_t pdc, Packet packet);
    void submit_rudi(const Address& to, uint64_t message, std::vector<Packet> packets);
    void submit_uud(const Address& to, Packet packet);
    // Returns the first unsent packet of a message for SES to rewrite, or null, and drops those behind it.
    Packet* cut_short(uint16_t pdc, uint64_t message, size_t& dropped);
    void cancel_rudi(uint64_t message);

    void close(uint32_t ip, bool as_initiator);
    size_t count(bool as_initiator) const;

    void set_time(Time now) { now_ = now; }
    void receive(const Arrival& arrival);
    // Fires timers, and sends what the windows allow.
    void advance();
    Time next_timer() const;

private:
    static constexpr int32_t window = 128;

    struct Outgoing {
        uint64_t message = 0;
        Packet packet;
        Time due = never;
        int resends = 0;
        bool arrived = false, settled = false;
    };
    struct Seen {
        bool guaranteed = false;
        std::optional<Packet> ack;  // Unless it was coalesced away
    };
    struct Unanswered {
        Address to;
        Outgoing outgoing;
    };
    struct Pdc {
        uint16_t id = 0, remote_id = 0;
        Address peer;
        bool initiator = false, rod = false;
        uint32_t start = 0;
        bool close_wanted = false, close_sent = false, failed = false, gone = false;
        Time close_by = never;

        std::deque<Outgoing> unsent, sent;  // `sent` begins after CLEAR_PSN
        uint32_t clear_psn = 0, heard_cack = 0;

        uint32_t cack = 0, heard_clear = 0, highest = 0;
        bool highest_asked = false;
        uint32_t unacknowledged_bytes = 0;
        std::map<uint32_t, Seen> seen;     // After CACK
        std::map<uint32_t, Packet> early;  // Behind a gap on ROD

        void begin_at(uint32_t psn) { start = psn, clear_psn = heard_cack = cack = heard_clear = highest = psn - 1; }
        uint32_t next_psn() const { return clear_psn + 1 + static_cast<uint32_t>(sent.size()); }
    };
    static int32_t distance(uint32_t from, uint32_t to) { return static_cast<int32_t>(to - from); }

    Pdc& open(const Address& peer, bool initiator, bool rod, uint32_t start);
    Pdc* find(const Arrival& arrival);
    Pdc* find_or_open(const Arrival& arrival);
    void release(Pdc& pdc, const std::string& why);
    void close_in_error(Pdc& pdc, const std::string& why);
    void receive_unconnected(const Arrival& arrival);
    void resend_rudi();

    void send_new(Pdc& pdc);
    void transmit(Pdc& pdc, Outgoing& outgoing);
    void resend(Pdc& pdc, Outgoing& outgoing, bool only_ask);
    void send_control(const Pdc& pdc, Control control, uint32_t psn, uint32_t payload);
    Outgoing* outstanding(Pdc& pdc, uint32_t psn);
    void settle(Pdc& pdc, Outgoing& outgoing, const Packet* answer);
    void receive_ack(Pdc& pdc, const Packet& ack);
    void receive_nack(Pdc& pdc, const PdsHeader& nack);

    void receive_request(Pdc& pdc, const Arrival& arrival);
    void receive_control(const Arrival& arrival);
    void receive_close(Pdc& pdc, const Arrival& arrival);
    void accept(Pdc& pdc, const Packet& packet);
    void apply_clear(Pdc& pdc, uint32_t psn);
    bool repeat_answer(Pdc& pdc, const Arrival& arrival);
    Packet acknowledge(Pdc& pdc, const Packet& trigger, Reply reply);
    void refuse(const Arrival& arrival, const Pdc* pdc, Nack code, Counts& counts, uint32_t payload = 0);

    const Options& options_;
    Log& log_;
    Port& port_;
    Semantics& ses_;
    std::mt19937 random_;
    uint16_t entropy_;  // One for all its packets: it does not spray
    Time now_ = 0;
    std::map<uint16_t, Pdc> pdcs_;
    std::deque<uint16_t> free_ids_;
    uint32_t expected_psn_ = 0;
    std::map<uint32_t, Unanswered> rudi_;
    uint32_t last_rudi_id_ = 0;
};

}  // namespace strict
