#include <gtest/gtest.h>

#include "tests/libfabric/server.hpp"

namespace spindrift::testing {
namespace {

Info datagram_hints(std::uint64_t caps = FI_MSG | FI_SOURCE) {
    Info hints = hints_for(caps);
    hints->ep_attr->type = FI_EP_DGRAM;
    return hints;
}

struct Datagrams : ::testing::Test {
    Rank alice{ask(datagram_hints())};
    Rank bob{ask(datagram_hints())};
    fi_addr_t to_bob = alice.add(bob);
};

TEST(DatagramInfo, FollowsTheReliableOfferAndPromisesNothingMore) {
    const Info both = ask(hints_for(FI_MSG));
    ASSERT_NE(both->next, nullptr);
    const fi_info& second = *both->next;
    EXPECT_EQ(std::tie(both->ep_attr->type, second.ep_attr->type), std::tuple(FI_EP_RDM, FI_EP_DGRAM));
    EXPECT_EQ(std::tie(second.tx_attr->msg_order, second.ep_attr->max_msg_size, second.next),
              std::tuple(0U, 1024U, nullptr));

    for (const std::uint64_t caps : {FI_TAGGED, FI_RMA, FI_ATOMIC, FI_COLLECTIVE, FI_DIRECTED_RECV})
        EXPECT_FALSE(ask(datagram_hints(FI_MSG | caps))) << caps;
    const Info ordered = datagram_hints();
    ordered->tx_attr->msg_order = FI_ORDER_SAS;
    EXPECT_FALSE(ask(ordered));
    const Info delivered = datagram_hints();
    delivered->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    EXPECT_FALSE(ask(delivered));
}

TEST(DatagramInfo, NoUtilityProviderBuildsOnThem) {
    const Info hints = hints_for(FI_MSG);
    hints->ep_attr->type = FI_EP_RDM;
    const Info info = ask(hints);
    EXPECT_STREQ(info->fabric_attr->prov_name, "spindrift");
    EXPECT_EQ(info->next, nullptr);
}

TEST_F(Datagrams, ArriveWithTheirDataAndSource) {
    bob.add(bob);
    const fi_addr_t from_alice = bob.add(alice);
    for (const std::size_t size : {0UL, 1UL, 1024UL}) {
        const std::string sent = pattern(size);
        std::string received(size, 0);
        ASSERT_EQ(fi_recv(bob.endpoint.get(), received.data(), size, nullptr, FI_ADDR_UNSPEC, &bob), 0);
        ASSERT_EQ(fi_senddata(alice.endpoint.get(), sent.data(), size, nullptr, 42, to_bob, &alice), 0);
        fi_addr_t source = 0;
        const fi_cq_err_entry entry = bob.next(&source);
        EXPECT_EQ(std::tie(entry.err, entry.flags, entry.len, entry.data, source),
                  std::tuple(0, FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA, size, 42U, from_alice));
        EXPECT_TRUE(received == sent) << size;
        EXPECT_EQ(alice.next().op_context, &alice);
    }
}

TEST_F(Datagrams, OneThatFindsNoReceiveIsDroppedAndItsSenderSucceeds) {
    ASSERT_EQ(fi_send(alice.endpoint.get(), "early", 5, nullptr, to_bob, nullptr), 0);
    EXPECT_EQ(alice.next().err, 0);
    // The port keeps its order, so the first has come and gone once a third endpoint has the next.
    const Rank carol{ask(datagram_hints())};
    ASSERT_EQ(fi_recv(carol.endpoint.get(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr), 0);
    ASSERT_EQ(fi_inject(alice.endpoint.get(), nullptr, 0, alice.add(carol)), 0);
    EXPECT_EQ(carol.next().err, 0);

    std::string received(3, 0);
    ASSERT_EQ(fi_recv(bob.endpoint.get(), received.data(), 3, nullptr, FI_ADDR_UNSPEC, nullptr), 0);
    ASSERT_EQ(fi_inject(alice.endpoint.get(), "late", 4, to_bob), 0);
    const fi_cq_err_entry entry = bob.next();
    EXPECT_EQ(std::tie(entry.err, entry.olen, received), std::tuple(FI_ETRUNC, 1U, "lat"));
    EXPECT_TRUE(alice.is_quiet());
}

TEST_F(Datagrams, RefuseWhatOnlyAReliableEndpointDoes) {
    const std::string large(1025, 0);
    EXPECT_EQ(fi_send(alice.endpoint.get(), large.data(), large.size(), nullptr, to_bob, nullptr), -FI_EMSGSIZE);
    EXPECT_EQ(fi_tsend(alice.endpoint.get(), "x", 1, nullptr, to_bob, 0, nullptr), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_write(alice.endpoint.get(), "x", 1, nullptr, to_bob, 0, 0, nullptr), -FI_EOPNOTSUPP);
    const fi_msg empty{.addr = to_bob};
    for (const std::uint64_t flag : {FI_DELIVERY_COMPLETE, FI_FENCE})
        EXPECT_EQ(fi_sendmsg(alice.endpoint.get(), &empty, flag), -FI_EBADFLAGS);
}

TEST(DatagramsToAnEndedProcess, CompleteWithoutWaitingForIt) {
    const Rank self{ask(datagram_hints())};
    const fi_addr_t gone = self.add(Server{}.name());
    ASSERT_EQ(fi_send(self.endpoint.get(), "x", 1, nullptr, gone, nullptr), 0);
    EXPECT_EQ(self.next().err, 0);
}

}  // namespace
}  // namespace spindrift::testing
