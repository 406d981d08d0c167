#include "base/histogram.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "base/random.hpp"

namespace spindrift {
namespace {

TEST(Histogram, IsAllZeroWhenEmpty) {
    Histogram histogram;
    histogram.record(7, 0);
    EXPECT_EQ(histogram.count(), 0U);
    EXPECT_EQ(histogram.max(), 0U);
    EXPECT_EQ(histogram.percentile(0.5), 0U);
}

TEST(Histogram, MatchesASortedListWithinOnePercent) {
    Random random{1};
    Histogram histogram;
    std::vector<std::uint64_t> samples(20'000);
    for (std::uint64_t& sample : samples) histogram.record(sample = random.next() >> random.below(64));
    std::ranges::sort(samples);
    for (std::size_t rank = 1; rank <= samples.size(); rank += 97) {
        const std::uint64_t exact = samples[rank - 1];
        const std::uint64_t reported = histogram.percentile((static_cast<double>(rank) - 0.5) / 20'000);
        ASSERT_GE(reported, exact);
        ASSERT_LE(reported - exact, exact / 128);
    }
    EXPECT_EQ(histogram.percentile(1), samples.back());
}

TEST(Histogram, ReportsNoPercentileAboveTheMaximum) {
    for (const std::uint64_t value : {0UL, 255UL, 256UL, 1'000'001UL, ~0UL}) {
        Histogram histogram;
        histogram.record(value);
        EXPECT_EQ(histogram.percentile(0.999), value);
    }
}

TEST(Histogram, ShowsATailOnlyOnceItExceedsItsShare) {
    Histogram histogram;
    histogram.record(100, 999);
    histogram.record(5'000);
    EXPECT_EQ(histogram.percentile(0.999), 100U);
    histogram.record(5'000);
    EXPECT_EQ(histogram.percentile(0.999), 5'000U);
    EXPECT_EQ(histogram.count(), 1'001U);
}

}  // namespace
}  // namespace spindrift
