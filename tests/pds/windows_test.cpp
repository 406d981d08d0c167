#include <gtest/gtest.h>

#include <map>
#include <set>

#include "cc/congestion.hpp"
#include "pds/send_window.hpp"
#include "pds/unreported.hpp"

// The windows run beside oracles that count from zero and never wrap, while their own PSNs start just below the wrap.
namespace spindrift::pds {
namespace {

using namespace std::chrono_literals;
using cc::narrow_credit;
using cc::Pacer;
using cc::widen_credit;

constexpr Psn kStart{0xffff'ff05};
constexpr int kSteps = 60'000;

TEST(ReceiveWindow, AgreesWithAnOracleAndEachAckCoversAllThatIsNew) {
    Random random{1};
    ReceivePool pool{1, kWindowPsns};
    ReceiveWindow window{pool, kStart};
    Unreported unreported;
    std::map<int, bool> beyond;  // arrivals after `cack`, and whether each has a stored response
    std::vector<int> fresh;
    int cack = -1;

    const auto check_ack = [&] {
        const Psn first = unreported.report(window);
        for (const int index : std::exchange(fresh, {})) {
            const int bit = kStart + index - first;
            ASSERT_TRUE(index <= cack || (bit >= 0 && bit < 64));
        }
        for (int bit = 0; bit < 64; ++bit) {
            const int index = first - kStart + bit;
            ASSERT_EQ((window.sack(first) >> bit & 1) != 0, index <= cack || beyond.contains(index));
        }
    };

    for (int step = 0; step < kSteps && !HasFailure(); ++step) {
        const int index = cack + 1 +
                          static_cast<int>(random.below(random.chance(0.7)   ? 4
                                                        : random.chance(0.9) ? 300
                                                                             : 9000));
        const Psn psn = kStart + index;
        const Arrival expected = index - cack > static_cast<int>(kWindowPsns) ? Arrival::beyond_window
                                 : beyond.contains(index)                     ? Arrival::duplicate
                                                                              : Arrival::fresh;
        ASSERT_EQ(window.classify(psn), expected);
        if (expected == Arrival::fresh) {
            if (!unreported.can_add(psn, window)) check_ack();
            beyond[index] = random.chance(0.1);
            beyond[index] ? window.accept(psn, {.length = psn.raw}) : window.accept(psn);
            unreported.add({.psn = psn}, 0, false, window);
            fresh.push_back(index);
        } else if (expected == Arrival::duplicate) {
            const std::optional<Response> stored = window.stored(psn);
            ASSERT_EQ(stored && stored->length == psn.raw, beyond[index]);
        }

        const int clear =
            std::min(cack + (random.chance(0.2) ? static_cast<int>(random.below(20)) : 0), window.highest() - kStart);
        window.clear_through(window.highest() + 1);  // no honest sender has this, so it must free nothing
        window.clear_through(kStart + clear);
        while (beyond.contains(cack + 1) && (cack < clear || !beyond[cack + 1])) beyond.erase(++cack);
        ASSERT_EQ(window.cack(), kStart + cack);
        ASSERT_EQ(window.held(), beyond.size());
    }
    EXPECT_GT(cack, 10'000);
}

TEST(SendWindow, SettlesEachPacketOnceAndCountsEachByteOnce) {
    Random random{2};
    PagePool<SentPage> pool{1, kWindowPsns};
    SendWindow window{pool, kStart};
    std::set<std::uint32_t> open;
    std::set<std::uint32_t> lost;
    std::int64_t in_flight = 0;
    std::uint32_t next = 0;
    const auto settled = [&](const PacketDescriptor& descriptor) {
        EXPECT_EQ(open.erase(descriptor.piece), 1U);
        lost.erase(descriptor.piece);
    };

    for (int step = 0; step < kSteps && !HasFailure(); ++step) {
        if (!lost.empty() && random.chance(0.3)) {
            ASSERT_EQ(window.resend({}), kStart + lost.extract(lost.begin()).value());
            ++in_flight;
        } else if (window.has_room()) {
            Sent& sent = window.add({});
            sent.descriptor.piece = *open.insert(next++).first;
            sent.size = 1;
            ++in_flight;
        }
        const Psn psn = window.oldest() + random.below(window.next() - window.oldest() + 1);
        Arrivals arrivals;
        if (const std::uint32_t choice = random.below(100); choice < 10 && window.in_flight(psn)) {
            window.mark_lost(psn);
            lost.insert(psn - kStart);
            --in_flight;
        } else if (choice < 40 && window.is_open(psn)) {
            window.settle(psn, arrivals, settled);
        } else if (choice == 40) {
            window.note_cack(psn - 1, 0);
            window.settle_through(psn - 1, arrivals, settled);
        } else if (choice > 95) {
            const std::uint64_t bitmap = random.next();
            window.sack(psn - 9, bitmap, arrivals);
            std::erase_if(lost, [&](std::uint32_t each) {
                const std::uint32_t bit = kStart + each - (psn - 9);
                return bit < 64 && (bitmap >> bit & 1) != 0;
            });
        }
        window.advance();
        in_flight -= arrivals.bytes;
        ASSERT_EQ(window.oldest(), kStart + (open.empty() ? next : *open.begin()));
        ASSERT_EQ(window.lost_count(), lost.size());
    }

    Arrivals arrivals;
    window.settle_through(window.next() - 1, arrivals, settled);
    window.advance();
    EXPECT_EQ(arrivals.bytes, in_flight);
    EXPECT_EQ(pool.pages.size(), 0U);
}

TEST(SendWindow, OnlyAnOvertakenAndOverduePacketIsLost) {
    PagePool<SentPage> pool{1, 64};
    SendWindow window{pool, kStart};
    for (int count = 0; count < 3; ++count) window.add(Time{10us}).size = 1;
    std::vector<bool> tails;
    const auto find_losses = [&](Duration now) {
        return window.find_losses(Time{now}, 5us, [&](const Sent&, bool is_tail) { tails.push_back(is_tail); });
    };
    EXPECT_EQ(find_losses(1s), kNever);

    Arrivals arrivals;
    window.sack(kStart, 0b010, arrivals);
    EXPECT_EQ(find_losses(14us), Time{15us});
    EXPECT_TRUE(tails.empty());
    find_losses(15us);
    EXPECT_EQ(tails, std::vector{false});

    window.note_probe_answered(window.number_probe());
    find_losses(16us);
    EXPECT_EQ(tails, (std::vector{false, true}));
}

TEST(Credit, CountsSurviveTheWrapOfTheirField) {
    for (const std::uint64_t bytes : {std::uint64_t{0}, std::uint64_t{0xffff'ff00}, std::uint64_t{5} << 32}) {
        EXPECT_EQ(widen_credit(narrow_credit(bytes + 4096), bytes), bytes + 4096);
        EXPECT_EQ(widen_credit(narrow_credit(bytes), bytes + 4096), bytes);
    }
}

TEST(Pacer, KeepsARateWhoseGapIsNoWholeNanosecond) {
    Pacer pacer;
    pacer.set_rate(40'000'000'000);
    Time now{1s};
    for (int count = 0; count < 1'000'000; ++count) pacer.charge(100, now = std::max(now, pacer.ready_at()));
    EXPECT_NEAR(static_cast<double>((now - Time{1s}).count()), 2'500'000, 5'000);
}

}  // namespace
}  // namespace spindrift::pds
