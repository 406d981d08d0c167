#pragma once

#include <array>

#include "base/spares.hpp"
#include "pds/window_layout.hpp"

namespace spindrift::pds {

template <typename Page>
struct PagePool {
    using Table = std::array<std::uint32_t, kRingPages>;  // offsets from `origin`; zero for no page

    PagePool(std::uint32_t rings, std::uint32_t shared_psns)
        : shared{(shared_psns + kPagePsns - 1) / kPagePsns}, pages{rings + shared}, tables{rings} {}

    std::uint32_t shared;  // pages left beyond the one that each ring has for itself
    Spares<Page> pages;
    Spares<Table> tables;
    const std::uintptr_t origin = reinterpret_cast<std::uintptr_t>(pages.start()) - 1;
};

// State for each PSN of a window, in pages that are borrowed while they are needed, as is the table that finds them.
// So any PDC can fill a long path, and thousands of quiet ones cost little. Every ring can get the page of its oldest
// PSN, so none can starve another.
template <typename Page>
class PagedRing {
public:
    explicit PagedRing(PagePool<Page>& pool) : pool_{pool}, origin_{pool.origin} {}
    PagedRing(const PagedRing&) = delete;
    PagedRing& operator=(const PagedRing&) = delete;
    ~PagedRing() { clear(); }

    PagePool<Page>& pool() const { return pool_; }
    bool empty() const { return count_ == 0; }
    Page* find(Psn psn) const { return (*table_)[page_of(psn)] != 0 ? &at(psn) : nullptr; }
    Page& at(Psn psn) const { return *reinterpret_cast<Page*>(origin_ + (*table_)[page_of(psn)]); }

    bool can_hold(Psn psn, Psn oldest) const {
        return pool_.shared > 0 || find(psn) != nullptr || may_use_own(psn, oldest);
    }
    // The most pages that it could hold, if it let go of these first.
    std::uint32_t reach() const { return pool_.shared + count_ + (own_ == nullptr ? 1 : 0); }

    [[gnu::always_inline]] Page& hold(Psn psn, Psn oldest) {
        assert(can_hold(psn, oldest));
        if (count_ == 0) {
            table_ = &pool_.tables.take();
        } else if (Page* held = find(psn)) {
            return *held;
        }
        Page& page = pool_.pages.take();
        ++count_;
        if (may_use_own(psn, oldest)) {
            own_ = &page;
        } else {
            --pool_.shared;
        }
        (*table_)[page_of(psn)] = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(&page) - origin_);
        return page;
    }

    // The page must be held, and have nothing marked in it.
    [[gnu::always_inline]] void release(Psn psn) {
        Page* const page = &at(psn);
        (*table_)[page_of(psn)] = 0;
        if (page == own_) {
            own_ = nullptr;
        } else {
            ++pool_.shared;
        }
        pool_.pages.give_back(*page);
        if (--count_ == 0) pool_.tables.give_back(*std::exchange(table_, &no_pages_));
    }

    void clear() {
        for (Psn psn{0}; !empty(); psn += kPagePsns) {
            if (find(psn) == nullptr) continue;
            at(psn).unmark();
            release(psn);
        }
    }

private:
    using Table = typename PagePool<Page>::Table;

    bool may_use_own(Psn psn, Psn oldest) const { return own_ == nullptr && page_of(psn) == page_of(oldest); }

    static inline Table no_pages_{};  // never written

    PagePool<Page>& pool_;
    const std::uintptr_t origin_;
    Table* table_ = &no_pages_;
    Page* own_ = nullptr;
    std::uint32_t count_ = 0;
};

}  // namespace spindrift::pds
