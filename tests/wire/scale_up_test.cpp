#include <gtest/gtest.h>

#include "tests/wire/scale_up_frames.hpp"
#include "wire/packet.hpp"
#include "wire/transit.hpp"

namespace spindrift::wire {
namespace {

using namespace spindrift::testing;
using namespace std::chrono_literals;

constexpr Format kUfh{.form = Form::ufh32};

Reject check(const Frame& frame, const Format& format, Envelope& out) {
    const Reject reason = parse_envelope(frame, format, out);
    return reason == Reject::none ? verify(out, format) : reason;
}

Envelope intact(const Frame& frame, const Format& format) {
    Envelope envelope{};
    EXPECT_EQ(check(frame, format, envelope), Reject::none);
    return envelope;
}

CsigTag tag_of(const Frame& frame, const Format& format) { return read_csig(csig_tag_at(intact(frame, format))); }

TEST(Ufh32, HasTheseBytesAndACrcOverWhatNoSwitchChanges) {
    const Frame frame =
        framed(kUfh, [](std::byte* at) { return write(at, Ack{.type = PdsType::ack, .cack_psn = {9}}); });
    Frame expected = padded_with_crc("0200c6120102f22ac6120001e790c123380000000000000900000000", "");
    Frame covered = expected;
    covered[6] = std::byte{0x02};
    covered[7] = std::byte{0};
    expected.resize(kMinFrame);
    store_be(&expected[covered.size()], crc32c(covered));
    EXPECT_EQ(frame, expected);

    const Envelope envelope = intact(frame, kUfh);
    EXPECT_EQ(envelope.source(), kPodRoute.source);
    EXPECT_EQ(envelope.destination(), kPodRoute.destination);
    EXPECT_EQ(envelope.entropy(), kDataStamp.entropy);
    EXPECT_EQ(envelope.dscp(), kDataStamp.dscp);
}

TEST(Ufh32, SavesTheIpv4HeaderAndMostOfUdp) {
    EXPECT_EQ(read_data({}, 100).size() - read_data(kUfh, 100).size(), 26U);
    EXPECT_EQ(read_data({.form = Form::ip_only}, 100).size() - read_data(kUfh, 100).size(), 22U);
}

TEST(Ufh32, IsForeignToAPortWithoutIt) {
    Envelope envelope{};
    EXPECT_EQ(check(read_data(kUfh, 8), {}, envelope), Reject::foreign);
    EXPECT_EQ(check(read_data({}, 8), kUfh, envelope), Reject::foreign);
    EXPECT_EQ(check(published_short_frames()[0], kUfh, envelope), Reject::foreign);
}

TEST(Ufh32, TellsPayloadFromPaddingWhateverTheTags) {
    for (const CsigForm csig : {CsigForm::off, CsigForm::compact, CsigForm::wide}) {
        for (const std::optional<std::uint16_t> vlan : {std::optional<std::uint16_t>{}, {7}}) {
            for (std::size_t size = 0; size < 12; ++size) {
                Route route = kPodRoute;
                route.vlan = vlan;
                const Frame frame = read_data({.form = Form::ufh32, .csig = csig}, size, route);
                Packet packet{};
                ASSERT_EQ(parse_packet(intact(frame, kUfh), packet), Reject::none);
                EXPECT_EQ(Frame(packet.payload.begin(), packet.payload.end()), Frame(size, std::byte{0xab}));
                EXPECT_EQ(frame.size() - tag_size(csig) - (vlan ? kVlanTagSize : 0), read_data(kUfh, size).size());
            }
        }
    }
}

TEST(Ufh32, NoticesEveryFlippedBitButThoseOfSwitchesAndEveryCut) {
    const Frame good = read_data(kUfh, 3);
    Envelope envelope{};
    for (std::size_t bit = 0; bit < 8 * good.size(); ++bit) {
        Frame frame = good;
        frame[bit / 8] ^= static_cast<std::byte>(0x80 >> bit % 8);
        const bool changes_in_transit = (bit >= 48 && bit < 52) || bit / 8 == 7;
        EXPECT_EQ(check(frame, kUfh, envelope) == Reject::none, changes_in_transit) << bit;
    }
    const Frame longer = read_data(kUfh, 20);
    for (auto end = longer.begin(); end != longer.end(); ++end) {
        EXPECT_NE(check({longer.begin(), end}, kUfh, envelope), Reject::none);
    }
}

TEST(Ufh32, PassesFourteenSwitchesAndIsMarkedAndTrimmed) {
    Frame frame = read_data(kUfh, 1000);
    int hops = 0;
    while (hops < 20 && take_hop(frame.data(), intact(frame, kUfh))) ++hops;
    EXPECT_EQ(hops, 14);
    EXPECT_TRUE(mark_congested(frame.data(), intact(frame, kUfh)));
    frame.resize(trim(frame.data(), intact(frame, kUfh), kUfh.trimmed_dscp));

    const Envelope envelope = intact(frame, kUfh);
    EXPECT_TRUE(envelope.trimmed() && envelope.marked());
    EXPECT_EQ(frame.size(), kMinFrame);
    Packet packet{};
    ASSERT_EQ(parse_packet(envelope, packet), Reject::none);
    EXPECT_EQ(packet.request().psn(), Psn{7});
}

TEST(Ufh32, IsRoutedByItsEntropyAlone) {
    const auto hash = [](std::size_t size, std::uint16_t entropy) {
        Frame frame = read_data(kUfh, size, kPodRoute, {.entropy = entropy});
        frame[17] = static_cast<std::byte>(size);  // the flags of PDS
        IpView view{};
        EXPECT_EQ(parse_forwarding(frame, view), Reject::none);
        return flow_hash(view, 1);
    };
    EXPECT_EQ(hash(8, 1), hash(9, 1));
    EXPECT_NE(hash(8, 1), hash(8, 2));
}

TEST(Csig, TagsAndReflectionsHaveTheseBits) {
    struct Case {
        CsigTag tag;
        const char* bytes;
        std::uint64_t reflection;
    };
    for (const Case& each :
         {Case{{CsigForm::compact, CsigSignal::queue, true, 0x2a, 0x13}, "88b569d5", 0x69d5},
          Case{{CsigForm::wide, CsigSignal::delay, true, 0x1234, 0xabcde}, "88b624692abcde00", 0x1000'2469'2abc'de00},
          Case{CsigTag::fresh(CsigForm::compact, CsigSignal::bandwidth_share), "88b52f80", 0x2f80}}) {
        Frame bytes(tag_size(each.tag.form));
        write(bytes.data(), each.tag);
        EXPECT_EQ(bytes, from_hex(each.bytes));
        EXPECT_EQ(read_csig(bytes.data()), each.tag);
        EXPECT_EQ(reflection_of(each.tag), each.reflection);
        EXPECT_EQ(reflected_tag(each.reflection), each.tag);
    }
    EXPECT_EQ(reflected_tag(2ULL << 60), std::nullopt);
}

TEST(Csig, GoesOnDataAloneAndChangesNothingElse) {
    const IpAddress v6 = *IpAddress::parse("2001:db8::1");
    for (const Form form : {Form::udp, Form::ip_only, Form::ufh32}) {
        for (const Route& route : {kPodRoute, Route{.vlan = 7, .source = v6, .destination = v6}}) {
            for (const CsigForm csig : {CsigForm::compact, CsigForm::wide}) {
                const Format plain{.form = form};
                const Format tagging{.form = form, .csig = csig};
                Frame frame = read_data(tagging, 1, route);
                EXPECT_EQ(csig_tag_at(intact(frame, plain)) - frame.data(), route.vlan ? 16 : 12);
                EXPECT_EQ(tag_of(frame, plain), CsigTag::fresh(csig, CsigSignal::delay));
                update_csig(frame.data(), intact(frame, plain), 5, 1);
                frame.resize(strip_csig(frame, intact(frame, plain)));
                EXPECT_EQ(frame, read_data(plain, 1, route));
                EXPECT_EQ(read_data(tagging, 1, route, {}), read_data(plain, 1, route, {}));
            }
        }
    }
}

TEST(Csig, KeepsTheWorstValueAndWhoHadItUntilItIsTrimmed) {
    for (const CsigSignal signal :
         {CsigSignal::bandwidth, CsigSignal::bandwidth_share, CsigSignal::delay, CsigSignal::queue}) {
        const Format format{.csig = CsigForm::compact, .csig_signal = signal};
        Frame frame = read_data(format, 100);
        const auto pass = [&](std::uint32_t badness, std::uint16_t number) {
            update_csig(frame.data(), intact(frame, format), less_is_worse(signal) ? 31 - badness : badness, number);
            return tag_of(frame, format).locator;
        };
        EXPECT_EQ(pass(0, 1), 1) << "an idle switch shows that it is there";
        EXPECT_EQ(pass(9, 2), 2);
        EXPECT_EQ(pass(9, 3), 2);
        EXPECT_EQ(pass(4, 4), 2);
        frame.resize(trim(frame.data(), intact(frame, format), format.trimmed_dscp));
        EXPECT_EQ(pass(31, 5), 2);
        EXPECT_EQ(tag_of(frame, format).bucket, less_is_worse(signal) ? 22U : 9U);
    }
}

TEST(Csig, AnUnknownSignalPassesUnchanged) {
    Frame frame = read_data({.csig = CsigForm::compact}, 8);
    frame[14] = std::byte{7 << 5};
    const Frame before = frame;
    update_csig(frame.data(), intact(frame, {}), 9, 1);
    EXPECT_EQ(frame, before);
}

TEST(Csig, BucketsClampAndDecodeToTheirLowerEdge) {
    using enum CsigSignal;
    const CsigScale scale{100, 32us, true};
    EXPECT_EQ(scale.bucket_of(CsigForm::compact, delay, 2999), 0U);
    EXPECT_EQ(scale.bucket_of(CsigForm::compact, delay, 3000), 1U);
    EXPECT_EQ(CsigScale(100, 32us, false).bucket_of(CsigForm::compact, queue, 8000), 2U);
    EXPECT_EQ(scale.bucket_of(CsigForm::compact, bandwidth_share, 50), 15U);
    EXPECT_EQ(scale.bucket_of(CsigForm::compact, bandwidth, 6'250'000'000), 16U);
    EXPECT_EQ(scale.bucket_of(CsigForm::wide, delay, 1600), 100U);
    EXPECT_EQ(scale.bucket_of(CsigForm::wide, bandwidth, 3 << 20), 3U);
    EXPECT_EQ(scale.bucket_of(CsigForm::wide, bandwidth_share, 100), 50U);
    for (const CsigForm form : {CsigForm::compact, CsigForm::wide}) {
        for (const CsigSignal signal : {bandwidth, bandwidth_share, delay, queue}) {
            EXPECT_EQ(scale.bucket_of(form, signal, ~std::uint64_t{0}), last_bucket(form));
            for (std::uint32_t bucket = 1; bucket < 32; ++bucket) {
                const std::uint64_t edge = scale.lower_edge({.form = form, .signal = signal, .bucket = bucket});
                EXPECT_EQ(scale.bucket_of(form, signal, edge), bucket);
                EXPECT_EQ(scale.bucket_of(form, signal, edge - 1), bucket - 1);
            }
        }
    }
}

}  // namespace
}  // namespace spindrift::wire
