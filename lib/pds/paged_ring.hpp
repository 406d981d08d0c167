#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/pool.hpp"
#include "pds/window_layout.hpp"

namespace spindrift::pds {

template <typename Page>
struct PagePool {
    PagePool(std::uint32_t rings, std::uint32_t shared_psns)
        : shared{std::min((shared_psns + kPagePsns - 1) / kPagePsns, UINT16_MAX - rings)}, pages{rings + shared} {}

    std::uint32_t shared;  // pages left beyond the one that each ring has for itself
    Pool<Page> pages;
};

// State for each PSN of a window, in pages borrowed while they are needed: any PDC can fill a long path, and
// thousands of quiet ones cost little. Every ring can get the page of its oldest PSN, so none can starve another.
template <typename Page>
class PagedRing {
public:
    explicit PagedRing(PagePool<Page>& pool) : pool_{pool}, first_{&pool.pages[0]} { pages_.fill(kNone); }
    PagedRing(const PagedRing&) = delete;
    PagedRing& operator=(const PagedRing&) = delete;
    ~PagedRing() { clear(); }

    bool empty() const { return count_ == 0; }
    Page* find(Psn psn) const { return pages_[page_of(psn)] != kNone ? &at(psn) : nullptr; }
    Page& at(Psn psn) const { return first_[pages_[page_of(psn)]]; }
    bool can_hold(Psn psn, Psn oldest) const {
        return pool_.shared > 0 || find(psn) != nullptr || may_use_own(psn, oldest);
    }

    // The most pages that it could hold, if it let go of these first.
    std::uint32_t reach() const { return pool_.shared + count_ + (own_ == kNone ? 1 : 0); }

    Page& hold(Psn psn, Psn oldest) {
        assert(can_hold(psn, oldest));
        std::uint16_t& page = pages_[page_of(psn)];
        if (page == kNone) {
            page = static_cast<std::uint16_t>(pool_.pages.next_index());
            pool_.pages.acquire();
            ++count_;
            if (may_use_own(psn, oldest)) {
                own_ = page;
            } else {
                --pool_.shared;
            }
        }
        return first_[page];
    }

    void release(Psn psn) {
        const std::uint16_t page = std::exchange(pages_[page_of(psn)], kNone);
        if (page == kNone) return;
        if (page == own_) {
            own_ = kNone;
        } else {
            ++pool_.shared;
        }
        --count_;
        pool_.pages.release_at(page);
    }

    void clear() {
        for (Psn psn{0}; !empty(); psn += kPagePsns) release(psn);
    }

private:
    static constexpr std::uint16_t kNone = UINT16_MAX;

    bool may_use_own(Psn psn, Psn oldest) const { return own_ == kNone && page_of(psn) == page_of(oldest); }

    PagePool<Page>& pool_;
    Page* first_;
    std::uint16_t own_ = kNone;
    std::uint32_t count_ = 0;
    std::array<std::uint16_t, kRingPages> pages_;  // by their place in the pool
};

}  // namespace spindrift::pds
