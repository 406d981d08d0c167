#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "tests/libfabric/server.hpp"

namespace spindrift::testing {
namespace {

TEST(Threads, ShareAnEndpointAndItsQueue) {
    const Rank rank{FI_TAGGED};
    const fi_addr_t self = rank.add(rank);
    constexpr std::uint64_t kRounds = 200;
    std::array<std::array<std::uint64_t, kRounds>, 3> received{};
    {
        std::vector<std::jthread> threads;
        for (std::uint64_t tag = 0; tag < received.size(); ++tag) {
            threads.emplace_back([&, tag] {
                for (std::uint64_t i = 0; i < kRounds; ++i) {
                    must(fi_trecv(rank.endpoint.get(), &received[tag][i], sizeof i, nullptr, 0, tag, 0, nullptr));
                    must(fi_tinject(rank.endpoint.get(), &i, sizeof i, self, tag));
                    must(-rank.next().err);  // any thread's
                }
            });
        }
    }
    for (const auto& of_thread : received) {
        for (std::uint64_t i = 0; i < kRounds; ++i) ASSERT_EQ(of_thread[i], i);
    }
}

// Each has domains of its own, which all use the process's shared endpoint and so deliver each other's completions.
TEST(Threads, OpenUseAndCloseTheirOwnObjects) {
    std::vector<std::jthread> threads;
    for (const fi_wait_obj wait : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
        threads.emplace_back([wait] {
            for (unsigned round = 0; round < 4; ++round) {
                Rank rank{ask(hints_for(FI_MSG | FI_RMA | FI_RMA_EVENT)), {.wait = wait}};
                const fi_addr_t self = rank.add(rank);
                const std::string sent = pattern(40'000, round);
                std::string target(sent.size(), 0);
                fid_cntr* const landed = rank.open_counter(wait);
                const Owned<fid_mr> region = rank.expose(target.data(), target.size(), FI_REMOTE_WRITE);
                must(fi_mr_bind(region.get(), &landed->fid, FI_REMOTE_WRITE));
                must(fi_write(rank.endpoint.get(), sent.data(), sent.size(), nullptr, self, 0, region->key, nullptr));
                EXPECT_EQ(fi_cntr_wait(landed, 1, kPatienceMs), 0);
                EXPECT_TRUE(target == sent);
                EXPECT_EQ(rank.next().err, 0);

                must(fi_recv(rank.endpoint.get(), nullptr, 0, nullptr, 0, &target));
                must(fi_cancel(&rank.endpoint->fid, &target));
                EXPECT_EQ(rank.next().err, FI_ECANCELED);
                must(fi_inject(rank.endpoint.get(), "left", 4, self));
            }
        });
    }
}

TEST(Threads, OneSleepsOnADescriptorWhileAnotherSendsAndChangesTheAddresses) {
    const Rank rank{ask(hints_for(FI_MSG | FI_SOURCE)), {.wait = FI_WAIT_FD}};
    const Rank sender{FI_MSG};
    constexpr std::uint64_t kCount = 100;
    const std::jthread sending{[&] {
        for (std::uint64_t i = 0; i < kCount; ++i) {
            fi_addr_t passing = rank.add(sender);
            must(fi_inject(sender.endpoint.get(), &i, sizeof i, sender.add(rank)));
            must(fi_av_remove(rank.addresses.get(), &passing, 1, 0));
        }
    }};
    fid* handle = &rank.queue->fid;
    pollfd news{-1, POLLIN, 0};
    must(fi_control(handle, FI_GETWAIT, &news.fd));
    for (std::uint64_t i = 0; i < kCount; ++i) {
        std::uint64_t received = kCount;
        must(fi_recv(rank.endpoint.get(), &received, sizeof received, nullptr, 0, nullptr));
        if (fi_trywait(rank.fabric.get(), &handle, 1) == 0) {
            ASSERT_EQ(poll(&news, 1, kPatienceMs), 1);
        }
        ASSERT_EQ(rank.next().err, 0);
        ASSERT_EQ(received, i);
    }
}

// The pauses let the trust in the server's name lapse, so that sends are held and the provider's thread sends them.
TEST(Threads, ShareAPeerInAnotherProcess) {
    const Server server;
    const Client client{server};
    constexpr std::size_t kRounds = 4;
    std::array<std::array<char, kRounds>, 3> echoes{};
    {
        std::vector<std::jthread> threads;
        for (auto& of_thread : echoes) {
            threads.emplace_back([&] {
                for (char& echo : of_thread) {
                    usleep(30'000);
                    must(fi_trecv(client.endpoint.get(), &echo, 1, nullptr, client.to_server, kEcho, 0, nullptr));
                    must(fi_tinject(client.endpoint.get(), "e", 1, client.to_server, kEcho));
                    usleep(1000);
                    must(-client.next().err);
                }
            });
        }
    }
    for (const auto& of_thread : echoes) EXPECT_EQ(std::string(of_thread.data(), kRounds), "eeee");
}

}  // namespace
}  // namespace spindrift::testing
