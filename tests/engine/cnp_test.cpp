#include <gtest/gtest.h>

#include "tests/engine/network.hpp"
#include "wire/cnp.hpp"

namespace spindrift::test {
namespace {

struct Cnps : testing::Test {
    static engine::Config config_for(const char* controller) {
        engine::Config config = Network::small_config();
        config.controller = cc::controller(controller);
        return config;
    }

    Buffer source = pattern(1 << 20);
    Buffer region = Buffer(source.size());
};

TEST_F(Cnps, AreSentOnlyIfTheControllerAsksAndAtMostOncePerInterval) {
    for (const char* controller : {"nscc", "dcqcn"}) {
        Network net{config_for(controller)};
        net.faults.mark = 1;
        std::vector<Time> times;
        net.filter = [&](const Frame& frame) {
            if (frame.envelope().is_cnp()) times.push_back(net.now());
            return true;
        };
        net.post(transfer(SPINDRIFT_WRITE, source, net.expose(region)));
        net.run_for(400us);
        EXPECT_EQ(times.size() > 2, net[0].engine.config().controller->wants_cnps);
        for (std::size_t index = 1; index < times.size(); ++index) EXPECT_GE(times[index] - times[index - 1], 50us);
        EXPECT_EQ(net[0].counters().drop_cnp_interval + net[0].counters().drop_cnp_psn, 0U);
    }
}

TEST_F(Cnps, GoToUetsOwnPortBetweenSocketsOfTheKernel) {
    for (const bool kernel_frames : {false, true}) {
        engine::Config config = config_for("dcqcn");
        config.kernel_frames = kernel_frames;
        Network net{config};
        net.faults.mark = 1;
        net.filter = [&](const Frame& frame) {
            const bool to_roce_port = !kernel_frames && frame.envelope().is_cnp();
            EXPECT_EQ(wire::ip_field::kDestinationPort.read(frame.envelope().payload),
                      to_roce_port ? wire::kRocePort : config.format.udp_port);
            return true;
        };
        net.post(transfer(SPINDRIFT_WRITE, source, net.expose(region)));
        net.run_for(400us);
        EXPECT_GT(net[0].counters().cnps_received, 2U);
    }
}

TEST_F(Cnps, EachRefusalHasItsCounter) {
    Network net{config_for("dcqcn")};
    Frame last;
    net.filter = [&](const Frame& frame) {
        if (frame.is_request()) last = frame;
        return true;
    };
    net.perform(transfer(SPINDRIFT_WRITE, source, net.expose(region)));
    const wire::Psn newest = last.packet().request().psn();
    const std::uint32_t id = last.packet().request().spdcid();
    const auto send = [&](std::size_t from, std::uint32_t connection, wire::Psn psn) {
        Frame frame{Buffer(128)};
        const wire::Route route{.source = Network::address_of(from), .destination = Network::address_of(0)};
        frame.bytes.resize(wire::write_cnp(frame.bytes.data(), route, {connection, psn}, {}));
        net.inject(frame);
        net.run_for(1us);
    };
    const Counters& counters = net[0].counters();

    send(2, id, newest);
    send(1, id ^ 1, newest);
    EXPECT_EQ(counters.drop_cnp_no_connection, 2U);
    send(1, id, newest + 1);
    send(1, id, newest - 256);
    EXPECT_EQ(counters.drop_cnp_psn, 2U);
    EXPECT_EQ(net[0].engine.flows().at(0).rate, 0U);

    send(1, id, newest - 5);
    EXPECT_GT(net[0].engine.flows().at(0).rate, 0U);
    send(1, id, newest - 4);
    EXPECT_EQ(counters.drop_cnp_interval, 1U);
    net.run_for(50us);
    send(1, id, newest - 5);
    EXPECT_EQ(counters.drop_cnp_psn, 3U);
    send(1, id, newest);
    EXPECT_EQ(counters.cnps_received, 2U);
}

}  // namespace
}  // namespace spindrift::test
