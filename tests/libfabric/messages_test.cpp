#include <gtest/gtest.h>

#include "tests/libfabric/rank.hpp"

namespace spindrift::testing {
namespace {

constexpr std::uint64_t kCaps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE;
constexpr std::size_t kLarge = 100'000;  // goes by rendezvous

struct Messages : ::testing::Test {
    void send(const std::string& message, std::uint64_t tag) {
        must(fi_tsenddata(alice.endpoint.get(), message.data(), message.size(), nullptr, tag + 100, to_bob, tag,
                          &alice));
    }

    fi_cq_err_entry receive(std::string& into, std::uint64_t tag, std::uint64_t flags = 0) {
        const iovec memory{into.data(), into.size()};
        const fi_msg_tagged message{&memory, nullptr, 1, FI_ADDR_UNSPEC, tag, 0, &bob};
        must(fi_trecvmsg(bob.endpoint.get(), &message, flags));
        return bob.next();
    }

    fi_cq_err_entry peek(std::uint64_t tag, std::uint64_t flags = 0) {
        std::string none;
        return receive(none, tag, FI_PEEK | flags);
    }

    void await_arrival(std::uint64_t tag) {
        must(retry([&] { return peek(tag).err == FI_ENOMSG ? -FI_EAGAIN : 0; }));
    }

