#include "fabric/switch.hpp"

#include <gtest/gtest.h>

#include <map>

#include "fabric/event_queue.hpp"
#include "wire/framer.hpp"
#include "wire/ufh16.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;
using Frame = std::vector<std::byte>;

TEST(EventQueue, AgreesWithASortedMap) {
    EventQueue<int> queue;
    std::map<int, Picoseconds> due;
    Random random{1};
    for (int event = 0; event < 3000 || !queue.empty(); ++event) {
        for (int copy = 0; copy < 2 && event < 3000; ++copy) {
            const Picoseconds delay{random.below(12) * 100};
            due[2 * event + copy] = queue.now() + delay;
            random.chance(0.1) ? queue.at(queue.now() + delay, 2 * event + copy)
                               : queue.after(delay, [&](auto& made) { made = 2 * event + copy; });
        }
        const Picoseconds before = queue.now();
        const int popped = queue.pop([](int /*upcoming*/) {});
        ASSERT_GE(queue.now(), before);
        ASSERT_EQ(due.extract(popped).mapped(), queue.now());
    }
    EXPECT_TRUE(due.empty());
}

class FakePort final : public port::Port {
public:
    std::vector<Frame> incoming;
    std::vector<Frame> sent;
    bool backed_up = false;

    std::span<const port::RxPacket> receive(Time now) override {
        burst_.clear();
        for (const Frame& frame : incoming) burst_.push_back({frame, now});
        return burst_;
    }
    void release() override { incoming.clear(); }
    std::span<port::TxSlot> lend() override { return {&slot_, backed_up ? 0U : 1U}; }
    void transmit(std::span<const port::TxRun> runs, Time /*now*/) override {
        port::for_each_frame(runs, [&](const port::TxSlot& slot, const port::Destination& /*to*/) {
            sent.emplace_back(slot.data, slot.data + slot.length);
        });
    }
    bool drained() const override { return true; }

private:
    std::vector<port::RxPacket> burst_;
    Frame buffer_ = Frame(2000);
    port::TxSlot slot_{buffer_.data(), 0};
};

class SwitchTest : public testing::Test {
protected:
    static constexpr std::size_t kFrameBytes = 1250;  // 10 us at 1 Gb/s

    void build(EgressRules rules, const SwitchFeatures& features = {}) {
        const std::array<Switch::Attachment, 3> attachments{
            {{&ports[0], 1500}, {&ports[1], 1500}, {&ports[2], 1500, true}}};
        for (FakePort& port : ports) port.sent.clear();
        device.emplace(attachments, 1, rules, hosts, 1, features);
    }

    Frame frame(std::uint8_t from, std::uint8_t to, std::size_t traffic_class = 0,
                std::size_t size = kFrameBytes) const {
        const auto mac = [](std::uint8_t host) { return MacAddress{std::byte{2}, std::byte{host}}; };
        const wire::Framer framer{{.source_mac = mac(from),
                                   .destination_mac = mac(to),
                                   .source = IpAddress::v4(from),
                                   .destination = IpAddress::v4(to)},
                                  hosts.format};
        Frame bytes(size);
        framer.finish(bytes.data(), &bytes[size - wire::kCrcSize],
                      {.dscp = hosts.classes[traffic_class].dscp, .ecn = wire::Ecn::capable});
        return bytes;
    }

    void run(Duration duration) {
        for (const Time stop = now + duration; now <= stop; now += 1us) device->turn(now);
    }

    std::vector<wire::Envelope> sent_by(std::size_t port) const {
        std::vector<wire::Envelope> envelopes;
        for (const Frame& bytes : ports[port].sent) {
            EXPECT_EQ(wire::parse_envelope(bytes, hosts.format, envelopes.emplace_back()), wire::Reject::none);
            EXPECT_EQ(wire::verify(envelopes.back(), hosts.format), wire::Reject::none);
        }
        return envelopes;
    }

    engine::Config hosts;
    std::array<FakePort, 3> ports;
    std::optional<Switch> device;
    Time now = time_at(1000);
    const EgressRules ten_frames = EgressRules::for_pipe(10, kFrameBytes, true);
};

TEST_F(SwitchTest, FloodsUntilItHasLearntAnAddress) {
    build(ten_frames);
    ports[0].incoming = {frame(0, 1), Frame(5)};
    run(20us);
    ports[1].incoming = {frame(1, 0), frame(1, 0, 0, 1600)};
    run(40us);
    EXPECT_EQ(ports[0].sent, std::vector<Frame>{frame(1, 0)});
    EXPECT_EQ(ports[1].sent, std::vector<Frame>{frame(0, 1)});
    EXPECT_EQ(ports[2].sent, std::vector<Frame>{frame(0, 1)});
    EXPECT_EQ(device->counters(0).drops, 1U) << "the frame that is too large for the port";
}

TEST_F(SwitchTest, PlacesBroadcastFramesByTheirIpAddress) {
    build(ten_frames);
    for (std::uint8_t host = 0; host < 2; ++host) {
        ports[host].incoming = {frame(host, host == 0 ? 1 : 0)};
        std::fill_n(ports[host].incoming[0].begin(), sizeof(MacAddress), std::byte{0xff});
        run(20us);
    }
    EXPECT_EQ(ports[0].sent.size(), 1U);
    EXPECT_EQ(ports[2].sent.size(), 1U) << "only the first is flooded";
}

TEST_F(SwitchTest, KeepsItsRateAndWaitsForAPortThatIsBackedUp) {
    build(ten_frames);
    ports[0].incoming.assign(10, frame(0, 1));
    ports[2].backed_up = true;
    run(55us);
    EXPECT_EQ(ports[1].sent.size(), 5U);
    EXPECT_TRUE(ports[2].sent.empty());
    ports[2].backed_up = false;
    run(50us);
    EXPECT_EQ(ports[2].sent.size(), 10U);
}

