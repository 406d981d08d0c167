#pragma once

#include "pds/paged_ring.hpp"
#include "pds/response.hpp"

namespace spindrift::pds {

struct ResponsePage {
    ResponsePage() {}  // NOLINT: leaves the responses unset, since one takes a whole page
    void unmark() { stored = 0; }

    std::uint64_t stored = 0;
    std::array<Response, kPagePsns> responses;
};

struct ReceivePool : PagePool<ResponsePage> {
    using Bitmap = std::array<std::uint64_t, kRingPages>;

    ReceivePool(std::uint32_t windows, std::uint32_t shared_psns) : PagePool{windows, shared_psns}, bitmaps{windows} {}

    Spares<Bitmap> bitmaps;
};

enum class [[nodiscard]] Arrival : std::uint8_t{fresh, duplicate, cleared, beyond_window};

// The receiving half of a PDC: which PSNs have been executed, and the responses that must not be forgotten.
class ReceiveWindow {
public:
    ReceiveWindow(ReceivePool& pool, Psn start) : responses_{pool} { restart(start); }
    ~ReceiveWindow() { restart({}); }

    void restart(Psn start) {
        responses_.clear();
        if (held_ != 0) give_back(*arrived_ = {});
        cack_ = clear_ = highest_ = start - 1;
        held_ = 0;
    }

    // Everything up to here was executed, and has no response that the sender may still lack.
    Psn cack() const { return cack_; }
    Psn cleared() const { return clear_; }
    Psn highest() const { return highest_; }
    Psn first_missing() const {
        Psn psn = cack_ + 1;
        while (has_arrived(psn)) psn += std::countr_one((*arrived_)[page_of(psn)] >> slot_of(psn));
        return psn;
    }
    // Packets that have arrived beyond CACK.
    std::uint32_t held() const { return held_; }
    bool stores_responses() const { return !responses_.empty(); }

    Arrival classify(Psn psn) const {
        const std::int32_t ahead = psn - cack_;
        if (ahead > static_cast<std::int32_t>(kWindowPsns)) return Arrival::beyond_window;
        if (ahead > 0) return has_arrived(psn) ? Arrival::duplicate : Arrival::fresh;
        return psn - clear_ > 0 ? Arrival::duplicate : Arrival::cleared;
    }

    // Asked before executing, since any packet may turn out to need it.
    bool can_store(Psn psn) const { return responses_.can_hold(psn, cack_ + 1); }

    // classify() and accept() for the PSN that follows CACK, while nothing has arrived beyond it.
    bool is_next(Psn psn) const { return held_ == 0 && psn == cack_ + 1; }
    bool follows_highest(Psn psn) const { return psn == highest_ + 1 && psn.raw - cack_.raw <= kWindowPsns; }
    void accept_next() { highest_ = ++cack_; }

    void accept(Psn psn) {
        if (is_next(psn)) return accept_next();
        mark(psn);
        advance();
    }

    [[gnu::always_inline]] const Response& accept(Psn psn, const Response& guaranteed) {
        ResponsePage& page = responses_.hold(psn, cack_ + 1);
        page.stored |= bit_of(psn);
        mark(psn);
        return page.responses[slot_of(psn)] = guaranteed;
    }

    const Response* stored(Psn psn) const {
        const ResponsePage* page = psn - cack_ > 0 ? responses_.find(psn) : nullptr;
        return page != nullptr && (page->stored & bit_of(psn)) != 0 ? &page->responses[slot_of(psn)] : nullptr;
    }

    // The sender has every result up to `psn`. It cannot have that of a packet which never arrived.
    [[gnu::always_inline]] void clear_through(Psn psn) {
        if (psn - clear_ <= 0 || psn - highest_ > 0) return;
        clear_ = psn - cack_ > 0 ? clear_beyond_cack(psn) : psn;
    }

    // Bit i says whether `first` + i has arrived. `first` is at most 63 before CACK.
    std::uint64_t sack(Psn first) const {
        const std::int32_t covered = cack_ + 1 - first;
        if (first - highest_ > 0) return 0;
        if (held_ == 0) return low_bits(static_cast<std::uint32_t>(covered));
        std::uint64_t bits = (*arrived_)[page_of(first)] >> slot_of(first);
        if (slot_of(first) != 0) bits |= (*arrived_)[page_of(first + kPagePsns)] << (64 - slot_of(first));
        return covered > 0 ? bits | low_bits(static_cast<std::uint32_t>(covered)) : bits;
    }

private:
    bool has_arrived(Psn psn) const { return held_ != 0 && ((*arrived_)[page_of(psn)] & bit_of(psn)) != 0; }
    Spares<ReceivePool::Bitmap>& bitmaps() const { return static_cast<ReceivePool&>(responses_.pool()).bitmaps; }
    void give_back(ReceivePool::Bitmap& empty) const { bitmaps().give_back(empty); }

    // Gives how far it got.
    [[gnu::noinline]] Psn clear_beyond_cack(Psn psn) {
        while (cack_ != psn && has_arrived(cack_ + 1)) forget(cack_ + 1);
        advance();
        return psn - cack_ > 0 ? cack_ : psn;
    }

    void mark(Psn psn) {
        if (held_++ == 0) arrived_ = &bitmaps().take();
        (*arrived_)[page_of(psn)] |= bit_of(psn);
        if (psn - highest_ > 0) highest_ = psn;
    }

    void forget(Psn psn) {
        if (ResponsePage* page = responses_.find(psn)) {
            page->stored &= ~bit_of(psn);
            if (page->stored == 0) responses_.release(psn);
        }
        (*arrived_)[page_of(psn)] &= ~bit_of(psn);
        if (--held_ == 0) give_back(*arrived_);
        cack_ = psn;
    }

    void advance() {
        while (has_arrived(cack_ + 1) && stored(cack_ + 1) == nullptr) forget(cack_ + 1);
    }

    Psn cack_{};
    Psn clear_{};
    Psn highest_{};
    std::uint32_t held_ = 0;
    PagedRing<ResponsePage> responses_;
    ReceivePool::Bitmap* arrived_ = nullptr;  // beyond CACK; borrowed while any packet is held
};

}  // namespace spindrift::pds
