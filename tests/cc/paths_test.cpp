#include <array>
#include <set>

#include "base/random.hpp"
#include "tests/cc/hooks.hpp"

namespace spindrift::cc::testing {
namespace {

constexpr std::uint64_t kEntropies = SPINDRIFT_CC_ENTROPIES;

std::uint64_t choose(Path& path) {
    path.tell({.kind = SPINDRIFT_CC_SEND, .entropy = kEntropies});
    return path.entropy;
}

std::set<std::uint64_t> choose_many(Path& path, std::uint64_t count) {
    std::set<std::uint64_t> chosen;
    for (; count > 0; --count) chosen.insert(choose(path));
    return chosen;
}

void report(Path& path, std::uint64_t entropy, std::uint32_t kind = SPINDRIFT_CC_ACK, std::uint32_t flags = 0) {
    path.tell({.kind = kind, .flags = flags, .entropy = entropy});
}

TEST(Ecmp, KeepsOneEntropy) {
    Path ecmp{"ecmp"};
    EXPECT_EQ(choose_many(ecmp, 100).size(), 1U);
}

TEST(Oblivious, UsesEveryEntropyOnceInEachPass) {
    Path oblivious{"oblivious"};
    for (int pass = 0; pass < 3; ++pass) EXPECT_EQ(choose_many(oblivious, kEntropies).size(), kEntropies);
}

TEST(Reps, ReusesTheNewestEightGoodEntropiesOnceOldestFirst) {
    Path reps{"reps"};
    for (std::uint64_t entropy = 0; entropy < 9; ++entropy) report(reps, entropy);
    report(reps, 9, SPINDRIFT_CC_NACK, SPINDRIFT_CC_LAST_HOP);
    report(reps, 100, SPINDRIFT_CC_ACK, SPINDRIFT_CC_MARKED);
    report(reps, 101, SPINDRIFT_CC_NACK);
    for (std::uint64_t entropy = 2; entropy < 10; ++entropy) EXPECT_EQ(choose(reps), entropy);
    EXPECT_GT(choose_many(reps, 50).size(), 30U);
}

TEST(Reps, FreezesOnALossAndExploresAfterwards) {
    Path reps{"reps"};
    report(reps, 7);
    report(reps, 8);
    report(reps, 9, SPINDRIFT_CC_TIMEOUT);
    EXPECT_EQ(choose_many(reps, 50), (std::set<std::uint64_t>{7, 8}));

    reps.time += 10'000'001;
    report(reps, 7);
    EXPECT_GT(choose_many(reps, 16).size(), 10U);
    EXPECT_EQ(choose(reps), 7U);
}

TEST(Reps, LeavesAFrozenRingThatHasDied) {
    Path reps{"reps"};
    report(reps, 7);
    report(reps, 7, SPINDRIFT_CC_TIMEOUT);
    report(reps, choose(reps), SPINDRIFT_CC_TIMEOUT, SPINDRIFT_CC_RESENT);
    EXPECT_GT(choose_many(reps, 16).size(), 10U);
}

TEST(Reps, TakesALossAfterLongDelayForCongestionWhereSwitchesDrop) {
    spindrift_cc_link dropping = kLink;
    dropping.trimming = 0;
    for (const std::uint64_t rtt : {kBaseRtt, 5 * kBaseRtt}) {
        Path reps{"reps", dropping};
        reps.tell({.kind = SPINDRIFT_CC_ACK, .rtt = rtt});
        report(reps, 9, SPINDRIFT_CC_LOSS);
        EXPECT_EQ(reps.exported("freezes"), rtt == kBaseRtt ? 1 : 0);
    }
}

// The policy with the loop that a program cannot have.
class PlainBitmap {
public:
    std::array<int, kEntropies> penalty{};

    std::uint64_t choose() {
        const std::uint64_t first = position_ ^ key_;
        const bool skipped = penalty[first] > 0;
        while (penalty[position_ ^ key_] > 0) step();
        if (skipped) --penalty[first];
        const std::uint64_t chosen = position_ ^ key_;
        step();
        return chosen;
    }

private:
    void step() {
        position_ = (position_ + 1) % kEntropies;
        if (position_ == 0) key_ = spindrift_cc_random(&random_) % kEntropies;
    }

    std::uint64_t random_ = 0;
    std::uint64_t position_ = 0;
    std::uint64_t key_ = spindrift_cc_random(&random_) % kEntropies;
};

TEST(Bitmap, ChoosesAsAPlainLoopWould) {
    Path bitmap{"bitmap"};
    PlainBitmap plain;
    Random random{1};
    for (int i = 0; i < 20'000; ++i) {
        ASSERT_EQ(choose(bitmap), plain.choose()) << "choice " << i;
        const std::uint32_t entropy = random.below(kEntropies - 1);  // one always stays clear
        const bool trimmed = random.chance(0.5);
        if (!random.chance(i / 40'000.0)) continue;
        report(bitmap, entropy, trimmed ? SPINDRIFT_CC_NACK : SPINDRIFT_CC_ACK, SPINDRIFT_CC_MARKED);
        plain.penalty[entropy] = std::min(plain.penalty[entropy] + (trimmed ? 4 : 1), 15);
    }
}

TEST(Bitmap, StillSpraysWhenEveryEntropyHasAPenalty) {
    Path bitmap{"bitmap"};
    for (std::uint64_t entropy = 0; entropy < kEntropies; ++entropy) report(bitmap, entropy, SPINDRIFT_CC_TIMEOUT);
    EXPECT_GT(choose_many(bitmap, 50).size(), 30U);
}

TEST(Mixed, ReusesEachGoodEntropyOnceThenWalks) {
    Path mixed{"mixed"};
    for (std::uint64_t entropy = 0; entropy < 20; ++entropy) report(mixed, entropy);
    report(mixed, 30, SPINDRIFT_CC_NACK);
    for (std::uint64_t entropy = 0; entropy < 20; ++entropy) EXPECT_EQ(choose(mixed), entropy);
    const std::set<std::uint64_t> pass = choose_many(mixed, kEntropies - 1);
    EXPECT_EQ(pass.size(), kEntropies - 1);
    EXPECT_FALSE(pass.contains(30));
}

// One spine of eight carries every eighth entropy. One packet in four that arrives is acknowledged by name.
double share_of_first_spine(Path& path, bool dead, int packets) {
    int hits = 0;
    for (int i = 0; i < packets; ++i, path.time += 333) {
        const std::uint64_t entropy = choose(path);
        const bool hit = entropy % 8 == 0;
        hits += hit ? 1 : 0;
        if (hit && dead) {
            report(path, entropy, SPINDRIFT_CC_LOSS);
        } else if (i % 4 == 0) {
            report(path, entropy);
        }
    }
    return static_cast<double>(hits) / packets;
}

TEST(PathPolicies, AvoidADeadSpineAndUseItAgainAfterRepair) {
    for (const char* name : {"reps", "bitmap", "mixed"}) {
        Path path{name};
        EXPECT_LT(share_of_first_spine(path, true, 20'000), 0.015) << name;
        share_of_first_spine(path, false, 20'000);
        EXPECT_GT(share_of_first_spine(path, false, 20'000), 0.1) << name;
    }
}

}  // namespace
}  // namespace spindrift::cc::testing