TEST_F(SwitchTest, MarksByTheQueueLeftBehindAndSendsTrimmedHeadersFirst) {
    build(ten_frames);
    ports[0].incoming.assign(14, frame(0, 1));
    run(200us);
    const auto sent = sent_by(1);
    ASSERT_EQ(sent.size(), 14U);
    for (std::size_t index = 0; index < sent.size(); ++index) EXPECT_EQ(sent[index].trimmed(), index < 4) << index;
    EXPECT_TRUE(sent[4].marked()) << "nine frames behind it";
    EXPECT_FALSE(sent[11].marked() || sent[12].marked() || sent[13].marked()) << "two or fewer";
    EXPECT_EQ(device->counters(1).trims, 4U);
    EXPECT_EQ(device->counters(1).peak_queue_bytes, 10 * kFrameBytes);
}

TEST_F(SwitchTest, DropsWithoutTrimmingAndSparesAHigherClass) {
    EgressRules rules = ten_frames;
    rules.trimming = false;
    build(rules);
    ports[0].incoming.assign(14, frame(0, 1));
    ports[0].incoming.push_back(frame(0, 1, 2));
    run(200us);
    const auto sent = sent_by(1);
    ASSERT_EQ(sent.size(), 11U);
    EXPECT_EQ(sent[0].dscp(), hosts.classes[2].dscp);
    EXPECT_EQ(device->counters(1).drops, 4U);
}

TEST_F(SwitchTest, ForwardsOnUfh32AndCountsItsHops) {
    hosts.format.form = wire::Form::ufh32;
    build(ten_frames, {.ufh = true});
    ports[1].incoming = {frame(1, 0)};
    run(20us);
    Frame last_hop = frame(0, 1);
    last_hop[6] = std::byte{0x12};
    ports[0].incoming.assign(14, frame(0, 1));
    ports[0].incoming.push_back(last_hop);
    run(200us);
    EXPECT_EQ(ports[2].sent.size(), 1U) << "only the first frame is flooded";
    const std::vector<wire::Envelope> sent = sent_by(1);
    EXPECT_EQ(sent.size(), 14U);
    EXPECT_EQ(std::ranges::count_if(sent, &wire::Envelope::trimmed), 4);
    EXPECT_GT(std::ranges::count_if(sent, &wire::Envelope::marked), 0);
    for (const Frame& bytes : ports[1].sent) EXPECT_EQ(bytes[6], std::byte{0xe2});
    EXPECT_EQ(device->counters(1).drops, 1U);
}

TEST_F(SwitchTest, ForwardsOnUfh16WhateverItsOpaqueBitsAndNeverTrimsIt) {
    const auto request = [](std::uint16_t from, std::uint16_t to, std::uint16_t id) {
        Frame bytes(kFrameBytes);
        write(bytes.data(), {to, from, wire::traffic_class_of(10, wire::Ecn::capable)},
              wire::RodlRequest{.spdcid = id, .dpdcid = id});
        finish_ufh16(bytes.data(), &bytes[kFrameBytes - wire::kCrcSize], wire::Psn{5});
        return bytes;
    };
    for (const bool enabled : {true, false}) {
        build(ten_frames, {.ufh = enabled});
        ports[1].incoming = {request(7, 9, 100)};
        run(20us);
        for (std::uint16_t id = 1; id <= 12; ++id) ports[0].incoming.push_back(request(9, 7, id));
        run(200us);
        EXPECT_EQ(ports[2].sent.size(), enabled ? 1U : 13U);
        EXPECT_EQ(device->counters(1).drops, enabled ? 2U : 0U);
        EXPECT_EQ(device->counters(1).marks > 0, enabled);
        EXPECT_EQ(device->counters(1).trims, 0U);
        for (const Frame& bytes : ports[1].sent) {
            wire::Ufh16View view{};
            ASSERT_EQ(parse_ufh16(bytes, wire::kEthernetSize, view), wire::Reject::none);
            EXPECT_EQ(view.hidden_psn({0}), wire::Psn{5});
        }
    }
}

TEST_F(SwitchTest, WritesEachSignalIntoTagsOrStripsThem) {
    using enum wire::CsigSignal;
    // The 15th frame of 20 waits for 14, leaves 5 behind, and comes after an interval that the port was busy for.
    const std::pair<wire::CsigSignal, double> cases[] = {
        {delay, 140'000}, {queue, 50'000}, {bandwidth_share, 2}, {bandwidth, 2 << 20}};
    for (const auto& [signal, value] : cases) {
        hosts.format = {.csig = wire::CsigForm::wide, .csig_signal = signal};
        build(EgressRules::for_pipe(100, kFrameBytes, true), {.number = 42});
        ports[0].incoming.assign(20, frame(0, 1));
        run(300us);
        const wire::CsigTag tag = wire::read_csig(wire::csig_tag_at(sent_by(1).at(14)));
        EXPECT_EQ(tag.locator, 42);
        EXPECT_EQ(static_cast<double>(wire::CsigScale(1, hosts.base_rtt, true).lower_edge(tag)), value);
        EXPECT_EQ(sent_by(2).at(14).csig_size, 0);
    }
    build(ten_frames, {.csig = false});
    ports[0].incoming = {frame(0, 1)};
    run(20us);
    EXPECT_EQ(ports[1].sent, std::vector<Frame>{frame(0, 1)});
}

}  // namespace
}  // namespace spindrift::fabric
