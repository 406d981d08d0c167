#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "wire/ufh16.hpp"

namespace spindrift::wire {
namespace {

using Frame = std::vector<std::byte>;

// Published frames: the bytes, then zeros up to 56, then the CRC.
Frame published(std::string_view words, std::uint32_t crc) {
    Frame frame(kMinFrame);
    for (std::size_t word = 0; word * 9 < words.size(); ++word) {
        const auto value = std::stoul(std::string{words.substr(word * 9, 8)}, nullptr, 16);
        store_be(&frame[word * 4], static_cast<std::uint32_t>(value));
    }
    store_be(&frame[56], crc);
    return frame;
}

Frame opening() { return published("427bb000 00020228 00110001 e79003e8 02000040 00000002 00103400", 0x22de'dc2e); }
Frame four_reads() {
    return published(
        "427b8022 0002f228 f0110001 e790f000 42000040 00000002 00103400 c2000040 00000100 c2000040 fffffd00 82000040 "
        "01efce00",
        0x25a7'09b1);
}
Frame plain_ack() { return published("42380003 00010230 30440002 e7900000 000007d2", 0xd6af'3173); }

constexpr std::uint64_t kAddress = 0x2'0010'3400;
constexpr Ufh16 kOneToTwo{.destination = 2, .source = 1, .traffic_class = traffic_class_of(10, Ecn::not_capable)};

Ufh16View parsed(const Frame& frame, std::size_t ethernet_size = kEthernetSize) {
    Ufh16View view{};
    EXPECT_TRUE(is_ufh16(frame, ethernet_size));
    EXPECT_EQ(parse_ufh16(frame, ethernet_size, view), Reject::none);
    return view;
}

TEST(Ufh16, WritesThePublishedOpeningRequest) {
    Frame frame(kMinFrame, std::byte{0xee});
    std::byte* at =
        write(frame.data(), kOneToTwo, RodlRequest{.ack_requested = true, .syn = true, .psn = {1000}, .spdcid = 0x11});
    at = write(at, UnifiedRequest{.opcode = Opcode::read, .length = 64, .address = kAddress});
    EXPECT_EQ(finish_ufh16(frame.data(), at, Psn{1000}), kMinFrame);
    EXPECT_EQ(frame, opening());
    EXPECT_EQ(parsed(frame).request().psn, Psn{1000});
}

TEST(Ufh16, WritesThePublishedPackedReads) {
    Frame frame(kMinFrame, std::byte{0xee});
    std::byte* at = write(frame.data(), kOneToTwo, RodlRequest{.spdcid = 0x11, .dpdcid = 0x22});
    at = write(at, UnifiedRequest{.more = true, .opcode = Opcode::read, .length = 64, .address = kAddress});
    for (const std::int32_t step : {0x100, -0x300, 0x1ef'ce00}) {
        at = write(
            at, CompressedRequest{.more = step < 0x1000, .opcode = Opcode::read, .length = 64, .address_offset = step});
    }
    finish_ufh16(frame.data(), at, Psn{1043});
    EXPECT_EQ(frame, four_reads());
}

TEST(Ufh16, WritesThePublishedAck) {
    Frame frame(kMinFrame, std::byte{0xee});
    const Ufh16 ufh{.destination = 1, .source = 2, .traffic_class = traffic_class_of(12, Ecn::not_capable)};
    finish_ufh16(frame.data(), write(frame.data(), ufh, Ack{.cack_psn = {2002}, .spdcid = 0x44, .dpdcid = 0x33}));
    EXPECT_EQ(frame, plain_ack());
    const Ufh16View view = parsed(frame);
    EXPECT_TRUE(view.crc_holds());
    EXPECT_EQ(view.ack().dpdcid, 0x33);
    EXPECT_EQ(view.ack().cack_psn, Psn{2002});
}

TEST(Ufh16, ReadsThePackedReadsAndTheirHiddenPsn) {
    const Frame frame = four_reads();
    const Ufh16View view = parsed(frame);
    for (const std::uint32_t guess : {1043U, 1042U, 0U, 0xdead'beefU}) EXPECT_EQ(view.hidden_psn({guess}), Psn{1043});
    EXPECT_EQ(view.request().clear_psn_offset, -1);
    EXPECT_EQ(view.request().dpdcid, 0x22);
    Packed<PackedRequest> reads;
    ASSERT_EQ(parse_requests(view.body, reads), Reject::none);
    std::vector<std::uint64_t> addresses;
    for (const PackedRequest& read : reads) addresses.push_back(read.address);
    EXPECT_EQ(addresses, (std::vector{kAddress, kAddress + 0x100, kAddress - 0x200, kAddress + 0x1ef'cc00}));
}

TEST(Ufh16, TheCrcCoversEverythingButTagsAndTheTrafficClass) {
    for (std::size_t at = 0; at < kMinFrame; ++at) {
        Frame frame = plain_ack();
        const Ufh16View view = parsed(frame);
        frame[at] ^= std::byte{1};
        EXPECT_EQ(view.crc_holds(), at == 7) << at;
    }
    Frame tagged = plain_ack();
    tagged.insert(tagged.begin() + 12, {std::byte{0x81}, std::byte{0}, std::byte{0}, std::byte{7}});
    const Ufh16View view = parsed(tagged, kEthernetSize + kVlanTagSize);
    EXPECT_TRUE(view.crc_holds());
    EXPECT_EQ(view.ack().cack_psn, Psn{2002});
}

TEST(UnifiedMessages, APacketIsRefusedWholeIfAnyMessageIsBad) {
    const auto verdict = [](std::size_t count, std::size_t cut, Opcode last = Opcode::write) {
        Frame body(1024);
        std::byte* at = body.data();
        for (std::size_t i = 1; i <= count; ++i) {
            at = write(at, UnifiedRequest{.more = i < count, .opcode = i < count ? Opcode::write : last, .length = 5});
            at += padded(5);
        }
        Packed<PackedRequest> messages;
        return parse_requests({body.data(), at - cut}, messages);
    };
    EXPECT_EQ(verdict(16, 0), Reject::none);
    EXPECT_EQ(verdict(16, 3), Reject::none) << "the last message needs no padding";
    EXPECT_EQ(verdict(16, 4), Reject::truncated);
    EXPECT_EQ(verdict(17, 0), Reject::too_long);
    EXPECT_EQ(verdict(3, 0, Opcode::send), Reject::bad_next_header);
}

}  // namespace
}  // namespace spindrift::wire
