#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "base/time.hpp"
#include "pds/packet_descriptor.hpp"
#include "pds/paged_ring.hpp"

namespace spindrift::pds {

// The latest transmission of one PSN.
struct Sent {
    PacketDescriptor descriptor;
    Time at;
    std::uint32_t serial;  // counts transmissions, since a whole burst shares one time
    std::uint16_t size;    // as congestion control counts it
    std::uint8_t entropy;
    bool awaits_response : 1;  // only its own ACK will do, so a SACK does not take it out of flight
    bool asked : 1;            // for an ACK
    bool resent : 1;
    bool resent_twice : 1;
    bool doubted : 1;     // an earlier copy was only presumed lost, and may still arrive
    bool renumbered : 1;  // it waits to go out under a PSN that is new

    // Whether an ACK or NACK that echoes this `retx` must answer the latest copy.
    bool answered_by(bool retx) const { return retx == resent && !(doubted && resent_twice); }
};

// A PSN is open until its result is known. An open PSN is in flight, or lost and waiting to be resent, or neither:
// it has arrived, which a SACK proves, but may yet have been refused.
struct SentPage {
    std::uint64_t open = 0;
    std::uint64_t in_flight = 0;
    std::uint64_t lost = 0;
    union {
        std::array<Sent, kPagePsns> sent;  // left unset, since one packet takes a whole page
    };

    SentPage() {}
    void unmark() { open = in_flight = lost = 0; }
};

// What one ACK changed.
struct Arrivals {
    std::uint32_t bytes = 0;     // left flight
    std::uint32_t spurious = 0;  // packets that had been taken for lost
};

constexpr bool later(std::uint32_t serial, std::uint32_t other) {
    return static_cast<std::int32_t>(serial - other) > 0;
}

// The sending half of a PDC: which PSNs are outstanding, and which of them are lost.
class SendWindow {
public:
    static constexpr std::uint32_t kDefaultRange = 8 * wire::kPacketsPerMpr;  // Default_MPR

    SendWindow(PagePool<SentPage>& pool, Psn start) : ring_{pool} { restart(start); }

    void restart(Psn start) {
        ring_.clear();
        oldest_ = next_ = start;
        peer_cack_ = start - 1;
        range_ = default_range_;
        lost_ = 0;
        delivered_serial_ = probed_serial_ = serial_;
    }

    // For a target that will refuse our first PSN: more than one packet would be sent for nothing.
    void send_one_first() { range_ = 1; }
    // The peer's window until it tells another.
    void set_default_range(std::uint32_t range) {
        default_range_ = range;
        range_ = std::min(range_, range);
    }
    // The peer has refused this PSN as beyond its window.
    void narrow_to_exclude(Psn psn) {
        const std::uint32_t units = (psn.raw - peer_cack_.raw - 1) / wire::kPacketsPerMpr;
        range_ = std::min(range_, std::max(units, 1U) * wire::kPacketsPerMpr);
    }

    // Before any ACK: moves every packet to the PSNs from `start` on, where it waits to be sent.
    bool can_renumber(Psn start) const { return slot_of(start) + (next_ - oldest_) <= ring_.reach() * kPagePsns; }
    void renumber(Psn start, std::vector<Sent>& scratch) {
        scratch.clear();
        for_each_open([&](const Sent& sent, bool) { scratch.push_back(sent); });
        restart(start);
        for (const Sent& old : scratch) {
            Sent& sent = add(old.at);
            sent.descriptor = old.descriptor;
            sent.size = old.size;
            sent.entropy = old.entropy;
            sent.awaits_response = old.awaits_response;
            sent.renumbered = true;
            mark_lost(next_ - 1);
        }
    }

    Psn oldest() const { return oldest_; }
    Psn next() const { return next_; }
    Psn clear_psn() const { return oldest_ - 1; }
    bool empty() const { return oldest_ == next_; }
    bool contains(Psn psn) const { return psn.raw - oldest_.raw < next_.raw - oldest_.raw; }
    bool has_sent(Psn psn) const { return psn - next_ < 0; }
    // Whether an honest CACK, however late, can name it.
    bool is_recent(Psn psn) const { return next_.raw - 1 - psn.raw <= 2 * kWindowPsns; }
    bool is_outstanding_or_clear(Psn psn) const { return contains(psn) || psn == clear_psn(); }
    bool is_open(Psn psn) const { return contains(psn) && (page(psn).open & bit_of(psn)) != 0; }
    bool in_flight(Psn psn) const { return contains(psn) && (page(psn).in_flight & bit_of(psn)) != 0; }
    Sent& operator[](Psn psn) const { return page(psn).sent[slot_of(psn)]; }
    std::uint32_t serial() const { return serial_; }  // of the latest transmission
    std::uint32_t lost_count() const { return lost_; }

