#include <gtest/gtest.h>

#include "base/error.hpp"
#include "tests/collective/pod.hpp"

namespace spindrift::test {
namespace {

using collective::Workload;
using Statuses = std::vector<std::uint16_t>;

constexpr std::array kAlgorithms{SPINDRIFT_DIRECT, SPINDRIFT_RING, SPINDRIFT_IN_NETWORK};
constexpr Faults kBadLink{.loss = 0.02, .duplicate = 0.01, .reorder = 0.02, .corrupt = 0.005};

Workload all_reduce(spindrift_algorithm algorithm, std::uint64_t bytes) {
    return {.algorithm = algorithm, .bytes = bytes};
}

collective::Reduction any_reduction(Random& random) {
    using collective::IncInfo;
    for (;;) {
        const collective::Reduction reduction{IncInfo::kTypes.at(random.below(IncInfo::kTypes.size())).first,
                                              IncInfo::kOperations.at(random.below(IncInfo::kOperations.size())).first};
        if (exists(reduction)) return reduction;
    }
}

Workload any_workload(Random& random, std::uint8_t kind, spindrift_algorithm algorithm, std::uint32_t ranks) {
    Workload workload{static_cast<spindrift_collective_kind>(kind), algorithm, any_reduction(random),
                      random.below(ranks)};
    workload.in_place = !collective::is_all_to_all(workload.kind) && random.chance(0.5);
    return workload;
}

struct ReducingPod : Pod {
    explicit ReducingPod(std::uint32_t ranks, const engine::Config& config = usual_config()) : Pod{ranks, config} {
        start_reducer();
        open(0, true);
    }
};

void expect_success(Pod& pod, const Workload& workload, spindrift_algorithm used) {
    const Pod::Job& job = pod.post(workload);
    ASSERT_TRUE(pod.await(1));
    for (std::uint32_t rank = 0; rank < pod.size(); ++rank) EXPECT_EQ(pod[rank].completions[0].value, used);
    EXPECT_EQ(pod.take_statuses(), Statuses(pod.size(), SPINDRIFT_OK)) << pod[0].group->describe();
    EXPECT_EQ(job.wrong_elements(), 0U);
}

// Closes the groups, and waits for all that they held to come back.
void expect_nothing_left(Pod& pod) {
    for (std::uint32_t rank = 0; rank < pod.size(); ++rank) pod[rank].group->close(pod.network.now());
    pod.run_for(40s);
    for (std::uint32_t rank = 0; rank < pod.size(); ++rank) {
        if (pod.network[rank].dead) continue;
        EXPECT_TRUE(pod[rank].groups.empty());
        EXPECT_EQ(pod.network[rank].engine.usage(), engine::Usage{});
    }
    EXPECT_EQ(pod.reducer().groups(), 0U);
}

TEST(Collectives, EqualASerialComputationForAnyRanksAndOddSizesUnderLoss) {
    for (std::uint32_t ranks = 1; ranks <= 17; ++ranks) {
        engine::Config config = Pod::usual_config();
        config.seed = ranks;
        Random random{ranks};
        ReducingPod pod{ranks, config};
        pod.network.faults = kBadLink;
        std::vector<std::pair<Workload, const Pod::Job*>> jobs;
        for (std::uint8_t kind = 0; kind <= SPINDRIFT_ALL_TO_ALL_V; ++kind) {
            for (const spindrift_algorithm algorithm : kAlgorithms) {
                Workload workload = any_workload(random, kind, algorithm, ranks);
                const std::uint32_t blocks = std::max(collective::input_blocks(workload.kind, ranks),
                                                      collective::output_blocks(workload.kind, ranks));
                const std::uint32_t most = random.chance(0.3) ? 12 : blocks == 1 ? 5000 : 700;
                workload.bytes = (random.below(most) | 1) * collective::element_size(workload.reduction.type) * blocks;
                jobs.emplace_back(workload, &pod.post(workload));
            }
        }
        ASSERT_TRUE(pod.await(jobs.size())) << ranks << " ranks";
        for (std::size_t index = 0; index < jobs.size(); ++index) {
            const auto& [workload, job] = jobs[index];
            SCOPED_TRACE(std::to_string(ranks) + " ranks, job " + std::to_string(index) + ": " +
                         pod[0].group->describe());
            const collective::Task task{.kind = workload.kind, .algorithm = workload.algorithm};
            for (std::uint32_t rank = 0; rank < ranks; ++rank) {
                const spindrift_completion& done = pod[rank].completions[index];
                ASSERT_EQ(done.status, SPINDRIFT_OK);
                ASSERT_EQ(done.context, job->collectives[rank].context);
                ASSERT_EQ(done.value, available_algorithm(task, ranks, true));
            }
            ASSERT_EQ(job->wrong_elements(), 0U);
        }
        expect_nothing_left(pod);
    }
}

TEST(Collectives, VectorsLongerThanThePipelineAndEmptyOnes) {
    ReducingPod pod{3};
    pod.network.faults = {.loss = 0.005};
    for (const std::uint64_t bytes : {0, 1'700'028}) {
        for (std::uint8_t kind = 0; kind <= SPINDRIFT_ALL_TO_ALL_V; ++kind) {
            for (const spindrift_algorithm algorithm : kAlgorithms) {
                const Workload workload{.kind = static_cast<spindrift_collective_kind>(kind),
                                        .algorithm = algorithm,
                                        .root = 1,
                                        .in_place = kind != SPINDRIFT_ALL_TO_ALL && kind != SPINDRIFT_ALL_TO_ALL_V,
                                        .bytes = bytes};
                if (collective::available_algorithm({.kind = workload.kind, .algorithm = algorithm}, 3, true) !=
                    algorithm)
                    continue;
                expect_success(pod, workload, algorithm);
            }
        }
    }
}

TEST(Collectives, FewRanksWriteTheirOperandsIntoNoSlotThatIsInUse) {
    constexpr std::uint32_t kRanks = 8;
    Pod pod{kRanks};
    pod.open();
    pod.network.faults = {.loss = 0.005};
    // Rank 0 is slow to hear that rank 3's operands have come, so the others get as far ahead of it as they may.
    pod.network.filter = [](Frame& frame) {
        EXPECT_FALSE(frame.packet().next_header == wire::NextHeader::response_data);
        const bool to_first = frame.envelope().destination() == Network::address_of(0);
        if (frame.from == 3 && to_first && wire::is_ordered(frame.packet().type)) frame.delay = 5ms;
        return true;
    };
    Random random{1};
    for (const std::uint8_t kind : {SPINDRIFT_ALL_REDUCE, SPINDRIFT_REDUCE_SCATTER, SPINDRIFT_REDUCE}) {
        // Nine full rounds, and a last one in which only rank 0 has an element.
        Workload workload = any_workload(random, kind, SPINDRIFT_DIRECT, kRanks);
        workload.bytes = kRanks * 9 * (36 << 10) + collective::element_size(workload.reduction.type);
        expect_success(pod, workload, SPINDRIFT_DIRECT);
    }
}

TEST(Collectives, SmallOnesTakeThreeMessagesForEachFourfoldOfRanks) {
    engine::Config config = Pod::usual_config();
    config.limits.peers = 128;
    config.limits.connections = 512;
    Pod pod{37, config};
    pod.open();
    pod.run_for(1ms);
    std::set<std::string> reached;
    pod.network.filter = [&](Frame& frame) {
        if (frame.from == 5 && frame.is_request()) reached.insert(frame.envelope().destination().to_string());
        return true;
    };
    Random random{1};
    for (std::uint8_t kind = 0; kind < SPINDRIFT_ALL_TO_ALL_V; ++kind) {
        Workload workload = any_workload(random, kind, SPINDRIFT_ANY_ALGORITHM, 37);
        workload.bytes = 2 * 37 * 8;
        const Time start = pod.network.now();
        expect_success(pod, workload, SPINDRIFT_DIRECT);
        EXPECT_LT(pod.network.now() - start, 10 * Network::kLatency);
    }
    EXPECT_EQ(reached.size(), 3 + 3 + 2U);
    // The largest that is small, whose messages are too long to be sent unasked.
    expect_success(pod, {.kind = SPINDRIFT_ALL_TO_ALL, .bytes = 37 * 1024}, SPINDRIFT_DIRECT);
}

TEST(HostsFirst, EqualsASerialComputationForAnyLayoutUnderLoss) {
    const std::vector<std::vector<std::uint64_t>> layouts{{0, 0, 1, 1}, {0, 1, 1, 1, 2, 2}, {0, 1, 0, 2, 0}};
    for (const std::vector<std::uint64_t>& hosts : layouts) {
        const auto ranks = static_cast<std::uint32_t>(hosts.size());
        Random random{ranks};
        Pod pod{ranks};
        pod.hosts = hosts;
        pod.open();
        pod.network.faults = kBadLink;
        for (const std::uint8_t kind : {SPINDRIFT_ALL_REDUCE, SPINDRIFT_REDUCE_SCATTER, SPINDRIFT_REDUCE,
                                        SPINDRIFT_ALL_GATHER, SPINDRIFT_BROADCAST}) {
            Workload workload = any_workload(random, kind, SPINDRIFT_HOSTS_FIRST, ranks);
            // The longer one goes round the lanes.
            for (const std::uint64_t bytes : {200'000 + random.below(9000), ranks == 4 ? 1'300'000U : 300'000U}) {
                SCOPED_TRACE(std::to_string(ranks) + " ranks, kind " + std::to_string(kind));
                workload.bytes = bytes;
                expect_success(pod, workload, SPINDRIFT_HOSTS_FIRST);
                workload.reduction = {SPINDRIFT_BFLOAT16, SPINDRIFT_AVERAGE};
            }
        }
    }
}

TEST(HostsFirst, IsTheDefaultForLargeVectorsWhereItGivesTheSameBits) {
    Pod pod{4};
    pod.hosts = {0, 0, 1, 1};
    pod.open(0);
    const auto sum = [](std::uint8_t type, std::uint64_t bytes) {
        return Workload{.reduction = {type, SPINDRIFT_ADD}, .bytes = bytes};
    };
    expect_success(pod, sum(SPINDRIFT_FLOAT, 140'000), SPINDRIFT_HOSTS_FIRST);
    expect_success(pod, sum(SPINDRIFT_FLOAT, 120'000), SPINDRIFT_DIRECT);
    expect_success(pod, sum(SPINDRIFT_BFLOAT16, 140'000), SPINDRIFT_DIRECT);
    pod.hosts = {0, 1, 0, 1};
    pod.open(1);
    expect_success(pod, sum(SPINDRIFT_FLOAT, 140'000), SPINDRIFT_DIRECT);
    expect_success(pod, sum(SPINDRIFT_INT16, 140'000), SPINDRIFT_HOSTS_FIRST);
}

TEST(HostsFirst, AVectorLeavesEachOfTwoHostsOnce) {
    constexpr std::uint64_t kBytes = 600'000;
    Pod pod{6};
    pod.hosts = {0, 0, 0, 1, 1, 1};
    pod.open();
    std::array<std::uint64_t, 2> left{};
    pod.network.filter = [&](Frame& frame) {
        for (std::size_t to = 0; to < pod.size(); ++to) {
            if (frame.envelope().destination() == Network::address_of(to) && pod.hosts[to] != pod.hosts[frame.from])
                left.at(pod.hosts[frame.from]) += frame.bytes.size();
        }
        return true;
    };
    const auto most_sent = [&](spindrift_collective_kind kind, spindrift_algorithm algorithm) {
        left = {};
        expect_success(pod, {.kind = kind, .algorithm = algorithm, .bytes = kBytes}, algorithm);
        return static_cast<double>(std::ranges::max(left)) / kBytes;
    };
    // Headers, read requests and ACKs add a third to packets of this size.
    EXPECT_LT(most_sent(SPINDRIFT_ALL_REDUCE, SPINDRIFT_HOSTS_FIRST), 1.4);
    EXPECT_GT(most_sent(SPINDRIFT_ALL_REDUCE, SPINDRIFT_DIRECT), 3);
    EXPECT_LT(most_sent(SPINDRIFT_BROADCAST, SPINDRIFT_HOSTS_FIRST), 1.4);
    EXPECT_LT(most_sent(SPINDRIFT_ALL_GATHER, SPINDRIFT_HOSTS_FIRST), 0.7);
}

TEST(HostsFirst, ARankThatDiesOrCancelsFailsAllOthers) {
    for (const bool dies : {true, false}) {
        Pod pod{6};
        pod.start_reducer();
        pod.hosts = {0, 0, 1, 1, 2, 2};
        pod.open();
        pod.run_for(1ms);
        const Pod::Job& job = pod.post(all_reduce(SPINDRIFT_HOSTS_FIRST, 600'000));
        pod.run_for(60us);
        pod.network[2].dead = dies;
        if (!dies) pod[2].groups.cancel(job.collectives[2].context);
        ASSERT_TRUE(pod.await(1));
        EXPECT_EQ(pod.take_statuses(), dies ? Statuses(5, SPINDRIFT_PEER_TIMEOUT) : Statuses(6, SPINDRIFT_CANCELLED));
        expect_nothing_left(pod);
    }
}

TEST(Collectives, RunOnTheLocalProfile) {
    engine::Config config = Pod::usual_config();
    config.profile = engine::Profile::local;
    ReducingPod pod{4, config};
    pod.network.faults = {.loss = 0.01};
    for (const spindrift_algorithm algorithm : kAlgorithms)
        expect_success(pod, all_reduce(algorithm, 200'004), algorithm);
    expect_success(pod, {.kind = SPINDRIFT_ALL_TO_ALL, .bytes = 200'000}, SPINDRIFT_DIRECT);
    expect_nothing_left(pod);
}

TEST(Collectives, TheCheckSeesOneWrongElement) {
    Pod pod{3};
    pod.open();
    Pod::Job& job = pod.post(all_reduce(SPINDRIFT_DIRECT, 20'000));
    EXPECT_EQ(job.wrong_elements(), 3 * 5000U);
    ASSERT_TRUE(pod.await(1));
    job.memory[1].back() ^= std::byte{1};
    EXPECT_EQ(job.wrong_elements(), 1U);
}

TEST(Collectives, SumInTheOrderOfRanksWhateverArrivesFirst) {
    // In this order the first 1 is rounded away, and the second is not.
    const std::array<float, 4> operands{1, 0x1p24F, -0x1p24F, 1};
    std::array<std::uint32_t, 4> order{0, 1, 2, 3};
    ReducingPod pod{4};
    do {
        for (const spindrift_algorithm algorithm : {SPINDRIFT_DIRECT, SPINDRIFT_IN_NETWORK}) {
            std::vector<std::vector<float>> vectors(4);
            for (const std::uint32_t rank : order) {
                std::vector<float>& vector = vectors[rank] = std::vector(300, operands.at(rank));
                pod.post(rank, {.type = SPINDRIFT_FLOAT,
                                .algorithm = static_cast<std::uint8_t>(algorithm),
                                .input = vector.data(),
                                .output = vector.data(),
                                .count = vector.size()});
                pod.run_for(50us);
            }
            ASSERT_TRUE(pod.await(1));
            ASSERT_EQ(pod.take_statuses(), Statuses(4, SPINDRIFT_OK));
            for (const std::vector<float>& vector : vectors) ASSERT_EQ(vector, std::vector(300, 1.0F));
        }
    } while (std::ranges::next_permutation(order).found);
}

TEST(Collectives, NoRankLeavesABarrierBeforeTheLastHasEntered) {
    ReducingPod pod{4};
    for (const spindrift_algorithm algorithm : {SPINDRIFT_DIRECT, SPINDRIFT_IN_NETWORK}) {
        const spindrift_collective barrier{.kind = SPINDRIFT_BARRIER,
                                           .algorithm = static_cast<std::uint8_t>(algorithm)};
        for (std::uint32_t rank = 0; rank < 3; ++rank) pod.post(rank, barrier);
        pod.run_for(3s);  // many times peer-timeout: a rank that is only late is not dead
        EXPECT_EQ(pod.take_statuses(), Statuses{});
        pod.post(3, barrier);
        ASSERT_TRUE(pod.await(1));
        EXPECT_EQ(pod.take_statuses(), Statuses(4, SPINDRIFT_OK));
    }
}

TEST(Collectives, SequenceNumbersWrapAndAFullGroupRefuses) {
    ReducingPod pod{2};
    for (int round = 0; round < 17; ++round) {
        for (int index = 0; index < SPINDRIFT_GROUP_DEPTH; ++index) {
            const auto algorithm = static_cast<std::uint8_t>(index % 3 == 0 ? SPINDRIFT_DIRECT : SPINDRIFT_IN_NETWORK);
            for (std::uint32_t rank = 0; rank < 2; ++rank)
                pod.post(rank, {.kind = SPINDRIFT_BARRIER, .algorithm = algorithm});
        }
        EXPECT_FALSE(pod[0].group->post({.kind = SPINDRIFT_BARRIER}, pod.network.now()));
        ASSERT_TRUE(pod.await(SPINDRIFT_GROUP_DEPTH));
        ASSERT_EQ(pod.take_statuses(), Statuses(2 * SPINDRIFT_GROUP_DEPTH, SPINDRIFT_OK));
    }
}

TEST(Collectives, ShareAnEndpointWithOtherGroupsAndTheApplication) {
    ReducingPod pod{3};
    const Pod::Job& first = pod.post(all_reduce(SPINDRIFT_IN_NETWORK, 50'000));
    pod.open(1, true);
    const Pod::Job& second = pod.post(all_reduce(SPINDRIFT_IN_NETWORK, 30'000));
    const Pod::Job& third = pod.post(all_reduce(SPINDRIFT_RING, 70'000));
    Buffer sent = pattern(40'000);
    Buffer landed(sent.size());
    pod.network.post(transfer(SPINDRIFT_WRITE_NOTIFY, sent, pod.network.expose(landed)));
    ASSERT_TRUE(pod.run_until([&] { return pod[0].completions.size() + pod[1].completions.size() == 8; }) &&
                pod.await(3));
    EXPECT_EQ(pod.take_statuses(), Statuses(11, SPINDRIFT_OK));
    EXPECT_EQ(first.wrong_elements() + second.wrong_elements() + third.wrong_elements(), 0U);
    EXPECT_EQ(landed, sent);
}

TEST(Failures, RanksThatDisagreeFailTheCollectiveOnEveryRank) {
    const std::vector<std::function<void(spindrift_collective&)>> changes{
        [](spindrift_collective& c) { c.count -= 1; },
        [](spindrift_collective& c) { c.count = 0; },
        [](spindrift_collective& c) { c.type = SPINDRIFT_INT32; },
        [](spindrift_collective& c) { c.kind == SPINDRIFT_BROADCAST ? c.root = 2 : c.reduction = SPINDRIFT_MAX; },
        [](spindrift_collective& c) { c.kind = SPINDRIFT_BARRIER; },
        [](spindrift_collective& c) {
            c.algorithm = c.algorithm == SPINDRIFT_DIRECT ? SPINDRIFT_IN_NETWORK : SPINDRIFT_DIRECT;
        },
    };
    for (const spindrift_algorithm algorithm : kAlgorithms) {
        for (std::size_t index = 0; index < 2 * changes.size(); ++index) {
            SCOPED_TRACE(std::to_string(algorithm) + ", change " + std::to_string(index));
            ReducingPod pod{4};
            pod.network.faults = kBadLink;
            Pod::Job& job = pod.prepare({.kind = index % 2 == 0 ? SPINDRIFT_ALL_REDUCE : SPINDRIFT_BROADCAST,
                                         .algorithm = algorithm,
                                         .bytes = 30'000});
            changes[index / 2](job.collectives[3]);
            for (std::uint32_t rank = 0; rank < 4; ++rank) pod.post(rank, job.collectives[rank]);
            pod.post({.kind = SPINDRIFT_BARRIER});
            ASSERT_TRUE(pod.await(2));
            EXPECT_EQ(pod.take_statuses(), Statuses(8, SPINDRIFT_RANKS_DISAGREE));
            expect_nothing_left(pod);
        }
    }
}

TEST(Failures, TheDescriptionNamesTheDifferenceAndANewGroupWorks) {
    Pod pod{2};
    pod.open();
    Pod::Job& job = pod.prepare(all_reduce(SPINDRIFT_DIRECT, 40));
    job.collectives[1].count = 9;
    for (std::uint32_t rank = 0; rank < 2; ++rank) pod.post(rank, job.collectives[rank]);
    ASSERT_TRUE(pod.await(1));
    EXPECT_EQ(pod.take_statuses(), Statuses(2, SPINDRIFT_RANKS_DISAGREE));
    EXPECT_EQ(
        pod[0].group->describe(),
        "failed: rank 1 posted allreduce of 9 float, sum (direct), and rank 0 allreduce of 10 float, sum (direct)");
    EXPECT_THROW(pod.open(0), InputError);
    pod.open(1);
    expect_success(pod, all_reduce(SPINDRIFT_DIRECT, 40), SPINDRIFT_DIRECT);
}

TEST(Failures, SharesThatDoNotMeetFailEveryRank) {
    Pod pod{6};
    pod.open();
    Pod::Job& job = pod.prepare({.kind = SPINDRIFT_ALL_TO_ALL_V, .bytes = 6 * 40});
    std::vector<std::uint64_t> shares(job.collectives[4].shares, job.collectives[4].shares + 12);
    shares[6 + 3] -= 1;
    job.collectives[4].shares = shares.data();
    for (std::uint32_t rank = 0; rank < 6; ++rank) pod.post(rank, job.collectives[rank]);
    ASSERT_TRUE(pod.await(1));
    EXPECT_EQ(pod.take_statuses(), Statuses(6, SPINDRIFT_RANKS_DISAGREE));
    EXPECT_EQ(pod[3].group->describe(), "failed: rank 3 has 20 elements for rank 4, which expects 19");
}

TEST(Failures, RanksThatNeverHearFromTheCauseFailToo) {
    for (const spindrift_status cause : {SPINDRIFT_RANKS_DISAGREE, SPINDRIFT_PEER_TIMEOUT}) {
        Pod pod{18};
        pod.start_reducer();
        pod.open();
        pod.run_for(1ms);
        pod.network[7].dead = cause == SPINDRIFT_PEER_TIMEOUT;
        const Pod::Job& job = pod.prepare({.kind = SPINDRIFT_ALL_TO_ALL, .bytes = 18 * 1024});
        for (std::uint32_t rank = 0; rank < 18; ++rank)
            pod.post(rank, rank == 7 ? spindrift_collective{.kind = SPINDRIFT_BARRIER} : job.collectives[rank]);
        ASSERT_TRUE(pod.await(1));
        EXPECT_EQ(pod.take_statuses(), Statuses(pod.network[7].dead ? 17 : 18, cause));
        expect_nothing_left(pod);
    }
}

TEST(Failures, RanksThatOpenDifferentGroupsFail) {
    Pod pod{3};
    for (std::uint32_t rank = 0; rank < 3; ++rank) {
        collective::Membership members = pod.membership(rank, 0, false);
        members.roster = rank == 2 ? 1 : 0;
        pod[rank].group = &pod[rank].groups.open(members, pod.network.now());
    }
    pod.post({.kind = SPINDRIFT_BARRIER});
    ASSERT_TRUE(pod.await(1));
    EXPECT_EQ(pod.take_statuses(), Statuses(3, SPINDRIFT_RANKS_DISAGREE));
}

TEST(Failures, ARankThatDiesFailsAllOthersByTheDeadlineOrWithoutOne) {
    const engine::Config config = Pod::usual_config();
    for (const spindrift_algorithm algorithm : kAlgorithms) {
        for (const spindrift_collective_kind kind : {SPINDRIFT_ALL_REDUCE, SPINDRIFT_BROADCAST}) {
            for (const Duration lives : {0us, 30us}) {
                for (const Duration timeout : {0ms, 10ms}) {
                    SCOPED_TRACE(std::to_string(algorithm) + ' ' + std::to_string(kind) + ' ' +
                                 std::to_string(lives.count()) + ' ' + std::to_string(timeout.count()));
                    ReducingPod pod{4};
                    pod.run_for(1ms);
                    const Time start = pod.network.now();
                    Pod::Job& job = pod.post({.kind = kind, .algorithm = algorithm, .bytes = 600'000}, timeout);
                    if (lives > 0us) pod.run_for(lives);
                    pod.network[2].dead = true;
                    ASSERT_TRUE(pod.await(1));
                    EXPECT_LE(pod.network.now() - start,
                              timeout > 0ms ? timeout + config.cancel_grace : 3 * config.peer_timeout);
                    EXPECT_EQ(pod.take_statuses(),
                              Statuses(3, timeout > 0ms ? SPINDRIFT_TIMED_OUT : SPINDRIFT_PEER_TIMEOUT));
                    const std::vector<Buffer> at_completion = job.memory;
                    expect_nothing_left(pod);
                    EXPECT_TRUE(job.memory == at_completion);
                }
            }
        }
    }
}

TEST(Failures, ACancelOrACloseOnOneRankEndsTheCollectiveOnAllAndANewGroupWorks) {
    for (const spindrift_algorithm algorithm : kAlgorithms) {
        ReducingPod pod{3};
        pod.run_for(1ms);
        const Pod::Job& job = pod.post(all_reduce(algorithm, 600'000));
        pod.run_for(30us);
        EXPECT_EQ(pod[1].groups.cancel(job.collectives[1].context + 1), 0U);
        if (algorithm == SPINDRIFT_RING) {
            pod[1].group->close(pod.network.now());
        } else {
            EXPECT_EQ(pod[1].groups.cancel(job.collectives[1].context), 1U);
        }
        ASSERT_TRUE(pod.await(1));
        EXPECT_EQ(pod.take_statuses(), Statuses(3, SPINDRIFT_CANCELLED));
        pod.open(1, true);
        expect_success(pod, all_reduce(algorithm, 100'000), algorithm);
    }
}

TEST(Failures, ARankThatHasClosedFailsOnlyTheCollectivesThatItDidNotPost) {
    for (const bool leaves_first : {true, false}) {
        Pod pod{3};
        pod.open();
        pod.network.faults = kBadLink;
        const Pod::Job& job = pod.post(all_reduce(SPINDRIFT_DIRECT, 100'000));
        const auto go_on = [&] {
            for (const std::uint32_t rank : {1, 2}) pod.post(rank, {.kind = SPINDRIFT_BARRIER});
        };
        if (!leaves_first) go_on();
        ASSERT_TRUE(pod.run_until([&] { return pod[1].completions.size() + pod[2].completions.size() == 2; }) &&
                    pod.await(1));
        pod[0].group->close(pod.network.now());
        pod.run_for(100ms);
        EXPECT_TRUE(pod[0].groups.empty());
        EXPECT_EQ(pod.network[0].engine.usage().messages, 0U);
        if (leaves_first) go_on();
        pod.run_for(100ms);
        EXPECT_EQ(pod.take_statuses(),
                  (Statuses{SPINDRIFT_OK, SPINDRIFT_OK, SPINDRIFT_PEER_RESET, SPINDRIFT_OK, SPINDRIFT_PEER_RESET}));
        EXPECT_EQ(job.wrong_elements(), 0U);
        EXPECT_EQ(pod[1].group->describe(), "failed: rank 0 has closed the group");
    }
}

TEST(Outbox, APeerWithoutRoomKeepsItsOrderAndHoldsUpNoOther) {
    struct Choosy final : collective::Verbs {
        std::size_t post(std::span<const spindrift_op> operations, spindrift_status& why_not_all) override {
            std::size_t count = 0;
            for (; count < operations.size() && operations[count].context != refused; ++count)
                posted.push_back(operations[count].context);
            why_not_all = count < operations.size() ? SPINDRIFT_TRY_AGAIN : SPINDRIFT_OK;
            return count;
        }
        void cancel(std::uint64_t /*context*/) override {}
        std::optional<std::uint64_t> expose(MutableBytes /*memory*/, unsigned /*rights*/) override { return {}; }
        void revoke(std::uint64_t /*key*/) override {}

        std::uint64_t refused = 1;
        std::vector<std::uint64_t> posted;
    } verbs;
    collective::Outbox outbox{8};
    std::uint64_t context = 0;
    for (const spindrift_peer peer : {5, 0, 5, 0, 7}) outbox.add({.peer = peer, .context = context++});
    outbox.add({.verb = SPINDRIFT_MESSAGE_RECEIVE, .context = context});
    EXPECT_FALSE(outbox.flush(verbs));
    EXPECT_EQ(verbs.posted, (std::vector<std::uint64_t>{0, 2, 4, 5}));
    verbs.refused = 9;
    EXPECT_FALSE(outbox.flush(verbs));
    EXPECT_EQ(verbs.posted, (std::vector<std::uint64_t>{0, 2, 4, 5, 1, 3}));
    EXPECT_TRUE(outbox.empty());
}

TEST(Failures, BadCollectivesAreRefusedAndTheGroupGoesOn) {
    Pod pod{2};
    pod.open();
    std::array<float, 16> data{};
    const spindrift_collective good{.type = SPINDRIFT_FLOAT, .input = &data[0], .output = &data[8], .count = 4};
    const std::vector<std::function<void(spindrift_collective&)>> changes{
        [](spindrift_collective& c) { c.kind = 10; },
        [](spindrift_collective& c) { c.type = SPINDRIFT_INT128; },
        [](spindrift_collective& c) { c.type = SPINDRIFT_FLOAT_COMPLEX; },
        [](spindrift_collective& c) { c.type = SPINDRIFT_LONG_DOUBLE; },
        [](spindrift_collective& c) { c.reduction = SPINDRIFT_SUBTRACT; },
        [](spindrift_collective& c) { c.reduction = SPINDRIFT_LOGICAL_OR; },
        [](spindrift_collective& c) { c = {.type = SPINDRIFT_BOOL, .reduction = SPINDRIFT_AVERAGE}; },
        [](spindrift_collective& c) { c.kind = SPINDRIFT_ALL_TO_ALL_V; },
        [](spindrift_collective& c) {
            static constexpr std::array<std::uint64_t, 4> kWrapping{1, UINT64_MAX, 0, 0};
            c.kind = SPINDRIFT_ALL_TO_ALL_V;
            c.shares = kWrapping.data();
        },
        [](spindrift_collective& c) { c = {.kind = SPINDRIFT_GATHER, .input = c.input, .count = 1}; },
        [](spindrift_collective& c) { c.reduction = SPINDRIFT_XOR; },
        [](spindrift_collective& c) { c.algorithm = 5; },
        [](spindrift_collective& c) { c.reserved = 1; },
        [](spindrift_collective& c) { c.input = nullptr; },
        [](spindrift_collective& c) { c.count = 1ULL << 62; },
        [](spindrift_collective& c) { c.count = 9; },
        [](spindrift_collective& c) { c = {.kind = SPINDRIFT_BROADCAST, .root = 2}; },
        [](spindrift_collective& c) {
            c = {.kind = SPINDRIFT_ALL_TO_ALL, .input = c.output, .output = c.output, .count = 1};
        },
    };
    for (const auto& change : changes) {
        spindrift_collective bad = good;
        change(bad);
        EXPECT_THROW(pod.post(0, bad), InputError);
    }
    expect_success(pod, all_reduce(SPINDRIFT_ANY_ALGORITHM, 64), SPINDRIFT_DIRECT);
}

TEST(Reducer, AllRanksFallBackTogetherAndSayWhy) {
    const auto expect_fallback = [](Pod& pod, std::string_view why) {
        pod.open(7, true);
        expect_success(pod, all_reduce(SPINDRIFT_IN_NETWORK, 9000), SPINDRIFT_DIRECT);
        EXPECT_EQ(pod[0].group->describe(), std::string{why} + ", so the hosts reduce");
    };
    Pod absent{3};
    absent.network[3].dead = true;
    expect_fallback(absent, "the reducer did not answer");

    Pod small{3};
    small.start_reducer({.slots = 8, .chunk_bytes = 1024, .memory_bytes = 8 * 3 * 1024});
    expect_fallback(small, "the reducer has no room for this group");

    Pod cut_off{3};
    cut_off.start_reducer();
    cut_off.network.filter = [](Frame& frame) {
        return frame.from != 2 || frame.envelope().destination() != Network::address_of(3);
    };
    expect_fallback(cut_off, "another rank got no seat at the reducer");
    expect_nothing_left(cut_off);
}

TEST(Reducer, ItsDeathFailsEveryRankAndTheNextGroupDoesWithout) {
    ReducingPod pod{3};
    pod.run_for(1ms);
    pod.post(all_reduce(SPINDRIFT_IN_NETWORK, 600'000));
    pod.run_for(30us);
    pod.network[3].dead = true;
    ASSERT_TRUE(pod.await(1));
    EXPECT_EQ(pod.take_statuses(), Statuses(3, SPINDRIFT_PEER_TIMEOUT));
    pod.open(1, true);
    expect_success(pod, all_reduce(SPINDRIFT_IN_NETWORK, 9000), SPINDRIFT_DIRECT);
}

TEST(Reducer, ARankThatHasLeftFailsThoseThatGoOn) {
    for (const bool leaves_first : {true, false}) {
        ReducingPod pod{3};
        expect_success(pod, {.kind = SPINDRIFT_BARRIER}, SPINDRIFT_IN_NETWORK);
        const auto leave = [&] { pod[0].group->close(pod.network.now()); };
        if (leaves_first) leave();
        pod.run_for(1ms);
        for (const std::uint32_t rank : {1, 2}) pod.post(rank, {.kind = SPINDRIFT_BARRIER});
        pod.run_for(1ms);
        if (!leaves_first) leave();
        pod.run_for(150ms);
        EXPECT_EQ(pod.take_statuses(), Statuses(2, SPINDRIFT_PEER_RESET));
    }
}

TEST(Reducer, AResultThatCameBeforeAnAbortStands) {
    ReducingPod pod{2};
    pod.run_for(1ms);
    pod.post({.kind = SPINDRIFT_BARRIER});
    pod.run_for(1us);
    pod[1].polls = false;
    pod.run_for(1ms);
    pod.post(0, {.kind = SPINDRIFT_BARRIER, .context = 9});
    pod[0].groups.cancel(9);
    pod.run_for(1ms);
    pod[1].polls = true;
    ASSERT_TRUE(pod.await(1));
    EXPECT_EQ(pod.take_statuses(), (Statuses{SPINDRIFT_OK, SPINDRIFT_CANCELLED, SPINDRIFT_OK}));
}

TEST(Reducer, SpeaksDeferrableSendsUnderIncInfo) {
    ReducingPod pod{2};
    pod.run_for(1ms);
    std::vector<std::uint64_t> tags;
    pod.network.filter = [&](Frame& frame) {
        const wire::Packet packet = frame.packet();
        if (frame.from == 0 && packet.type == wire::PdsType::rod_request) {
            EXPECT_EQ(packet.standard_request().opcode(), wire::Opcode::deferrable_tagged_send);
            tags.push_back(packet.standard_request().match_bits() & ~(std::uint64_t{0xf'ffff} << 28));
        }
        return true;
    };
    expect_success(pod, {.kind = SPINDRIFT_BARRIER}, SPINDRIFT_IN_NETWORK);
    expect_success(pod, {.reduction = {SPINDRIFT_BFLOAT16, SPINDRIFT_ADD}, .in_place = true, .bytes = 8},
                   SPINDRIFT_IN_NETWORK);
    EXPECT_EQ(tags, (std::vector<std::uint64_t>{0x0003'0000'0000'0000, 0x1001'0000'0001'1002}));
}

TEST(Reducer, KeepsNoStrayMessageOfAnyQueue) {
    Pod pod{2};
    pod.start_reducer();
    Buffer junk = pattern(100'000);
    const auto send_strays = [&](std::initializer_list<std::uint16_t> queues) {
        for (const std::uint16_t queue : queues) {
            for (const std::uint16_t flags : std::array<std::uint16_t, 2>{0, SPINDRIFT_TAGGED}) {
                for (const std::size_t length : {100UL, junk.size()}) {
                    pod.network.post({.verb = SPINDRIFT_MESSAGE_SEND,
                                      .flags = flags,
                                      .peer_queue = queue,
                                      .buffer = junk.data(),
                                      .length = length},
                                     0, 2);
                }
            }
        }
        pod.run_for(10ms);
    };
    send_strays({0, collective::kQueue});
    EXPECT_EQ(pod.network[2].engine.usage().messages, 0U);
    send_strays({1, 77, collective::kSilentQueue});
    EXPECT_NE(pod.network[2].engine.usage().messages, 0U);
    pod.open(0, true);
    pod.run_for(10ms);
    EXPECT_EQ(pod.network[2].engine.usage().messages, 0U);
    EXPECT_EQ(pod.take_statuses().size(), 20U);
    expect_success(pod, all_reduce(SPINDRIFT_IN_NETWORK, 9000), SPINDRIFT_IN_NETWORK);
}

TEST(Reducer, MessagesOfNoGroupChangeNothing) {
    using namespace collective;
    Pod pod{3};
    pod.start_reducer();
    for (std::uint32_t rank = 0; rank < 2; ++rank) {
        Membership members = pod.membership(rank, 0, true);
        members.peers.pop_back();
        pod[rank].group = &pod[rank].groups.open(members, pod.network.now());
    }
    Random random{1};
    Buffer junk = pattern(2000);
    const std::array tags{own_tag(Topic::join, 0), own_tag(Topic::leave, 0), IncInfo{1, 64}.tag()};
    for (int count = 0; count < 300; ++count) {
        const std::uint64_t tag = random.chance(0.5) ? tags.at(random.below(3)) : random.next();
        const std::size_t length = random.chance(0.5) ? sizeof(Application) : random.below(2000);
        pod.network.post(send_to(0, tag, Bytes{junk}.first(length), random.next(), SPINDRIFT_QUIET), 2, 3);
    }
    std::array<std::uint32_t, 2> values{3, 4};
    for (std::uint32_t rank = 0; rank < 2; ++rank) {
        pod.post(rank, {.type = SPINDRIFT_UINT32, .input = &values.at(rank), .output = &values.at(rank), .count = 1});
    }
    pod.run_for(10ms);
    EXPECT_EQ(pod.take_statuses(), Statuses(2, SPINDRIFT_OK));
    EXPECT_EQ(values, (std::array<std::uint32_t, 2>{7, 7}));
    EXPECT_EQ(pod.reducer().counts().chunks, 1U);
    EXPECT_EQ(pod.reducer().groups(), 1U);
    EXPECT_GT(pod.reducer().counts().ignored, 50U);
}

}  // namespace
}  // namespace spindrift::test
