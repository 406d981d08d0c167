#include "base/text.hpp"

#include <gtest/gtest.h>

#include <array>

#include "base/error.hpp"

namespace spindrift {
namespace {

using namespace std::chrono_literals;

TEST(Text, ReadsSizesInEveryUsualSpelling) {
    for (const char* text : {"4096", "4096B", "4K", "4k", "4KB", "4KiB", " 4 kib\r"}) {
        EXPECT_EQ(parse_size(text, 4096), 4096U) << text;
    }
    EXPECT_EQ(parse_size("1.5MiB", ~0UL), 3U << 19);
    EXPECT_EQ(parse_size("0", 0), 0U);
    for (const char* text : {"", "K", "-1", "1.5", "4Q", "4KiBs", "4097", "1e30", "nan", "inf"}) {
        EXPECT_THROW(parse_size(text, 4096), InputError) << text;
    }
}

TEST(Text, ReadsTimesOnlyWithAUnit) {
    EXPECT_EQ(parse_duration("50us"), 50us);
    EXPECT_EQ(parse_duration("50 µs"), 50us);
    EXPECT_EQ(parse_duration("1.5S"), 1500ms);
    EXPECT_EQ(parse_duration("0"), 0s);
    for (const char* text : {"", "5", "-1s", "1e30s", "2 weeks"})
        EXPECT_THROW(parse_duration(text), InputError) << text;
}

TEST(Text, HoldsNumbersToTheirRange) {
    EXPECT_EQ(parse_count("18446744073709551615", 0, ~0UL), ~0UL);
    EXPECT_EQ(parse_number("1e-2", 0, 1), 0.01);
    for (const char* text : {"0", "9", "-1", "1.0", "x"}) EXPECT_THROW(parse_count(text, 1, 8), InputError) << text;
    for (const char* text : {"1.01", "-0.1", "nan", "0.5x"}) EXPECT_THROW(parse_number(text, 0, 1), InputError) << text;
}

TEST(Text, WritesTheShortestExactForm) {
    EXPECT_EQ(format_size(1 << 20), "1MiB");
    EXPECT_EQ(format_size(1025), "1025");
    EXPECT_EQ(format_duration(1500ms), "1500ms");
    EXPECT_EQ(format_duration(0s), "0");
}

TEST(Text, FindsTheNameThatWasMeant) {
    constexpr std::array<std::string_view, 4> kNames{"seed", "seconds", "peer-timeout", "loss"};
    EXPECT_EQ(nearest_name("secnods", kNames), "seconds");
    EXPECT_EQ(nearest_name("PEER_TIMEOUT", kNames), "peer-timeout");
    EXPECT_EQ(nearest_name("peer", kNames), "peer-timeout");
    EXPECT_EQ(nearest_name("anything", {}), "");
}

}  // namespace
}  // namespace spindrift
