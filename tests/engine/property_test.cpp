#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "tests/engine/network.hpp"

// One seed picks the faults, the limits, the programs and a random run of operations, cancels, revokes and stalls in
// both directions. SPINDRIFT_TEST_SEEDS sets how many seeds run.
namespace spindrift::test {
namespace {

class Scenario {
public:
    explicit Scenario(std::uint64_t seed) : random_{seed}, net_{draw_config(seed)} {
        const auto some = [&](double most) { return random_.chance(0.6) ? most * random_.below(100) / 100 : 0; };
        net_.faults = {some(0.15), some(0.1), some(0.4), some(0.03), some(0.2), some(0.1)};
        for (const std::size_t host : {0, 1}) counter_keys_[host] = net_.expose(counters_[host], 3, host);
    }

    void run() {
        SCOPED_TRACE(net_[0].engine.config().controller->name + " with " + net_[0].engine.config().paths->name);
        for (int step = 0; step < 60; ++step) {
            act();
            if (random_.chance(0.4)) wait(Duration{random_.below(random_.chance(0.1) ? 2'000'000 : 20'000)});
        }
        // Safety held under faults. On a healed link, everything must also end.
        net_.faults = {};
        for (int round = 0; round < 200 && !all_ended(); ++round) wait(Duration{10'000} * (round + 1) * (round + 1));
        for (const Job& job : jobs_)
            ASSERT_EQ(job.completions, 1) << "job " << job.operation.context << ", verb " << +job.operation.verb;
        ASSERT_TRUE(net_.drains());
        collect();
        check_end();
    }

private:
    // An operation with a buffer and a region to itself, so that any stray byte has one suspect.
    struct Job {
        std::size_t host;
        spindrift_op operation;
        Buffer content;
        std::unique_ptr<Buffer> local;  // freed at completion, so that ASan sees any later use
        std::vector<spindrift_piece> pieces;
        Buffer region;
        std::optional<Buffer> frozen;  // the region, from when nothing more may land
        bool revoked = false;
        bool disturbed = false;
        int completions = 0;
        int notifications = 0;
        std::uint16_t status = 0;
    };

    engine::Config draw_config(std::uint64_t seed) {
        engine::Config config = Network::small_config();
        config.seed = seed;
        config.limits.regions = 64;
        config.limits.packets = random_.chance(0.3) ? 1 : 4096;
        config.limits.notifications = random_.chance(0.3) ? 1 : 64;
        config.payload_mtu = 256 << random_.below(5);
        config.trimming = random_.chance(0.5);
        config.cancel_grace = random_.chance(0.3) ? 10us : 50ms;
        for (int draw = 0; draw < 2; ++draw) {
            const cc::ProgramPtr& program =
                cc::builtins()[random_.below(static_cast<std::uint32_t>(cc::builtins().size()))];
            (program->path != nullptr ? config.paths : config.controller) = program;
        }
        return config;
    }

    void act() {
        const std::uint32_t choice = random_.below(20);
        if (choice < 14 || jobs_.empty()) return post(random_.below(2), static_cast<spindrift_verb>(random_.below(8)));
        Job& job =
            jobs_[jobs_.size() - 1 - random_.below(static_cast<std::uint32_t>(std::min<std::size_t>(jobs_.size(), 4)))];
        if (choice < 17) {
            job.disturbed = true;
            net_[job.host].engine.cancel(job.operation.context, net_.now());
        } else if (choice < 19 && job.operation.verb <= SPINDRIFT_READ && !job.revoked) {
            job.disturbed = job.revoked = net_[1 - job.host].engine.revoke(job.operation.key);
            if (!job.frozen) job.frozen = job.region;
        } else {
            net_[job.host].stalled_until = net_.now() + Duration{random_.below(300'000)};
        }
    }

    void post(std::size_t host, spindrift_verb verb) {
        const std::size_t size = random_.below(std::array<std::uint32_t, 4>{20, 300, 9000, kLargest}[random_.below(4)]);
        Job& job = jobs_.emplace_back(Job{.host = host, .content = pattern(size, random_.next())});
        const bool fills = verb == SPINDRIFT_READ || verb == SPINDRIFT_RECEIVE;
        job.local = std::make_unique<Buffer>(fills ? Buffer(verb == SPINDRIFT_READ ? size : kLargest) : job.content);
        job.operation = transfer(verb, *job.local);
        if (verb <= SPINDRIFT_RECEIVE && random_.chance(0.3)) {
            for (std::size_t at = 0; at < job.local->size(); at += job.pieces.back().length) {
                job.pieces.push_back(
                    {job.local->data() + at, std::min<std::size_t>(random_.below(9000), job.local->size() - at), at});
            }
            job.operation = scattered(verb, job.pieces);
        }
        if (verb <= SPINDRIFT_READ) {
            job.region = fills ? job.content : Buffer(size);
            job.operation.key = net_.expose(job.region, 3, 1 - host);
        } else if (verb == SPINDRIFT_ATOMIC || verb == SPINDRIFT_FETCH_ATOMIC) {
            job.operation.key = counter_keys_[1 - host];
        }
        job.operation.context = jobs_.size() - 1;
        job.operation.value = verb == SPINDRIFT_WRITE_NOTIFY ? job.operation.context : 1;
        if (random_.chance(0.2)) job.operation.timeout_ns = 1 + random_.below(100'000);
        // Sends and receives are drawn apart, so some find no partner.
        if (job.operation.timeout_ns == 0 && (verb == SPINDRIFT_SEND || verb == SPINDRIFT_RECEIVE))
            job.operation.timeout_ns = 20'000'000;
        job.operation.traffic_class = static_cast<std::uint8_t>(random_.below(2));
        job.disturbed = job.operation.timeout_ns != 0;
        net_.post(job.operation, host, 1 - host);
    }

    void wait(Duration duration) {
        const Time end = net_.now() + duration;
        net_.run_until([&] { return collect(), false; }, duration);
        net_.run_for(end - net_.now());
        collect();
    }

    void collect() {
        for (const std::size_t host : {0, 1}) {
            for (const spindrift_completion& completion : std::exchange(net_[host].completions, {})) {
                if (completion.verb != SPINDRIFT_NOTIFICATION) {
                    complete(jobs_.at(completion.context), completion);
                    continue;
                }
                Job& job = jobs_.at(completion.value);
                ++job.notifications;
                EXPECT_TRUE(job.region == job.content);
            }
        }
    }

    void complete(Job& job, const spindrift_completion& completion) {
        ASSERT_EQ(++job.completions, 1);
        job.status = completion.status;
        if (job.status == SPINDRIFT_DEPENDENCY_FAILED) {
            EXPECT_TRUE(follows_fenced_failure(job));
        } else if (!job.disturbed) {
            EXPECT_EQ(job.status, SPINDRIFT_OK);
        }
        if (job.status < SPINDRIFT_CANCELLED_UNCONFIRMED && !job.frozen) job.frozen = job.region;
        if (job.status == SPINDRIFT_OK) check_success(job, completion);
        job.local.reset();
        job.pieces = std::vector<spindrift_piece>{};
    }

    bool follows_fenced_failure(const Job& job) const {
        bool failed = false;
        for (const Job& earlier : jobs_) {
            if (earlier.operation.context > job.operation.context) break;
            if (earlier.host != job.host || earlier.operation.verb == SPINDRIFT_RECEIVE) continue;
            if (earlier.operation.verb == SPINDRIFT_FENCE && failed) return true;
            failed |= earlier.status != SPINDRIFT_OK && earlier.operation.verb != SPINDRIFT_FENCE;
        }
        return false;
    }

    void check_success(Job& job, const spindrift_completion& completion) {
        const std::uint8_t verb = job.operation.verb;
        if (verb <= SPINDRIFT_READ) {
            EXPECT_TRUE(job.region == *job.local);
        } else if (verb == SPINDRIFT_FETCH_ATOMIC) {
            EXPECT_TRUE(fetched_[job.host].insert(completion.value).second);
        } else if (verb == SPINDRIFT_RECEIVE) {
            job.local->resize(completion.length);
            received_[1 - job.host].insert(*job.local);
        }
    }

    bool all_ended() const {
        return std::ranges::all_of(jobs_, [](const Job& job) { return job.completions > 0; });
    }

    void check_end() {
        std::array<std::uint64_t, 2> certain{};
        std::array<std::uint64_t, 2> doubtful{};
        std::array<std::size_t, 2> doubtful_sends{};
        for (const Job& job : jobs_) {
            SCOPED_TRACE(testing::Message() << "job " << job.operation.context << ", status " << job.status);
            const std::uint8_t verb = job.operation.verb;
            const int succeeded = job.status == SPINDRIFT_OK ? 1 : 0;
            const int unconfirmed = job.status >= SPINDRIFT_CANCELLED_UNCONFIRMED ? 1 : 0;
            EXPECT_TRUE(!job.frozen || *job.frozen == job.region);
            if (verb == SPINDRIFT_WRITE_NOTIFY) {
                EXPECT_GE(job.notifications, succeeded);
                EXPECT_LE(job.notifications, succeeded + unconfirmed);
            } else if (verb == SPINDRIFT_ATOMIC || verb == SPINDRIFT_FETCH_ATOMIC) {
                certain[1 - job.host] += succeeded;
                doubtful[1 - job.host] += unconfirmed;
            } else if (verb == SPINDRIFT_SEND && succeeded != 0) {
                EXPECT_FALSE(received_[job.host].extract(job.content).empty());
            } else if (verb == SPINDRIFT_SEND) {
                doubtful_sends[job.host] += unconfirmed;
            }
        }
        for (const std::size_t host : {0, 1}) {
            EXPECT_GE(word_at(counters_[host]), certain[host]);
            EXPECT_LE(word_at(counters_[host]), certain[host] + doubtful[host]);
            EXPECT_LE(received_[host].size(), doubtful_sends[host]);
        }
    }

    static constexpr std::uint32_t kLargest = 100'000;

    Random random_;
    Network net_;
    std::deque<Job> jobs_;
    std::array<Buffer, 2> counters_{Buffer(8), Buffer(8)};
    std::array<std::uint64_t, 2> counter_keys_{};
    std::array<std::set<std::uint64_t>, 2> fetched_;
    std::array<std::multiset<Buffer>, 2> received_;  // by sender
};

TEST(Properties, EveryOperationEndsOnceAndItsCompletionIsTrue) {
    const char* wanted = std::getenv("SPINDRIFT_TEST_SEEDS");
    const std::uint64_t seeds = wanted != nullptr ? std::stoull(wanted) : 200;
    for (std::uint64_t seed = 1; seed <= seeds && !HasFailure(); ++seed) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        Scenario{seed}.run();
    }
}

}  // namespace
}  // namespace spindrift::test