    Rank alice{kCaps};
    Rank bob{kCaps};
    fi_addr_t to_bob = alice.add(bob);
};

TEST_F(Messages, ArriveWithTheirTagDataAndSource) {
    bob.add(bob);
    const fi_addr_t from_alice = bob.add(alice);
    for (const std::size_t size : {0UL, 1UL, 5000UL, kLarge}) {
        const std::string sent = pattern(size);
        std::string received(size, 0);
        ASSERT_EQ(fi_trecv(bob.endpoint.get(), received.data(), size, nullptr, from_alice, 0xab00, 0xff, &bob), 0);
        send(sent, 0xabcd);
        fi_addr_t source = 0;
        const fi_cq_err_entry entry = bob.next(&source);
        EXPECT_EQ(std::tie(entry.op_context, entry.err, entry.len, entry.tag, entry.data, source),
                  std::tuple(&bob, 0, size, 0xabcdU, 0xabcdU + 100, from_alice));
        EXPECT_EQ(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
        EXPECT_TRUE(received == sent) << size;
        EXPECT_EQ(alice.next().flags, FI_TAGGED | FI_SEND);
    }
}

TEST_F(Messages, ADirectedReceiveWaitsForItsSender) {
    char byte = 0;
    ASSERT_EQ(fi_recv(bob.endpoint.get(), &byte, 1, nullptr, bob.add(bob), nullptr), 0);
    ASSERT_EQ(fi_inject(alice.endpoint.get(), "a", 1, to_bob), 0);
    EXPECT_TRUE(bob.is_quiet());
    ASSERT_EQ(fi_inject(bob.endpoint.get(), "b", 1, bob.add(bob)), 0);
    EXPECT_EQ(bob.next().flags, FI_MSG | FI_RECV);
    EXPECT_EQ(byte, 'b');
    EXPECT_TRUE(alice.is_quiet());
    EXPECT_EQ(fi_inject(alice.endpoint.get(), pattern(257).data(), 257, to_bob), -FI_EMSGSIZE);
}

TEST_F(Messages, AShortReceiveIsFilledAndTruncated) {
    for (const std::size_t size : {100UL, kLarge}) {
        const std::string sent = pattern(size);
        std::string received(size - 30, 0);
        send(sent, 1);
        const fi_cq_err_entry entry = receive(received, 1);
        EXPECT_EQ(std::tie(entry.err, entry.len, entry.olen, entry.tag), std::tuple(FI_ETRUNC, size - 30, 30U, 1U));
        EXPECT_TRUE(sent.starts_with(received));
        EXPECT_NE(std::string{fi_cq_strerror(bob.queue.get(), entry.prov_errno, nullptr, nullptr, 0)}.find("longer"),
                  std::string::npos);
        EXPECT_EQ(alice.next().err, 0);
    }
}

TEST_F(Messages, ArePeekedClaimedAndDiscarded) {
    for (const std::size_t size : {100UL, kLarge}) {
        EXPECT_EQ(peek(1, FI_CLAIM).err, FI_ENOMSG);
        const std::string sent = pattern(size);
        for (const std::uint64_t tag : {1, 2, 3}) send(sent, tag);
        await_arrival(3);

        const fi_cq_err_entry found = peek(1, FI_CLAIM);
        EXPECT_EQ(std::tie(found.err, found.len, found.tag, found.data), std::tuple(0, size, 1U, 101U));
        EXPECT_EQ(peek(1).err, FI_ENOMSG);
        std::string received(size, 0);
        EXPECT_EQ(receive(received, 1, FI_CLAIM).len, size);
        EXPECT_TRUE(received == sent);

        EXPECT_EQ(peek(2, FI_DISCARD).err, 0);
        EXPECT_EQ(peek(2).err, FI_ENOMSG);
        EXPECT_EQ(peek(3, FI_CLAIM).err, 0);
        EXPECT_EQ(receive(received, 3, FI_CLAIM | FI_DISCARD).err, 0);
        for (int i = 0; i < 3; ++i) EXPECT_EQ(alice.next().err, 0);
    }
}

TEST_F(Messages, ACancelledReceiveLosesNoMessage) {
    std::string received(4, 0);
    ASSERT_EQ(fi_trecv(bob.endpoint.get(), received.data(), 4, nullptr, FI_ADDR_UNSPEC, 1, 0, &received), 0);
    EXPECT_EQ(fi_cancel(&bob.endpoint->fid, &received), 0);
    const fi_cq_err_entry entry = bob.next();
    EXPECT_EQ(std::tie(entry.op_context, entry.err, entry.flags),
              std::tuple(&received, FI_ECANCELED, FI_TAGGED | FI_RECV));
    ASSERT_EQ(fi_tinject(alice.endpoint.get(), "kept", 4, to_bob, 1), 0);
    EXPECT_EQ(receive(received, 1).err, 0);
    EXPECT_EQ(received, "kept");
}

TEST_F(Messages, EachOfManyReceivesIsCancelledByItsContext) {
    std::string contexts(3000, 0);
    const auto post = [&](char& context) {
        must(fi_trecv(bob.endpoint.get(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, &context));
    };
    for (char& context : contexts) post(context);
    post(contexts[0]);
    for (auto context = contexts.rbegin(); context != contexts.rend(); ++context) {
        ASSERT_EQ(fi_cancel(&bob.endpoint->fid, &*context), 0);
        ASSERT_EQ(bob.next().op_context, &*context);
    }
    EXPECT_TRUE(bob.is_quiet());
    post(contexts[1]);
    for (char* const context : {&contexts[2], &contexts[1], &contexts[0]})
        ASSERT_EQ(fi_cancel(&bob.endpoint->fid, context), 0);
    for (char* const context : {&contexts[1], &contexts[0]}) EXPECT_EQ(bob.next().op_context, context);
    EXPECT_TRUE(bob.is_quiet());
}

TEST_F(Messages, AMultiReceiveIsFilledAndThenReleased) {
    const std::size_t least = 3;
    ASSERT_EQ(fi_setopt(&bob.endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least), 0);
    std::string buffer(10, '.');
    const iovec memory{buffer.data(), buffer.size()};
    const fi_msg message{&memory, nullptr, 1, FI_ADDR_UNSPEC};
    ASSERT_EQ(fi_recvmsg(bob.endpoint.get(), &message, FI_MULTI_RECV), 0);
    for (const char* text : {"abcd", "efgh"}) ASSERT_EQ(fi_inject(alice.endpoint.get(), text, 4, to_bob), 0);
    const fi_cq_err_entry first = bob.next();
    const fi_cq_err_entry last = bob.next();
    EXPECT_EQ(std::tie(first.flags, first.buf), std::tuple(FI_MSG | FI_RECV, buffer.data()));
    EXPECT_EQ(std::tie(last.flags, last.buf), std::tuple(FI_MSG | FI_RECV | FI_MULTI_RECV, &buffer[4]));
    EXPECT_EQ(buffer, "abcdefgh..");
}

TEST_F(Messages, AMatchCompleteSendWaitsForItsReceive) {
    const fi_msg_tagged message{.addr = to_bob, .tag = 1};
    ASSERT_EQ(fi_tsendmsg(alice.endpoint.get(), &message, FI_MATCH_COMPLETE), 0);
    await_arrival(1);
    EXPECT_TRUE(alice.is_quiet());
    std::string none;
    EXPECT_EQ(receive(none, 1).err, 0);
    EXPECT_EQ(alice.next().err, 0);
}

TEST_F(Messages, SelectiveCompletionLeavesTheRestToCounters) {
    const auto count_sends = [](Rank& rank) {
        must(fi_ep_bind(rank.endpoint.get(), &rank.open_counter()->fid, FI_SEND));
    };
    const Rank carol{ask(hints_for(FI_MSG)),
                     {.binding = FI_TRANSMIT | FI_SELECTIVE_COMPLETION, .before_enabling = count_sends}};
    fi_msg message{.addr = carol.add(bob), .context = &message};
    ASSERT_EQ(fi_send(carol.endpoint.get(), "a", 1, nullptr, message.addr, nullptr), 0);
    ASSERT_EQ(fi_inject(carol.endpoint.get(), "b", 1, message.addr), 0);
    ASSERT_EQ(fi_sendmsg(carol.endpoint.get(), &message, FI_COMPLETION), 0);
    EXPECT_EQ(fi_cntr_wait(carol.counters[0].get(), 3, kPatienceMs), 0);
    EXPECT_EQ(carol.next().op_context, &message);
    EXPECT_TRUE(carol.is_quiet());
}

TEST_F(Messages, ClosingDeliversWhatWasInjectedAndGivesUpTheRest) {
    std::string large = pattern(kLarge);
    constexpr int kCount = 3000;
    for (int i = 0; i < kCount; ++i)
        ASSERT_EQ(retry([&] { return fi_tinject(alice.endpoint.get(), &i, sizeof i, to_bob, 1); }), 0);
    send(large, 2);
    ASSERT_EQ(fi_recv(alice.endpoint.get(), large.data(), 1, nullptr, FI_ADDR_UNSPEC, nullptr), 0);
    EXPECT_EQ(fi_close(&alice.endpoint.release()->fid), 0);
    EXPECT_TRUE(alice.is_quiet());
    for (int i = 0; i < kCount; ++i) {
        std::string received(sizeof i, 0);
        ASSERT_EQ(receive(received, 1).err, 0);
        ASSERT_EQ(received, std::string(reinterpret_cast<const char*>(&i), sizeof i));
    }
}

TEST_F(Messages, ClosingDropsWhatWaitsAndFreesItsSenders) {
    const std::string large = pattern(kLarge);
    for (const std::uint64_t tag : {1, 2}) send(large, tag);
    await_arrival(2);
    EXPECT_EQ(peek(1, FI_CLAIM).err, 0);
    bob.endpoint.reset();
    for (int i = 0; i < 2; ++i) EXPECT_EQ(alice.next().op_context, &alice);
}

TEST(TrafficClasses, CarryMessagesOfAnySizeBetweenThem) {
    const Info hints = hints_for(FI_MSG);
    const Rank usual{ask(hints)};
    hints->tx_attr->tclass = FI_TC_LOW_LATENCY;
    const Rank urgent{ask(hints)};
    const std::string sent = pattern(kLarge);
    for (const auto& [from, to] : {std::pair{&usual, &urgent}, std::pair{&urgent, &usual}}) {
        std::string received(kLarge, 0);
        ASSERT_EQ(fi_recv(to->endpoint.get(), received.data(), kLarge, nullptr, 0, nullptr), 0);
        ASSERT_EQ(fi_send(from->endpoint.get(), sent.data(), kLarge, nullptr, from->add(*to), nullptr), 0);
        EXPECT_EQ(to->next().err + from->next().err, 0);
        EXPECT_TRUE(received == sent);
    }
}

}  // namespace
}  // namespace spindrift::testing
