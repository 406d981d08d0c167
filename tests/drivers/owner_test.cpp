// The owner of a shared port and its clients, over a device that the test plays.
#include "drivers/shared/owner.hpp"

#include <gtest/gtest.h>
#include <poll.h>

#include <deque>
#include <thread>

#include "base/error.hpp"
#include "drivers/shared/client.hpp"
#include "port/frames.hpp"
#include "tests/support/process.hpp"
#include "wire/cnp.hpp"

namespace spindrift::shared {
namespace {

using namespace port;
using namespace std::chrono_literals;
using testing::eventually;
using Frame = std::vector<std::byte>;

constexpr IpAddress kOwn = IpAddress::v4(0xc612'0101);
constexpr IpAddress kPeer = IpAddress::v4(0xc612'0102);
constexpr IpAddress kStranger = IpAddress::v4(0xc612'0103);
constexpr MacAddress kMac{std::byte{2}, std::byte{1}};
constexpr MacAddress kPeerMac{std::byte{2}, std::byte{2}};
constexpr std::uint16_t kFirstPort = 4793;

Frame datagram(const IpAddress& from, const IpAddress& to, std::uint16_t port, std::optional<std::uint16_t> vlan = {}) {
    const wire::Framer framer{{kMac, kPeerMac, vlan, from, to}, {.udp_port = port}};
    Frame frame(200);
    frame.resize(framer.finish(frame.data(), framer.body(frame.data()) + 40, {}));
    return frame;
}

Frame cnp_from(const IpAddress& from) {
    Frame frame(200);
    frame.resize(wire::write_cnp(frame.data(), {kPeerMac, kMac, {}, from, kOwn}, {}, {}));
    return frame;
}

// From a router, about a frame that datagram() made.
Frame too_big_about(const Frame& quoted) {
    constexpr std::size_t kIcmpAt = wire::kEthernetSize + wire::kIpv4Size;
    Frame frame = datagram(kStranger, kOwn, 0);
    const MutableBytes ip = std::span{frame}.subspan(wire::kEthernetSize, wire::kIpv4Size);
    const MutableBytes icmp = std::span{frame}.subspan(kIcmpAt);
    ip[9] = std::byte{wire::kProtocolIcmp};
    store_be(&ip[10], std::uint16_t{0});
    store_be(&ip[10], wire::finish_checksum(wire::sum_words(ip)));
    store_be(icmp.data(), std::uint64_t{0x0304'0000'0000'0500});
    std::memcpy(&icmp[8], &quoted[wire::kEthernetSize], icmp.size() - 8);
    store_be(&icmp[2], wire::finish_checksum(wire::sum_words(icmp)));
    return frame;
}

struct Cable {
    std::deque<Frame> arriving;
    std::vector<Frame> sent;
};

class Device final : public Port {
public:
    explicit Device(Cable& cable) : cable_{cable} {}

    std::span<const RxPacket> receive(Time now) override {
        if (cable_.arriving.empty()) return {};
        packet_ = {cable_.arriving.front(), now};
        return {&packet_, 1};
    }
    void release() override { cable_.arriving.pop_front(); }
    std::span<TxSlot> lend() override { return slots_.first(kBurst); }
    void transmit(std::span<const TxRun> runs, Time /*now*/) override {
        for_each_frame(runs, [&](const TxSlot& slot, const Destination& /*to*/) {
            cable_.sent.emplace_back(slot.data, slot.data + slot.length);
        });
    }
    bool drained() const override { return true; }

private:
    Cable& cable_;
    RxPacket packet_{};
    ScratchSlots slots_{1500 + kLinkHeaderBytes};
};

class SharedPort : public ::testing::Test {
protected:
    SharedPort() {
        settings_.address = IpPrefix{kOwn, 24};
        settings_.slots = 3;
        start_owner();
    }

    void start_owner() {
        owner_.emplace(name_, settings_, [this] {
            LinkEnd end{.info = {.mac = kMac, .peer_mac = kPeerMac, .link_gbps = 25, .base_rtt = 7us}};
            end.queues.push_back(std::make_unique<Device>(cable_));
            return end;
        });
    }

    // The owner has a thread only while a client opens. Otherwise the test turns it.
    LinkEnd open(const settings::Settings& settings = {}) {
        const std::jthread serving{[this](const std::stop_token& stop) {
            for (; !stop.stop_requested(); std::this_thread::sleep_for(100us)) owner_->turn(clock_.now());
        }};
        return open_client(settings, name_);
    }

    std::string refusal(const settings::Settings& settings = {}) {
        try {
            open(settings);
        } catch (const InputError& error) {
            return error.what();
        }
        return {};
    }

    void settle() {
        for (int turn = 0; turn < 10'000 && owner_->turn(clock_.now());) ++turn;
    }

    void send(const LinkEnd& client, const Frame& frame) {
        BurstWriter writer;
        ASSERT_TRUE(writer.borrow(*client.queues[0]));
        writer.add({frame});
        writer.transmit(*client.queues[0], clock_.now());
        if (owner_) settle();
    }

    std::vector<Frame> received(const LinkEnd& client) {
        if (owner_) settle();
        std::vector<Frame> frames;
        for (const RxPacket& packet : client.queues[0]->receive(clock_.now()))
            frames.emplace_back(packet.frame.begin(), packet.frame.end());
        return frames;
    }

    bool link_turns(const LinkEnd& client, bool up) {
        return eventually([&] { return received(client).empty() && client.queues[0]->link_up() == up; });
    }

    const std::string name_ = "test-" + std::to_string(getpid());
    const Clock clock_;
    settings::Settings settings_;
    Cable cable_;
    std::optional<Owner> owner_;
};

TEST_F(SharedPort, ClientsLearnTheLinkAndLeaseTheLowestFreeSlot) {
    settings_.engine.vlan = 7;
    start_owner();
    std::optional<LinkEnd> first = open();
    const PortInfo& info = first->info;
    EXPECT_EQ(info.address->to_string(), "198.18.1.1/24");
    EXPECT_EQ(std::tie(info.mtu, info.vlan, info.link_gbps, info.base_rtt), std::tuple(1500U, 7, 25.0, 7us));
    const LinkEnd second = open(), third = open();
    EXPECT_EQ(std::tie(info.slot, second.info.slot, third.info.slot), std::tuple(0, 1, 2));
    EXPECT_NE(refusal().find("larger --processes"), std::string::npos);
    first.reset();
    EXPECT_EQ(open().info.slot, 0);
}

TEST_F(SharedPort, SettingsThatCannotWorkAreNamed) {
    for (const auto& [name, value] : settings::GivenSettings{{"address", "198.18.1.9"},
                                                             {"vlan", "3"},
                                                             {"udp-port", "5000"},
                                                             {"encapsulation", "ip"},
                                                             {"profile", "local"}}) {
        settings::Settings settings;
        settings::find_setting(name)->apply(settings, value);
        EXPECT_TRUE(refusal(settings).starts_with(name + ':')) << name;
    }
    EXPECT_THROW(open_client({}, "a/b"), InputError);
    EXPECT_THROW(Owner(name_, settings_, {}), InputError) << "the name has an owner";
}

TEST_F(SharedPort, AFrameGoesToTheSlotThatItsPortNames) {
    const LinkEnd first = open(), second = open();
    const Frame frame = datagram(kPeer, kOwn, kFirstPort + 1);
    cable_.arriving = {datagram(kPeer, kOwn, kFirstPort + 2), datagram(kPeer, kOwn, kFirstPort - 1),
                       datagram(kPeer, kStranger, kFirstPort), Frame(3), frame};
    EXPECT_EQ(received(second), std::vector<Frame>{frame});
    EXPECT_TRUE(received(first).empty());
    EXPECT_EQ(owner_->counters().drop_no_client, 4U);

    const Frame local = datagram(kOwn, kOwn, kFirstPort);
    send(second, local);
    EXPECT_EQ(received(first), std::vector<Frame>{local});
    EXPECT_TRUE(cable_.sent.empty());
}

TEST_F(SharedPort, OnlyUetFromThePortsAddressLeaves) {
    const LinkEnd client = open();
    for (const Frame& wrong : {datagram(kStranger, kPeer, kFirstPort), datagram(kOwn, kPeer, 53),
                               datagram(kOwn, kPeer, kFirstPort, 9), Frame(5)}) {
        send(client, wrong);
    }
    const Frame right = datagram(kOwn, kPeer, kFirstPort + 100);
    Frame without_macs = right;
    std::fill_n(without_macs.begin(), 2 * sizeof(MacAddress), std::byte{0xff});
    send(client, without_macs);
    EXPECT_EQ(cable_.sent, std::vector<Frame>{right});
    EXPECT_EQ(owner_->counters().drop_refused, 4U);
}

TEST_F(SharedPort, NewsOfAPathGoesToThoseWhoUseIt) {
    const LinkEnd user = open(), other = open();
    const Frame data = datagram(kOwn, kPeer, kFirstPort + 5);
    send(user, data);
    send(other, datagram(kOwn, kStranger, kFirstPort));
    const std::vector news{cnp_from(kPeer), too_big_about(data)};
    cable_.arriving.assign(news.begin(), news.end());
    EXPECT_EQ(received(user), news);
    EXPECT_TRUE(received(other).empty());
}

TEST_F(SharedPort, AClientThatDoesNotReadHoldsUpNoOther) {
    const LinkEnd deaf = open(), other = open();
    for (int round = 0; round < 2; ++round) {
        cable_.arriving.assign(8000, datagram(kPeer, kOwn, kFirstPort));
        settle();
    }
    cable_.arriving = {datagram(kPeer, kOwn, kFirstPort + 1)};
    EXPECT_EQ(received(other).size(), 1U);
    EXPECT_GT(owner_->counters().drop_ring_full, 0U);
}

TEST_F(SharedPort, AFrameWakesASleepingClient) {
    const LinkEnd client = open();
    Port& port = *client.queues[0];
    pollfd readable{port.descriptor(), POLLIN, 0};
    port.prepare_to_sleep();
    received(client);
    EXPECT_EQ(port.prepare_to_sleep(), kNever);
    EXPECT_EQ(poll(&readable, 1, 0), 0);
    cable_.arriving = {datagram(kPeer, kOwn, kFirstPort)};
    settle();
    EXPECT_EQ(poll(&readable, 1, 0), 1);
    EXPECT_EQ(port.prepare_to_sleep(), Time{});
}

TEST_F(SharedPort, AClientKeepsItsSlotAndRejoinsOnlyAnOwnerOfItsAddress) {
    const LinkEnd client = open();
    owner_.reset();
    ASSERT_TRUE(link_turns(client, false));
    send(client, datagram(kOwn, kPeer, kFirstPort));

    settings_.address->address = kStranger;
    start_owner();
    ASSERT_TRUE(eventually([&] { return received(client).empty() && owner_->counters().attachments == 1; }));
    cable_.arriving = {datagram(kPeer, kStranger, kFirstPort)};
    EXPECT_TRUE(received(client).empty());
    EXPECT_FALSE(client.queues[0]->link_up());

    settings_.address->address = kOwn;
    start_owner();
    EXPECT_EQ(open().info.slot, 1);
    ASSERT_TRUE(link_turns(client, true));
    send(client, datagram(kOwn, kPeer, kFirstPort));
    EXPECT_EQ(cable_.sent.size(), 1U);
}

}  // namespace
}  // namespace spindrift::shared