    bool has_room() const { return !at_peer_limit() && ring_.can_hold(next_, oldest_); }
    // How many PSNs can follow has_room() without asking it again.
    std::size_t room_in_page() const {
        return std::min(kPagePsns - slot_of(next_), range_ + 1 - (next_.raw - peer_cack_.raw));
    }
    // The peer keeps a response until it hears that we have it.
    bool owes_clear() const { return peer_cack_ != clear_psn(); }
    // Its CACK waits for that, and we wait for its CACK.
    bool waits_on_clear() const { return owes_clear() && (empty() ? at_peer_limit() : has_arrived(oldest_)); }

    // Takes the next PSN. The caller fills in the descriptor, the size and the entropy.
    Sent& add(Time now) { return add(next_page(), now); }
    SentPage& next_page() { return ring_.hold(next_, oldest_); }  // for room_in_page() PSNs, and at least one
    Sent& add(SentPage& held, Time now) {
        held.open |= bit_of(next_);
        held.in_flight |= bit_of(next_);
        Sent& sent = held.sent[slot_of(next_)];
        sent.at = now;
        sent.serial = ++serial_;
        sent.awaits_response = sent.asked = sent.resent = sent.resent_twice = sent.doubted = sent.renumbered = false;
        ++next_;
        return sent;
    }

    Psn first_lost() const {
        assert(lost_ > 0);
        Psn first = page_start(oldest_);
        while (page(first).lost == 0) first += kPagePsns;
        return first + std::countr_zero(page(first).lost);
    }

    // A window that has shrunk holds back resends too. The oldest always goes, since nothing else may be left to ask.
    bool may_resend() const {
        const Psn psn = first_lost();
        return psn == oldest_ || psn.raw - peer_cack_.raw <= range_;
    }

    // Or next(), if there is none.
    Psn first_in_flight() const {
        for (Psn first = page_start(oldest_); !empty() && has_sent(first); first += kPagePsns) {
            if (page(first).in_flight != 0) return first + std::countr_zero(page(first).in_flight);
        }
        return next_;
    }

    // Puts the lowest lost PSN back in flight.
    Psn resend(Time now) {
        const Psn psn = first_lost();
        page(psn).lost &= ~bit_of(psn);
        page(psn).in_flight |= bit_of(psn);
        --lost_;
        Sent& sent = (*this)[psn];
        sent.at = now;
        sent.serial = ++serial_;
        sent.resent_twice = sent.resent;
        sent.resent = !sent.renumbered;
        sent.renumbered = false;
        return psn;
    }

    void mark_lost(Psn psn) {
        page(psn).in_flight &= ~bit_of(psn);
        page(psn).lost |= bit_of(psn);
        ++lost_;
    }

    // The steps of an ACK, which end with advance(). `settled` gets the descriptor of each PSN once.
    template <typename Settled>
    void settle(Psn psn, Arrivals& arrivals, Settled settled) {
        settle_bits(page(psn), bit_of(psn), arrivals, settled);
    }

    void note_cack(Psn cack, std::uint8_t mpr) {
        if (cack - peer_cack_ <= 0) return;
        peer_cack_ = cack;
        range_ = mpr != 0 ? std::min(mpr * wire::kPacketsPerMpr, kWindowPsns) : range_ == 1 ? default_range_ : range_;
    }

    template <typename Settled>
    void settle_through(Psn cack, Arrivals& arrivals, Settled settled) {
        if (cack - oldest_ < 0) return;
        for (Psn first = page_start(oldest_); cack - first >= 0; first += kPagePsns) {
            SentPage& held = page(first);
            settle_bits(held, held.open & low_bits(cack.raw - first.raw + 1), arrivals, settled);
        }
    }

    void sack(Psn first, std::uint64_t bitmap, Arrivals& arrivals) {
        if (bitmap == 0) return;
        sack_page(page_start(first), bitmap << slot_of(first), arrivals);
        if (slot_of(first) != 0) sack_page(page_start(first) + kPagePsns, bitmap >> (64 - slot_of(first)), arrivals);
    }

    // Moves the clear point over everything settled. Gives whether it moved.
    bool advance() {
        const Psn was = oldest_;
        while (!empty()) {
            const Psn first = page_start(oldest_);
            if (const std::uint64_t open = page(first).open; open != 0) {
                oldest_ = first + std::countr_zero(open);
                break;
            }
            ring_.release(first);
            oldest_ = next_ - first > static_cast<std::int32_t>(kPagePsns) ? first + kPagePsns : next_;
        }
        return oldest_ != was;
    }

    // Evidence of loss is that something sent later got through: a packet, or a probe.
    void note_delivered(const Sent& sent) { raise(delivered_serial_, sent.serial); }
    std::uint16_t number_probe() { return static_cast<std::uint16_t>(++serial_); }
    void note_probe_answered(std::uint16_t number) {
        raise(probed_serial_, serial_ - static_cast<std::uint16_t>(serial_ - number));
    }

