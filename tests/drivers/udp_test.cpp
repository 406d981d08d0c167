#include <gtest/gtest.h>

#include <thread>

#include "base/error.hpp"
#include "drivers/udp/port.hpp"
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

    std::vector<Frame> send(const IpAddress& from, const IpAddress& to, std::size_t count) const {
        const wire::Framer framer{{.source = from, .destination = to}, {}};
        std::vector<Frame> sent;
        const std::span<TxSlot> slots = port().lend().first(count);
        for (TxSlot& slot : slots) {
            const Frame payload(sent.size() * 250, static_cast<std::byte>(sent.size()));
            slot.length = framer.finish(slot.data, framer.body(slot.data), payload, {});
            sent.emplace_back(slot.data, slot.data + slot.length);
        }
        port().transmit_run({{to}, slots}, {});
        return sent;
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
};

TEST(Udp, EndsWithoutAnAddressEachTakeOneOnLoopback) {
    const End a;
    const End b;
    EXPECT_NE(a.address(), b.address());
    EXPECT_TRUE(IpPrefix::parse("127.0.0.0/8")->contains(a.address()));
}

TEST(Udp, CarriesABurstOfFramesBetweenAddressesThatTheHostDoesNotHave) {
    for (const std::string prefix : {"::ffff:", "fd00::"}) {
        const End a{{{"address", prefix + address_for(1)}}};
        const End b{{{"address", prefix + address_for(2)}}};
        const std::vector<Frame> sent = a.send(a.address(), b.address(), kBurst);
        EXPECT_EQ(b.receive(kBurst), sent) << prefix;
        EXPECT_TRUE(a.port().drained());
    }
}

TEST(Udp, AFrameGoesWhereItsRunSaysWhateverItHoldsAndAnEmptySlotNowhere) {
    const End a{{{"address", address_for(1)}}};
    const End b{{{"address", address_for(2)}}};
    const std::span<TxSlot> slots = a.port().lend().first(2);
    const wire::Framer framer{{.source = a.address(), .destination = a.address()}, {}};
    slots[0].length = 0;
    slots[1].length = framer.finish(slots[1].data, framer.body(slots[1].data), Bytes{}, {});
    const Frame sent(slots[1].data, slots[1].data + slots[1].length);
    a.port().transmit_run({{b.address()}, slots}, {});
    EXPECT_EQ(b.receive(1), std::vector<Frame>{sent});
}

TEST(Udp, DropsAFrameThatNamesAnotherSender) {
    const End a{{{"address", address_for(1)}}};
    const End b{{{"address", address_for(2)}}};
    a.send(b.address(), b.address(), 1);
    const std::vector<Frame> honest = a.send(a.address(), b.address(), 1);
    EXPECT_EQ(b.receive(1), honest);
    PortCounters counters;
    b.port().add_counters(counters);
    EXPECT_EQ(counters.drop_port, 1U);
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
