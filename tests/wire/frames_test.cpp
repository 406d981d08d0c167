// Frames that real networks and hostile peers make, and the CRC under them.
#include <gtest/gtest.h>

#include <set>

#include "apps/decode/listing.hpp"
#include "tests/wire/vectors.hpp"
#include "wire/cnp.hpp"
#include "wire/transit.hpp"

namespace spindrift::wire {
namespace {

using namespace spindrift::testing;

// Offsets in a frame of IPv4 and UDP without a VLAN tag.
constexpr std::size_t kIpAt = 14;
constexpr std::size_t kUdpAt = 34;
constexpr std::size_t kPdsAt = 42;

struct Parsed {
    Envelope envelope{};
    Packet packet{};
    Reject reject;

    explicit Parsed(const Frame& frame, const Format& format = {}) : reject{parse_envelope(frame, format, envelope)} {
        if (reject == Reject::none) reject = verify(envelope, format);
        if (reject == Reject::none && !envelope.is_cnp()) reject = parse_packet(envelope, packet);
    }
};

Route route(const char* source = "192.0.2.2", const char* destination = "192.0.2.1") {
    return {.source = *IpAddress::parse(source), .destination = *IpAddress::parse(destination)};
}

Frame sealed(Bytes body, const Format& format = {}) {
    const Framer framer{route(), format};
    Frame frame(kMinFrame + body.size());
    frame.resize(framer.finish(frame.data(), framer.body(frame.data()), body, {}));
    return frame;
}

Frame body_of(std::string_view name) {
    const Frame frame = vector_frame(name);
    const Bytes body = Parsed{frame}.envelope.body;
    return {body.begin(), body.end()};
}

Frame with_byte(Frame frame, std::size_t at, int value) {
    frame.at(at) = static_cast<std::byte>(value);
    return frame;
}

std::uint32_t bitwise_crc(Bytes bytes, std::uint32_t state = 0xffff'ffff) {
    for (const std::byte byte : bytes) {
        state ^= std::to_integer<std::uint32_t>(byte);
        for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ (state & 1) * 0x82f6'3b78;
    }
    return state;
}

TEST(Crc, EveryKernelAgreesWithTheDefinitionAtEverySizeAndAlignment) {
    Random random{1};
    for (std::size_t size = 0; size < 9000; size += size < 1100 ? 1 : 97) {
        SCOPED_TRACE(size);
        const std::size_t from = random.below(64);
        const std::size_t to = random.below(64);
        Frame source(from + size);
        for (std::byte& byte : source) byte = static_cast<std::byte>(random.next());
        const Bytes bytes = Bytes{source}.subspan(from);
        const std::uint32_t expected = bitwise_crc(bytes);
        Frame copied(to + size + 64);
        std::ranges::copy(bytes, copied.data() + to);

        Frame copy(copied.size());
        ASSERT_EQ(crc32c(bytes), ~expected);
        ASSERT_EQ(Crc32c{}.add_just_written(bytes.first(size / 3)).add(bytes.subspan(size / 3)).value(), ~expected);
        ASSERT_EQ(Crc32c{}.add_and_copy(&copy[to], bytes).value(), ~expected);
        ASSERT_EQ(copy, copied);
        for (const CrcKernel& kernel : crc_kernels()) {
            if (size < kernel.least) continue;
            copy.assign(copy.size(), std::byte{});
            ASSERT_EQ(kernel.add(0xffff'ffff, bytes.data(), size), expected) << kernel.name;
            ASSERT_EQ(kernel.copy(0xffff'ffff, &copy[to], bytes.data(), size), expected) << kernel.name;
            ASSERT_EQ(copy, copied) << kernel.name;
        }
    }
}

TEST(Envelope, AcceptsTagsAndTrailingBytes) {
    Frame frame = vector_frame("first_write");
    frame.resize(frame.size() + 9, std::byte{0xee});
    const Frame tag = from_hex("8100e007");
    for (int tags = 0; tags <= 3; ++tags) {
        const Parsed parsed{frame};
        ASSERT_EQ(parsed.reject, tags <= 2 ? Reject::none : Reject::foreign);
        EXPECT_EQ(parsed.packet.payload.size(), tags <= 2 ? 4U : 0U);
        EXPECT_EQ(vlan_of(frame), tags == 0 ? std::nullopt : std::optional<std::uint16_t>{7});
        frame.insert(frame.begin() + 12, tag.begin(), tag.end());
    }
}

TEST(Envelope, NamesWhyItRejects) {
    const Frame good = vector_frame("first_write");
    const auto reject = [&](std::size_t at, int value) { return Parsed{with_byte(good, at, value)}.reject; };
    EXPECT_EQ(reject(13, 0x06), Reject::foreign);
    EXPECT_EQ(reject(kIpAt + 9, 6), Reject::foreign);
    EXPECT_EQ(reject(kUdpAt + 3, 0), Reject::foreign);
    EXPECT_EQ(reject(kIpAt, 0x55), Reject::bad_ip_header);
    EXPECT_EQ(reject(kIpAt, 0x44), Reject::bad_ip_header);
    EXPECT_EQ(reject(kIpAt + 3, 19), Reject::bad_ip_header);
    EXPECT_EQ(reject(kIpAt, 0x46), Reject::fragment_or_options);
    EXPECT_EQ(reject(kIpAt + 6, 0x20), Reject::fragment_or_options);
    EXPECT_EQ(reject(kIpAt + 7, 1), Reject::fragment_or_options);
    EXPECT_EQ(reject(kIpAt + 2, 1), Reject::truncated);
    EXPECT_EQ(reject(kUdpAt + 5, 71), Reject::bad_udp_length);
    EXPECT_EQ(reject(kIpAt + 1, 9 << 2), Reject::bad_ip_checksum) << "damage must not pass for trimming";
    EXPECT_EQ(reject(kIpAt + 1, 10 << 2 | 3), Reject::bad_ip_checksum) << "nor for an ECN mark";
    EXPECT_EQ(Parsed(good, {.form = Form::ip_only}).reject, Reject::foreign);
    EXPECT_EQ(Parsed{vector_frame("ipv4_only_write")}.reject, Reject::foreign);
    EXPECT_EQ(counter_of(Reject::bad_crc), &Counters::drop_crc);
    EXPECT_EQ(counter_of(Reject::bad_next_header), &Counters::drop_malformed);
}

TEST(Envelope, BothEndsAgreeOnTheNominalSize) {
    const Frame body = body_of("first_write");
    for (const Format format : {Format{}, Format{.form = Form::ip_only}, Format{.protection = Protection::none}}) {
        const Frame frame = sealed(body, format);
        const Parsed parsed{frame, format};
        ASSERT_EQ(parsed.reject, Reject::none);
        EXPECT_EQ(parsed.envelope.nominal_size(), Framer(route(), format).nominal_size(body.size()));
        EXPECT_EQ(parsed.envelope.nominal_size(), frame.size() - kUdpAt + 40);
    }
}

TEST(Packet, NamesWhyItRejects) {
    const auto reject = [](const char* name, int first, int second) {
        return Parsed{sealed(with_byte(with_byte(body_of(name), 0, first), 1, second))}.reject;
    };
    EXPECT_EQ(reject("first_write", 0x00, 0), Reject::unknown_pds_type);
    EXPECT_EQ(reject("first_write", 15 << 3, 0), Reject::unknown_pds_type);
    EXPECT_EQ(reject("first_write", 1 << 3, 0), Reject::encrypted);
    EXPECT_EQ(reject("first_write", 2 << 3, 0), Reject::bad_next_header);
    EXPECT_EQ(reject("first_write", 7 << 3 | 1, 0x80), Reject::bad_next_header);
    EXPECT_EQ(reject("cp_noop", 11 << 3 | 5, 0), Reject::unknown_control_type);
}

TEST(Packet, LeavesUnknownOpcodesAndVersionsToTheEngine) {
    const Frame vendor = sealed(with_byte(body_of("std_atomic_max"), Request::kSize, 0x30));
    const Frame later = sealed(with_byte(body_of("std_atomic_max"), Request::kSize + 1, 0x43));
    for (const Frame& frame : {vendor, later}) {
        const Parsed parsed{frame};
        ASSERT_EQ(parsed.reject, Reject::none);
        EXPECT_EQ(parsed.packet.payload.data(), &frame[kPdsAt + Request::kSize + StandardRequest::kSize]);
    }
}

TEST(Packet, TakesBothFormsOfASecuredCloseAsPlainAcks) {
    for (const char* body : {"38400000000000050001000200000006", "3c80000000000005000100020402000000000006"}) {
        const Frame frame = sealed(from_hex(body));
        const Parsed parsed{frame};
        ASSERT_EQ(parsed.reject, Reject::none);
        EXPECT_EQ(parsed.packet.next_header, NextHeader::none);
        EXPECT_EQ(parsed.packet.ack().cack_psn(), Psn{5});
    }
}

// Each copy is a heap block of its exact size, so that a sanitizer sees any read past its end.
TEST(Hostile, EveryCutIsTruncated) {
    for (const Json& vector : frame_vectors()) {
        SCOPED_TRACE(vector["name"].text());
        const Frame frame = from_hex(vector["hex"].text());
        const Format format{.form = vector["fields"].has("pds.entropy") ? Form::ip_only : Form::udp};
        const Parsed whole{frame, format};
        const Bytes body = whole.envelope.body;
        for (const std::byte* end = frame.data(); end < body.data() + body.size() + kCrcSize; ++end) {
            ASSERT_EQ(Parsed(Frame(frame.data(), end), format).reject, Reject::truncated) << end - frame.data();
        }
        for (const std::byte* end = body.data(); end < whole.packet.payload.data(); ++end) {
            Packet packet;
            ASSERT_EQ(parse_body(Frame(body.data(), end), false, packet), Reject::truncated) << end - body.data();
        }
    }
}

TEST(Hostile, EveryFlippedBitFromTheIpHeaderOnIsCaught) {
    const Frame good = vector_frame("first_write");
    for (std::size_t bit = 8 * kIpAt; bit < 8 * good.size(); ++bit) {
        Frame frame = good;
        frame[bit / 8] ^= static_cast<std::byte>(1 << bit % 8);
        const bool udp_checksum = bit / 16 == (kUdpAt + 6) / 2;
        EXPECT_EQ(Parsed{frame}.reject == Reject::none, udp_checksum) << bit;
    }
}

TEST(Hostile, MutatedFramesNeverLeadOutsideTheFrame) {
    Random random{2};
    std::set<Reject> seen;
    for (const Json& vector : frame_vectors()) {
        const Frame good = from_hex(vector["hex"].text());
        for (int round = 0; round < 200; ++round) {
            const auto size = static_cast<std::uint32_t>(good.size());
            Frame frame(good.data(), good.data() + (random.chance(0.2) ? 1 + random.below(size) : size));
            const auto reach = static_cast<std::uint32_t>(std::min<std::size_t>(frame.size(), 104));
            for (auto n = 1 + random.below(4); n != 0; --n)
                frame[random.below(reach)] = static_cast<std::byte>(random.next());
            // No checksum is tested, as a hostile peer would get those right.
            const Format format{.form = random.chance(0.9) ? Form::udp : Form::ip_only,
                                .protection = random.chance(0.5) ? Protection::crc : Protection::none,
                                .trimmed_dscp = static_cast<std::uint8_t>(random.chance(0.2) ? 46 : 9)};
            Envelope envelope;
            Packet packet;
            Reject reject = parse_envelope(frame, format, envelope);
            if (reject == Reject::none) reject = parse_packet(envelope, packet);
            seen.insert(reject);
            if (reject != Reject::none) continue;
            ASSERT_LE(envelope.body.data() + envelope.body.size(), frame.data() + frame.size());
            ASSERT_LE(packet.payload.size(), envelope.body.size());
            ASSERT_GE(list_fields(envelope, packet).size(), 6U);
        }
    }
    EXPECT_EQ(seen.size(), 10U) << "every verdict but those of the two checksums";
}

TEST(Transit, MarkingAndTrimmingLeaveAValidPacket) {
    for (const char* name :
         {"first_write", "ipv6_udp_write", "vlan_udp_write", "rud_cc_req", "ack_cc_nscc", "ack_ccx"}) {
        SCOPED_TRACE(name);
        Frame frame = vector_frame(name);
        const Parsed before{frame};
        const bool capable = before.envelope.ecn() != Ecn::not_capable;
        const std::uint16_t spdcid = before.packet.connected().spdcid();
        EXPECT_EQ(mark_congested(frame.data(), before.envelope), capable);
        EXPECT_EQ(Parsed{frame}.reject, Reject::none);

        frame.resize(trim(frame.data(), before.envelope, Format{}.trimmed_last_hop_dscp));
        const Parsed after{frame};
        ASSERT_EQ(after.reject, Reject::none);
        EXPECT_GE(frame.size(), kMinFrame);
        EXPECT_EQ(after.envelope.payload_size, kDefaultTrimSize);
        EXPECT_TRUE(after.envelope.trimmed_at_last_hop());
        EXPECT_EQ(after.envelope.marked(), capable);
        EXPECT_EQ(after.packet.connected().spdcid(), spdcid);
        EXPECT_EQ(after.packet.next_header, NextHeader::none);
        EXPECT_FALSE((is_one_of<PdsType::ack_cc, PdsType::ack_ccx>(after.packet.type)));
    }
}

TEST(Transit, ATrimmedDatagramThatHadAChecksumIsOneThatAKernelAccepts) {
    Frame frame = with_byte(vector_frame("first_write"), kUdpAt + 7, 0x55);
    frame.resize(trim(frame.data(), Parsed{frame}.envelope, Format{}.trimmed_dscp));
    const Parsed after{frame};
    ASSERT_EQ(after.reject, Reject::none);
    EXPECT_EQ(ip_field::kUdpLength.read(after.envelope.payload), kDefaultTrimSize);
    EXPECT_FALSE(after.envelope.has_udp_checksum());
}

TEST(Transit, TrimmingIntoThePdsHeaderIsTruncation) {
    Frame frame = vector_frame("first_write");
    frame.resize(trim(frame.data(), Parsed{frame}.envelope, Format{}.trimmed_dscp, kUdpSize + Request::kSize - 1));
    EXPECT_EQ(Parsed{frame}.reject, Reject::truncated);
}

TEST(Transit, TheFlowHashFollowsTheEntropyAndNotThePsn) {
    const auto hash = [](const Frame& frame, std::uint64_t salt) {
        IpView ip;
        EXPECT_EQ(parse_ip(frame, ip), Reject::none);
        return flow_hash(ip, salt);
    };
    const Frame frame = vector_frame("first_write");
    EXPECT_EQ(hash(frame, 1), hash(with_byte(frame, kPdsAt + 7, 0), 1));
    EXPECT_NE(hash(frame, 1), hash(with_byte(frame, kUdpAt + 1, 0), 1));
    EXPECT_NE(hash(frame, 1), hash(frame, 2));
}

TEST(Cnp, MatchesAFrameBuiltByRoceRules) {
    Frame frame(74);
    ASSERT_EQ(write_cnp(frame.data(), route(), {.destination_qp = 0x42}, {0xc000, 48, Ecn::capable}), 74U);
    EXPECT_EQ(Frame(frame.begin() + kIpAt, frame.end()),
              from_hex("45c2003c000040004011b5ebc0000202c0000201c00012b700280000"
                       "8100ffff400000420000000000000000000000000000000000000000c51e6ec8"));
}

TEST(Cnp, SurvivesSwitchesButNotDamage) {
    for (const Route& path : {route(), route("fd00::2", "fd00::1")}) {
        Cnp cnp{.destination_qp = 0xbeef, .psn = Psn{0x12ff'fffe}};
        cnp.reserved.back() = std::byte{7};
        Frame frame(94);
        frame.resize(write_cnp(frame.data(), path, cnp, {1, 48, Ecn::capable}));
        ASSERT_TRUE(mark_congested(frame.data(), Parsed{frame}.envelope));

        const Parsed parsed{frame, {.form = Form::ip_only, .protection = Protection::none}};
        ASSERT_EQ(parsed.reject, Reject::none);
        ASSERT_TRUE(parsed.envelope.is_cnp());
        const CnpView view{parsed.envelope};
        EXPECT_EQ(view.destination_qp(), 0xbeefU);
        EXPECT_EQ(view.psn_up_to(cnp.psn), cnp.psn);
        EXPECT_EQ(view.psn_up_to(cnp.psn + 100), cnp.psn);
        EXPECT_TRUE(std::ranges::equal(view.reserved(), cnp.reserved));

        EXPECT_EQ(Parsed{with_byte(frame, frame.size() - 5, 0)}.reject, Reject::bad_crc);
        EXPECT_EQ(Parsed{with_byte(frame, frame.size() - 32, 0x04)}.reject, Reject::foreign) << "other RoCE traffic";
        for (frame.pop_back(); !frame.empty(); frame.pop_back()) EXPECT_NE(Parsed{Frame{frame}}.reject, Reject::none);
    }
}

}  // namespace
}  // namespace spindrift::wire