    // Marks each packet lost that was overtaken and has had `patience` to arrive, and calls `lost(sent, is_tail)`.
    // Silence alone condemns nothing, so a stalled peer on a clean link causes no resend. Gives when to look again.
    template <typename Lost>
    Time find_losses(Time now, Duration patience, Lost lost) {
        if (empty()) return kNever;
        Time again = recover_lost_response(now, patience);
        for (Psn first = page_start(oldest_); has_sent(first); first += kPagePsns) {
            for (std::uint64_t bits = page(first).in_flight; bits != 0; bits &= bits - 1) {
                const Psn psn = first + std::countr_zero(bits);
                Sent& sent = (*this)[psn];
                const bool by_packet = later(delivered_serial_, sent.serial);
                const bool overtaken = by_packet || later(probed_serial_, sent.serial);
                if (overtaken && now >= sent.at + patience) {
                    sent.doubted = true;
                    mark_lost(psn);
                    lost(sent, !by_packet);
                    continue;
                }
                if (overtaken) again = std::min(again, sent.at + patience);
                if (!sent.resent) return again;  // every higher PSN left later still
            }
        }
        return again;
    }

    // Calls `visit(sent, in_flight)` for each open PSN.
    template <typename Visitor>
    void for_each_open(Visitor visit) const {
        for (Psn psn = oldest_; psn != next_; ++psn) {
            if (is_open(psn)) visit((*this)[psn], in_flight(psn));
        }
    }

private:
    static void raise(std::uint32_t& serial, std::uint32_t candidate) {
        if (later(candidate, serial)) serial = candidate;
    }

    SentPage& page(Psn psn) const { return ring_.at(psn); }
    bool at_peer_limit() const { return next_.raw - peer_cack_.raw > range_; }
    bool has_arrived(Psn psn) const { return ((page(psn).in_flight | page(psn).lost) & bit_of(psn)) == 0; }

    void arrive(SentPage& held, std::uint64_t bit, const Sent& sent, Arrivals& arrivals) {
        if ((held.in_flight & bit) != 0) {
            held.in_flight &= ~bit;
            arrivals.bytes += sent.size;
            if (!sent.doubted) note_delivered(sent);
        } else if ((held.lost & bit) != 0) {
            held.lost &= ~bit;
            --lost_;
            ++arrivals.spurious;
        }
    }

    template <typename Settled>
    [[gnu::always_inline]] void settle_bits(SentPage& held, std::uint64_t bits, Arrivals& arrivals, Settled& settled) {
        held.open &= ~bits;
        std::uint32_t bytes = 0;
        std::uint32_t delivered = delivered_serial_;
        for (std::uint64_t left = bits; left != 0; left &= left - 1) {
            const Sent& sent = held.sent[static_cast<unsigned>(__builtin_ctzll(left))];
            bytes += sent.size;
            if (!sent.doubted) raise(delivered, sent.serial);
            settled(sent.descriptor);
        }
        if ((bits & ~held.in_flight) == 0) [[likely]] {
            held.in_flight &= ~bits;
            arrivals.bytes += bytes;
            delivered_serial_ = delivered;
            return;
        }
        for (; bits != 0; bits &= bits - 1) arrive(held, bits & -bits, held.sent[std::countr_zero(bits)], arrivals);
    }

    void sack_page(Psn first, std::uint64_t bits, Arrivals& arrivals) {
        if (empty() || first - page_start(oldest_) < 0 || !has_sent(first)) return;
        SentPage& held = page(first);
        for (bits &= held.in_flight | held.lost; bits != 0; bits &= bits - 1) {
            const Sent& sent = held.sent[std::countr_zero(bits)];
            if (!sent.awaits_response) arrive(held, bits & -bits, sent, arrivals);
        }
    }

    // A packet that has arrived and yet holds CACK back has a stored response, such as an error, whose ACK was lost.
    Time recover_lost_response(Time now, Duration patience) {
        if (owes_clear() || !has_arrived(oldest_)) return kNever;
        Sent& sent = (*this)[oldest_];
        if (now < sent.at + patience) return sent.at + patience;
        sent.awaits_response = sent.doubted = true;
        mark_lost(oldest_);
        return kNever;
    }

    Psn oldest_{};
    Psn next_{};
    Psn peer_cack_{};
    std::uint32_t range_ = 0;
    std::uint32_t default_range_ = kDefaultRange;
    std::uint32_t lost_ = 0;
    std::uint32_t serial_ = 0;
    std::uint32_t delivered_serial_ = 0;
    std::uint32_t probed_serial_ = 0;
    PagedRing<SentPage> ring_;
};

}  // namespace spindrift::pds
