#include "port/neighbours.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"
#include "tests/wire/vectors.hpp"

namespace spindrift::port {
namespace {

using namespace std::chrono_literals;
using spindrift::testing::Frame;
using spindrift::testing::from_hex;
using Frames = std::vector<Frame>;

MacAddress mac(int last) { return {std::byte{2}, {}, {}, {}, {}, static_cast<std::byte>(last)}; }
bool goes_to(const Frame& frame, const MacAddress& to) { return std::equal(to.begin(), to.end(), frame.begin()); }

NeighbourConfig config(const char* address, int id) { return {.address = *IpPrefix::parse(address), .mac = mac(id)}; }

Frames drain(Neighbours& neighbours) {
    Frames frames;
    neighbours.transmit(
        SIZE_MAX, [&](const OutgoingFrame& frame) { frames.emplace_back(frame.bytes.begin(), frame.bytes.end()); });
    return frames;
}

// A host whose announcement is already out.
struct Host {
    explicit Host(const NeighbourConfig& given) : own{given}, neighbours{given}, announcement{drain(neighbours)} {}

    // The frame as it leaves, unless it is held back.
    std::optional<Frame> send(const IpAddress& to, Time now = {}, std::uint16_t mark = 0) {
        Frame frame(128);
        const wire::Framer framer{{own.mac, {}, own.vlan, own.address.address, to}, {}};
        frame.resize(framer.finish(frame.data(), framer.body(frame.data()), {.entropy = mark}));
        TxSlot slot{frame.data(), static_cast<std::uint32_t>(frame.size()), 0, mark};
        neighbours.address(slot, {to}, now);
        return slot.length != 0 ? std::optional{frame} : std::nullopt;
    }

    // What it says on hearing these.
    Frames hear(const Frames& frames, Time now = {}) {
        for (const Frame& frame : frames) {
            EXPECT_TRUE(wire::is_for_neighbours(frame));
            neighbours.receive(frame, now);
        }
        return drain(neighbours);
    }

    Frames resolve(Host& other, Time now = {}) { return hear(other.hear(drain(neighbours), now), now); }
    const IpAddress& address() const { return own.address.address; }

