#include <gtest/gtest.h>
#include <poll.h>

#include <thread>

#include "base/error.hpp"
#include "base/random.hpp"
#include "drivers/udp/port.hpp"
#include "drivers/udp/sockets.hpp"
#include "tests/wire/vectors.hpp"
#include "wire/framer.hpp"

namespace spindrift::udp {
namespace {

using namespace port;
using namespace settings;
using spindrift::testing::Frame;

// An address on loopback that no other run of this test has.
std::string address_for(unsigned end) {
    const auto id = static_cast<std::uint32_t>(getpid()) % 0x3f'0000;
    return IpAddress::v4(0x7f01'0000 + 4 * id + end).to_string();
}

struct End {
    explicit End(const GivenSettings& given = {}) : link{open_udp(load_settings(given), {})} {}
    Port& port() const { return *link.queues.at(0); }
    IpAddress address() const { return link.info.address->address; }

    // The frame that this end would send to another, which is also the frame that the other must receive.
    Frame frame_to(const End& to, std::size_t size, std::uint8_t traffic_class = 0) const {
        const wire::Framer framer{{link.info.mac, link.info.mac, {}, address(), to.address()}, {}};
        Frame frame(size + wire::Framer::kMaxOverhead);
        const Frame payload(size, static_cast<std::byte>(size + ++made_));
        const wire::Stamp stamp = wire::stamp_of(link.info.source_ports.first, traffic_class);
        frame.resize(framer.finish(frame.data(), framer.body(frame.data()), payload, stamp));
        return frame;
    }

    void send(const IpAddress& to, const std::vector<Frame>& frames) const {
        const std::span<TxSlot> slots = port().lend().first(frames.size());
        for (std::size_t i = 0; i < frames.size(); ++i) {
            std::ranges::copy(frames[i], slots[i].data);
            slots[i].length = static_cast<std::uint32_t>(frames[i].size());
        }
        port().transmit_run({{to}, slots}, {});
    }

    std::vector<Frame> receive(std::size_t count) const {
        std::vector<Frame> frames;
        for (int tries = 0; frames.size() < count && tries < 5000; ++tries) {
            for (const RxPacket& packet : port().receive({}))
                frames.emplace_back(packet.frame.begin(), packet.frame.end());
            std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
        return frames;
    }

    LinkEnd link;

private:
    mutable std::size_t made_ = 0;
};

TEST(Udp, EndsWithoutAnAddressEachTakeOneOnLoopback) {
    const End a;
    const End b;
    EXPECT_NE(a.address(), b.address());
    EXPECT_TRUE(IpPrefix::parse("127.0.0.0/8")->contains(a.address()));
}

// Like frames travel as one datagram, which must end wherever the size or the traffic class changes.
TEST(Udp, AnyBurstArrivesAsItWasSentWithItsDscpsAndMarks) {
    for (const std::string prefix : {"::ffff:", "fd00::"}) {
        const End a{{{"address", prefix + address_for(1)}}};
        const End b{{{"address", prefix + address_for(2)}}};
        Random random{1};
        constexpr std::array<std::size_t, 6> kSizes{1, 9, 60, 300, 1400, 8000};
        std::size_t size = kSizes[0];
        std::uint8_t traffic_class = 0;
        for (int burst = 0; burst < 100; ++burst) {
            std::vector<Frame> frames(1 + random.below(static_cast<std::uint32_t>(a.port().lend().size())));
            for (Frame& frame : frames) {
                if (random.chance(0.15)) size = kSizes.at(random.below(kSizes.size()));
                if (random.chance(0.05)) traffic_class = static_cast<std::uint8_t>(random.next());
                frame = a.frame_to(b, size, traffic_class);
            }
            // Without privilege, the socket's buffer may be small.
            frames.resize(size < 1400 ? frames.size() : std::min<std::size_t>(frames.size(), 12));
            a.send(b.address(), frames);
            ASSERT_EQ(b.receive(frames.size()), frames) << prefix << " burst " << burst;
        }
    }
}

// What any other program could open.
class PlainSocket {
public:
    explicit PlainSocket(const IpAddress& address, std::uint16_t port) : socket_{try_listening(address, port)} {}

    Frame receive() const {
        pollfd readable{socket_.get(), POLLIN, 0};
        poll(&readable, 1, 5000);
        Frame datagram(0x1'0000);
        datagram.resize(std::max<ssize_t>(recv(socket_.get(), datagram.data(), datagram.size(), 0), 0));
        return datagram;
    }

    void send(const IpAddress& to, Bytes datagram) const {
        const drivers::SocketAddress name{to, wire::Format{}.udp_port};
        ASSERT_EQ(sendto(socket_.get(), datagram.data(), datagram.size(), 0, name.get(), sizeof name),
                  std::ssize(datagram));
    }

private:
    Socket socket_;
};

TEST(Udp, LikeFramesLeaveAsOneDatagramThatHoldsOnlyWhatFollowsTheUdpHeader) {
    const End a{{{"address", address_for(1)}}};
    std::optional<End> b{std::in_place, GivenSettings{{"address", address_for(2)}}};
    const IpAddress to = b->address();
    const std::vector<Frame> frames{a.frame_to(*b, 100), a.frame_to(*b, 100), a.frame_to(*b, 30)};
    b.reset();
    const PlainSocket listener{to, wire::Format{}.udp_port};
    a.send(to, frames);
    Frame expected;
    for (const Frame& frame : frames)
        expected.insert(expected.end(), frame.begin() + wire::kEthernetSize + wire::kIpv4Size + wire::kUdpSize,
                        frame.end());
    EXPECT_EQ(listener.receive(), expected);
}

TEST(Udp, AFrameGoesWhereItsRunSaysAndAnEmptySlotNowhere) {
    const End a{{{"address", address_for(1)}}};
    const End b{{{"address", address_for(2)}}};
    const Frame to_itself = a.frame_to(a, 40);
    a.send(b.address(), {{}, to_itself});
    const std::vector<Frame> received = b.receive(1);
    ASSERT_EQ(received.size(), 1U);
    EXPECT_TRUE(std::ranges::equal(Bytes{received[0]}.last(44), Bytes{to_itself}.last(44)));
}

TEST(Udp, DropsADatagramThatNamesAnotherSender) {
    const End a{{{"address", address_for(1)}}};
    const End b{{{"address", address_for(2)}}};
    std::array<IpAddress, 2> claim{a.address()};
    PlainSocket{*IpAddress::parse(address_for(3)), kAliasSourcePort}.send(b.address(), std::as_bytes(std::span{claim}));
    const std::vector<Frame> honest{a.frame_to(b, 40)};
    a.send(b.address(), honest);
    EXPECT_EQ(b.receive(1), honest);
    PortCounters counters;
    b.port().add_counters(counters);
    EXPECT_EQ(counters.drop_port, 1U);
}

TEST(Udp, RefusesToBeARailAndToHaveTwoPorts) {
    EXPECT_THROW(open_udp(load_settings({{"port", "udp,udp:4800"}}), {}), InputError);
    EXPECT_THROW(open_udp(load_settings({{"udp-port", "4801"}}), "4802"), InputError);
}

TEST(Udp, TakesTheNextSlotOfAnAddressInUseAndRefusesABadPort) {
    const Settings settings = load_settings({{"address", address_for(1)}});
    const LinkEnd first = open_udp(settings, {});
    EXPECT_EQ(open_udp(settings, {}).info.slot, first.info.slot + 1);
    EXPECT_NO_THROW(open_udp(settings, "14794"));
    EXPECT_THROW(open_udp(settings, "eth0"), InputError);
}

}  // namespace
}  // namespace spindrift::udp
