#pragma once

#include "target.hpp"

namespace strict {

// A UET endpoint that behaves as the consortium's reference provider is described, quirks included. It shares no code
// with Spindrift, and must not: its worth is that it makes none of the same assumptions.
//
// It does no I/O and has no clock. After any call, take its frames and completions; call advance() at next_timer().
class Peer : private Semantics {
public:
    explicit Peer(const Options& options) : options_(options) {}
    Peer(const Peer&) = delete;
    Peer& operator=(const Peer&) = delete;

    // Returns the key for initiators, with bits 48, 62 and 63 as the reference sets them. The memory starts as zeros.
    uint64_t add_region(const Region& region) { return target_.add_region(region); }
    Bytes& memory(uint64_t key) { return target_.memory(key); }

    // Both return the id that the completion will have.
    uint64_t post(Operation operation, Time now);
    uint64_t post_receive(const Receive& receive, Time now);
    std::vector<Completion> take_completions();

    // The reference closes no idle PDC by itself. This closes those that the peer opened to `ip`, once they are idle.
    void close(uint32_t ip, Time now);
    // Sends CLOSE_REQUEST on the PDCs that `ip` opened.
    void request_close(uint32_t ip, Time now);

    // Whole Ethernet frames, without the FCS.
    void receive(View frame, Time now);
    std::vector<Bytes> take_frames() { return port_.take_frames(); }

    void advance(Time now);
    Time next_timer() const;  // Or `never`

    const Log& log() const { return log_; }
    const Options& options() const { return options_; }
    bool idle() const { return initiator_.idle(); }  // Every posted operation has completed
    size_t posted_receives() const { return target_.posted_receives(); }
    size_t initiator_pdcs() const { return pds_.count(true); }
    size_t target_pdcs() const { return pds_.count(false); }

private:
    void set_time(Time now);

    Reply deliver(uint16_t pdc, const Address& from, const Packet& packet) override;
    void settle(uint64_t message, const Packet& sent, const Packet* answer) override;
    void fail(uint64_t message, const std::string& why) override { initiator_.fail(message, why); }
    bool awaits_data(uint16_t pdc) const override { return initiator_.awaits_data(pdc); }
    void closed(uint16_t pdc, const std::string& why) override;

    Options options_;
    Log log_;
    std::vector<Completion> completions_;
    uint64_t last_id_ = 0;
    Port port_{options_, log_};
    Pds pds_{options_, log_, port_, *this};
    Initiator initiator_{options_, log_, pds_, completions_};
    Target target_{options_, log_, pds_, initiator_, completions_};
};

}  // namespace strict