    NeighbourConfig own;
    Neighbours neighbours;
    Frames announcement;
};

struct Family {
    const char* a;
    const char* b;
    const char* far;
};

class BothFamilies : public ::testing::TestWithParam<Family> {
protected:
    Host a_{config(GetParam().a, 1)};
    Host b_{config(GetParam().b, 2)};
    IpAddress far_ = *IpAddress::parse(GetParam().far);
};

INSTANTIATE_TEST_SUITE_P(Neighbours, BothFamilies,
                         ::testing::Values(Family{"198.18.0.1/24", "198.18.0.2/24", "198.19.0.1"},
                                           Family{"fd00::1/64", "fd00::2/64", "fd01::1"}),
                         [](const auto& test) { return test.index == 0 ? "IPv4" : "IPv6"; });

TEST_P(BothFamilies, ParkedFramesLeaveInOrderOnceTheNeighbourAnswers) {
    for (std::uint16_t mark = 0; mark < 40; ++mark) EXPECT_FALSE(a_.send(b_.address(), {}, mark));
    const Frames released = a_.resolve(b_);
    ASSERT_EQ(released.size(), 40U);
    for (std::uint16_t mark = 0; mark < 40; ++mark) EXPECT_EQ(released[mark], a_.send(b_.address(), {}, mark));
    EXPECT_TRUE(goes_to(released[0], mac(2)));
    EXPECT_TRUE(goes_to(b_.send(a_.address()).value(), mac(1))) << "the question taught the way back";
    EXPECT_EQ(a_.neighbours.dropped(), 0U);
}

TEST_P(BothFamilies, AParkedFrameKeepsItsDestinationAndEntropy) {
    EXPECT_FALSE(a_.send(b_.address(), {}, 77));
    a_.neighbours.receive(b_.hear(drain(a_.neighbours)).at(0), {});
    std::vector<OutgoingFrame> released;
    a_.neighbours.transmit(2, [&](const OutgoingFrame& frame) { released.push_back(frame); });
    ASSERT_EQ(released.size(), 1U);
    EXPECT_EQ(released[0].to.address, b_.address());
    EXPECT_EQ(released[0].entropy, 77);
}

TEST_P(BothFamilies, NobodyIsAskedForTheOwnAddress) {
    EXPECT_TRUE(a_.send(a_.address()));
    EXPECT_FALSE(a_.neighbours.wants_transmit());
}

TEST_P(BothFamilies, OnlyPeersOutsideThePrefixGoThroughTheGateway) {
    a_.own.gateway = b_.address();
    Host a{a_.own};
    EXPECT_FALSE(a.send(far_));
    EXPECT_TRUE(goes_to(a.resolve(b_).at(0), mac(2)));
    a_.own.gateway = far_;
    EXPECT_THROW(Neighbours{a_.own}, InputError);
}

TEST_P(BothFamilies, ADeadPeerIsAskedLessAndLessAndHoldsUpNoOther) {
    std::size_t questions = 0;
    Time now{};
    for (; now < Time{900ms}; now += 500us) {
        a_.send(far_, now);
        questions += drain(a_.neighbours).size();
    }
    EXPECT_EQ(questions, 7U);
    EXPECT_EQ(a_.neighbours.dropped(), 1800 - Neighbours::kMostParkedForOne);
    a_.send(b_.address(), now);
    EXPECT_EQ(a_.resolve(b_, now).size(), 1U);
}

TEST_P(BothFamilies, FramesParkedTooLongAreDropped) {
    a_.send(b_.address());
    EXPECT_TRUE(a_.resolve(b_, Time{Neighbours::kLongestParked + 1ms}).empty());
    EXPECT_EQ(a_.neighbours.dropped(), 1U);
}

TEST_P(BothFamilies, APeerThatReturnsWithAnotherMacAddressIsFound) {
    a_.send(b_.address());
    a_.resolve(b_);
    const Host announced{config(GetParam().b, 3)};
    a_.hear(announced.announcement);
    EXPECT_TRUE(goes_to(a_.send(b_.address()).value(), mac(3)));

    Host unannounced{config(GetParam().b, 4)};
    Time now{Neighbours::kTrusted};
    EXPECT_TRUE(a_.send(b_.address(), now));
    EXPECT_TRUE(goes_to(drain(a_.neighbours).at(0), mac(3)));
    EXPECT_TRUE(a_.send(b_.address(), now += Neighbours::kFirstRetry));
    a_.resolve(unannounced, now);
    EXPECT_TRUE(goes_to(a_.send(b_.address(), now).value(), mac(4)));
}

TEST_P(BothFamilies, AnswersOnlyOnItsVlanAndOnlyIfItSpeaksForTheAddress) {
    a_.own.vlan = 7;
    Host a{a_.own};
    a.send(b_.address());
    const Frames question = drain(a.neighbours);
    EXPECT_TRUE(b_.hear(question).empty());
    b_.own.vlan = 7;
    EXPECT_EQ(wire::vlan_of(Host{b_.own}.hear(question).at(0)), 7);
    b_.own.answers = false;
    Host quiet{b_.own};
    EXPECT_TRUE(quiet.announcement.empty());
    EXPECT_TRUE(quiet.hear(question).empty());
    EXPECT_TRUE(quiet.send(a.address()));
}

TEST_P(BothFamilies, DefendsItsAddressAgainstAProbe) {
    Frame probe(128);
    probe.resize(wire::write_probe(probe.data(), {a_.address(), mac(9)}));
    EXPECT_EQ(wire::parse_discovery(a_.hear({probe}).at(0)).value().sender, a_.address());
    EXPECT_TRUE(b_.hear({probe}).empty());
}

TEST_P(BothFamilies, FloodsAndDamageAreBounded) {
    a_.send(b_.address());
    const Frame question = drain(a_.neighbours).at(0);
    Random random{1};
    for (int round = 0; round < 20000; ++round) {
        Frame frame(question.begin(), question.end() - (round % 2 == 0 ? 0 : random.below(60)));
        if (!frame.empty())
            frame[random.below(static_cast<std::uint32_t>(frame.size()))] = static_cast<std::byte>(random.next());
        b_.neighbours.receive(frame, {});
    }
    EXPECT_EQ(drain(b_.neighbours).size(), Neighbours::kMostMessages);
}

TEST(Neighbours, ManyPeersDisplaceEachOtherAndAreFoundAgain) {
    Host a{config("10.0.0.1/8", 1)};
    Host b{config("10.0.0.2/8", 2)};
    a.send(b.address());
    a.resolve(b);
    for (std::uint32_t n = 0; n < 40000; ++n) {
        Frame question(64);
        wire::write_question(question.data(), {IpAddress::v4(0x0a01'0000 + n), mac(9)}, a.address());
        a.neighbours.receive(question, Time{1ms * n});
    }
    drain(a.neighbours);
    EXPECT_FALSE(a.send(b.address(), Time{40s}));
    EXPECT_TRUE(goes_to(a.resolve(b, Time{40s}).at(0), mac(2)));
}

// A router's "fragmentation needed", with an MTU of 1000, about a UDP packet from 198.18.0.1 to 198.19.0.1.
Frame too_big(std::uint16_t packet_size, std::uint16_t port) {
    Frame icmp = from_hex("03040000000003e8450000000000400040110000c6120001c6130001c000000000000000");
    store_be(&icmp[10], packet_size);
    store_be(&icmp[30], port);
    store_be(&icmp[2], wire::finish_checksum(wire::sum_words(icmp)));
    Frame frame = from_hex("020000000001020000000002080045000038000000004001ee9dc6120002c6120001");
    frame.insert(frame.end(), icmp.begin(), icmp.end());
    return frame;
}

TEST(Neighbours, ReportsTooBigOnlyOfAPacketThatCouldBeOurs) {
    std::vector<wire::TooBig> reports;
    NeighbourConfig own = config("198.18.0.1/24", 1);
    own.on_too_big = [&](const wire::TooBig& report) { reports.push_back(report); };
    Host{own}.hear({too_big(1400, 53), too_big(900, 4793), too_big(9000, 4793), too_big(1400, 4793)});
    ASSERT_EQ(reports.size(), 1U);
    EXPECT_EQ(reports[0].destination, IpAddress::parse("198.19.0.1"));
    EXPECT_EQ(reports[0].mtu, 1000U);
}

}  // namespace
}  // namespace spindrift::port
