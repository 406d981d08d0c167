#pragma once

#include "base/time.hpp"
#include "pds/receive_window.hpp"

namespace spindrift::pds {

// The packet that an ACK or NACK answers.
struct Trigger {
    Psn psn{};
    std::uint16_t entropy = 0;
    std::uint16_t message_id = 0;
    Time arrived{};
    bool marked = false;
    bool retx = false;
    bool has_response = true;  // false for a control packet

    // For a call that is not inlined. Field by field, so that the original can stay in registers.
    [[gnu::always_inline]] Trigger copy() const {
        return {psn, entropy, message_id, arrived, marked, retx, has_response};
    }
};

// The arrivals that no ACK has reported yet. Every ACK covers all of them, by its CACK or its SACK, so that a sender
// may take a gap for a packet that had not arrived.
class Unreported {
public:
    bool empty() const { return !any_; }
    const Trigger& latest() const { return latest_; }

    // Whether one SACK could still cover them together with `psn`.
    bool can_add(Psn psn, const ReceiveWindow& window) const {
        if (window.held() == 0 || !any_ || high_ - window.cack() <= 0) return true;
        const Psn low = low_ - window.cack() > 0 ? low_ : window.cack() + 1;
        return psn - low <= kSpan && high_ - psn <= kSpan;
    }

    // After the window has taken the packet. Gives whether an ACK is due.
    bool add(const Trigger& trigger, std::uint32_t size, bool asked, const ReceiveWindow& window) {
        const Psn psn = trigger.psn;
        const bool afresh = !any_ || high_ - window.cack() <= 0;
        if (afresh || psn - low_ < 0) low_ = psn;
        if (afresh || psn - high_ > 0) high_ = psn;
        note(trigger, size);
        // The sender asked with its last packet, and waits for those that it overtook as well.
        if (psn == window.highest()) highest_asked_ = asked;
        return asked || highest_asked_ || bytes_ >= kBytesPerAck;
    }

    // The same after ReceiveWindow::accept_next().
    bool add_next(const Trigger& trigger, std::uint32_t size, bool asked) {
        low_ = high_ = trigger.psn;
        note(trigger, size);
        highest_asked_ = asked;
        return asked || bytes_ >= kBytesPerAck;
    }

    // Gives where the SACK starts. It reaches as far back as it can, to repeat what a lost ACK said.
    Psn report(const ReceiveWindow& window) {
        any_ = false;
        bytes_ = 0;
        const Psn first = high_ - kSpan - window.cack() > 0 ? high_ - kSpan : window.cack() + 1;
        return Psn{first.raw & ~7U};
    }

private:
    static constexpr std::int32_t kSpan = 56;                 // a SACK has 64 bits and starts at a multiple of 8
    static constexpr std::uint32_t kBytesPerAck = 16384;      // ACK_Gen_Trigger
    static constexpr std::uint32_t kLeastPacketBytes = 1024;  // ACK_Gen_Min_Pkt_Add

    // A copy of the whole trigger would stall on its fresh fields.
    [[gnu::always_inline]] void note(const Trigger& trigger, std::uint32_t size) {
        const auto& [psn, entropy, message_id, arrived, marked, retx, has_response] = trigger;
        latest_.psn = psn;
        latest_.entropy = entropy;
        latest_.message_id = message_id;
        latest_.arrived = arrived;
        latest_.marked = marked;
        latest_.retx = retx;
        latest_.has_response = has_response;
        any_ = true;
        bytes_ += std::max(size, kLeastPacketBytes);
    }

    Trigger latest_;
    Psn low_{};
    Psn high_{};
    std::uint32_t bytes_ = 0;
    bool any_ = false;
    bool highest_asked_ = false;
};

}  // namespace spindrift::pds
