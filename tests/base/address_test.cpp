#include "base/address.hpp"

#include <gtest/gtest.h>

namespace spindrift {
namespace {

bool contains(const char* prefix, const char* address) {
    return IpPrefix::parse(prefix).value().contains(IpAddress::parse(address).value());
}

TEST(Address, BothFamiliesSurviveText) {
    EXPECT_EQ(IpAddress::parse("198.18.1.2"), IpAddress::v4(0xc612'0102));
    EXPECT_EQ(IpAddress::v4(0xc612'0102).to_string(), "198.18.1.2");
    EXPECT_EQ(IpAddress::parse("2001:DB8::1").value().to_string(), "2001:db8::1");
    EXPECT_EQ(IpAddress::parse("2001:db8::1").value().bytes().size(), 16U);
}

TEST(Address, MalformedTextIsRefused) {
    for (const char* text : {"", "198.18.1", "198.18.1.1/33", "198.18.1.1/", "198.18.1.1/2x", "::1/129", "host"}) {
        EXPECT_FALSE(IpPrefix::parse(text)) << text;
    }
}

TEST(Address, PrefixEndsInsideAByte) {
    EXPECT_TRUE(contains("198.18.0.0/15", "198.19.255.1"));
    EXPECT_FALSE(contains("198.18.0.0/15", "198.20.0.1"));
    EXPECT_TRUE(contains("2001:db8::/32", "2001:db8:1::9"));
    EXPECT_FALSE(contains("2001:db8::/32", "32.1.13.184"));
    EXPECT_TRUE(contains("0.0.0.0/0", "2001:db8::1"));
}

}  // namespace
}  // namespace spindrift
