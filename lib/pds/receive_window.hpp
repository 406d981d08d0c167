#pragma once

#include <cstddef>
#include <cstring>
#include <optional>

#include "base/pool.hpp"
#include "pds/paged_ring.hpp"
#include "pds/response.hpp"

namespace spindrift::pds {

// What a page keeps of a response. A fetched element that does not fit lies in the pool, and `data` has its index.
using KeptResponse = std::array<std::byte, offsetof(Response, data) + kMaxAckData>;

struct ResponsePage {
    ResponsePage() {}  // NOLINT: leaves the responses unset, since one takes a whole page
    void unmark() { stored = 0; }

    std::uint64_t stored = 0;
    std::array<KeptResponse, kPagePsns> responses;
};

struct ReceivePool : PagePool<ResponsePage> {
    using Bitmap = std::array<std::uint64_t, kRingPages>;

    static constexpr std::uint32_t kSharedElements = 2048;  // beyond these, each window can still keep one

    ReceivePool(std::uint32_t windows, std::uint32_t shared_psns)
        : PagePool{windows, shared_psns}, bitmaps{windows}, elements{windows + kSharedElements} {}

    Spares<Bitmap> bitmaps;
    Pool<decltype(Response::data)> elements;
};

enum class [[nodiscard]] Arrival : std::uint8_t{fresh, duplicate, cleared, beyond_window};

// The receiving half of a PDC: which PSNs have been executed, and the responses that must not be forgotten.
class ReceiveWindow {
public:
    ReceiveWindow(ReceivePool& pool, Psn start) : responses_{pool} { restart(start); }
    ~ReceiveWindow() { restart({}); }

    void restart(Psn start) {
        for (Psn psn = cack_; !responses_.empty() && pool().elements.size() != 0 && psn != highest_;)
            release_element(++psn);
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
    bool can_store(Psn psn) const {
        return responses_.can_hold(psn, cack_ + 1) &&
               (pool().elements.size() < ReceivePool::kSharedElements || psn == cack_ + 1);
    }

    // classify() and accept() for the PSN that follows CACK, while nothing has arrived beyond it.
    bool is_next(Psn psn) const { return held_ == 0 && psn == cack_ + 1; }
    bool follows_highest(Psn psn) const { return psn == highest_ + 1 && psn.raw - cack_.raw <= kWindowPsns; }
    void accept_next() { highest_ = ++cack_; }

    void accept(Psn psn) {
        if (is_next(psn)) return accept_next();
        mark(psn);
        advance();
    }

    [[gnu::always_inline]] void accept(Psn psn, const Response& guaranteed) {
        ResponsePage& page = responses_.hold(psn, cack_ + 1);
        page.stored |= bit_of(psn);
        mark(psn);
        KeptResponse& kept = page.responses[slot_of(psn)];
        std::memcpy(kept.data(), &guaranteed, kept.size());
        if (is_wide(kept)) [[unlikely]]
            store_be(&kept[offsetof(Response, data)],
                     pool().elements.index_of(*pool().elements.acquire(guaranteed.data)));
    }

    std::optional<Response> stored(Psn psn) const {
        const KeptResponse* const kept = find_kept(psn);
        if (kept == nullptr) return std::nullopt;
        Response response{};
        std::memcpy(&response, kept->data(), kept->size());
        if (is_wide(*kept)) response.data = element_of(*kept);
        return response;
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
    ReceivePool& pool() const { return static_cast<ReceivePool&>(responses_.pool()); }
    void give_back(ReceivePool::Bitmap& empty) const { pool().bitmaps.give_back(empty); }

    const KeptResponse* find_kept(Psn psn) const {
        const ResponsePage* page = psn - cack_ > 0 ? responses_.find(psn) : nullptr;
        return page != nullptr && (page->stored & bit_of(psn)) != 0 ? &page->responses[slot_of(psn)] : nullptr;
    }
    static bool is_wide(const KeptResponse& kept) {
        return static_cast<wire::NextHeader>(kept[offsetof(Response, header)]) != wire::NextHeader::response &&
               std::to_integer<std::uint32_t>(kept[offsetof(Response, data_size)]) > kMaxAckData;
    }
    decltype(Response::data)& element_of(const KeptResponse& kept) const {
        return pool().elements[load_be<std::uint32_t>(&kept[offsetof(Response, data)])];
    }
    [[gnu::noinline]] void release_element(Psn psn) {
        const KeptResponse* const kept = find_kept(psn);
        if (kept != nullptr && is_wide(*kept)) pool().elements.release(element_of(*kept));
    }

    // Gives how far it got.
    [[gnu::noinline]] Psn clear_beyond_cack(Psn psn) {
        while (cack_ != psn && has_arrived(cack_ + 1)) forget(cack_ + 1);
        advance();
        return psn - cack_ > 0 ? cack_ : psn;
    }

    void mark(Psn psn) {
        if (held_++ == 0) arrived_ = &pool().bitmaps.take();
        (*arrived_)[page_of(psn)] |= bit_of(psn);
        if (psn - highest_ > 0) highest_ = psn;
    }

    void forget(Psn psn) {
        if (ResponsePage* page = responses_.find(psn)) {
            if (pool().elements.size() != 0) [[unlikely]]
                release_element(psn);
            page->stored &= ~bit_of(psn);
            if (page->stored == 0) responses_.release(psn);
        }
        (*arrived_)[page_of(psn)] &= ~bit_of(psn);
        if (--held_ == 0) give_back(*arrived_);
        cack_ = psn;
    }

    void advance() {
        while (has_arrived(cack_ + 1) && find_kept(cack_ + 1) == nullptr) forget(cack_ + 1);
    }

    Psn cack_{};
    Psn clear_{};
    Psn highest_{};
    std::uint32_t held_ = 0;
    PagedRing<ResponsePage> responses_;
    ReceivePool::Bitmap* arrived_ = nullptr;  // beyond CACK; borrowed while any packet is held
};

}  // namespace spindrift::pds
