#pragma once

#include "base/list.hpp"
#include "cc/congestion.hpp"

namespace spindrift::cc {

// What a receiver knows of one sender that asks for credit.
struct CreditAccount {
    Link<CreditAccount> link;
    bool started = false;
    std::uint8_t queue = SPINDRIFT_CC_NO_QUEUE;
    std::uint8_t ccc_id = 0;
    std::uint64_t target = 0;
    std::uint64_t granted = 0;
    std::array<std::uint64_t, std::size(spindrift_cc_receiver{}.state)> state{};
};

// Runs an endpoint's receiver hook: keeps its two queues of senders, and the timer that gives each its turn.
class CreditPacer {
public:
    CreditPacer(CongestionHost& host, const ProgramPtr& controller);

    // A peer may ask for credit whatever we run, so a controller without a receiver hook stands for RCCC's.
    void set_program(const ProgramPtr& controller);

    // Gives whether a credit packet is due.
    bool on_request(CreditAccount& account, std::uint8_t ccc_id, std::uint32_t target, const Signal& signal, Time now);
    void remove(CreditAccount& account) { enqueue(account, SPINDRIFT_CC_NO_QUEUE); }

    Time next_turn() const { return active_.empty() && idle_.empty() ? kNever : next_turn_; }
    // Gives the sender whose turn it was, if a credit packet is due to it.
    CreditAccount* take_turn(Time now);

private:
    bool tell(CreditAccount& account, const Signal& signal, Time now);
    void enqueue(CreditAccount& account, std::uint64_t queue);

    CongestionHost& host_;
    ProgramPtr fallback_ = controller("rccc");
    ProgramPtr program_;
    spindrift_cc_receiver context_{};
    List<CreditAccount, &CreditAccount::link> active_;
    List<CreditAccount, &CreditAccount::link> idle_;
    Time next_turn_{};
};

}  // namespace spindrift::cc
