#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <optional>
#include <random>

#include "harness.hpp"
#include "tests/support/process.hpp"

namespace spindrift::nccl::harness {
namespace {

using Bytes = std::vector<unsigned char>;
using Nccl = Communicator<12>;

constexpr std::size_t kLarge = 100'000;

Bytes pattern(std::size_t size, std::size_t seed) {
    Bytes bytes(size);
    for (std::size_t i = 0; i < size; i += 61) bytes[i] = static_cast<unsigned char>(1 + seed + i / 61);
    return bytes;
}

template <typename Call>
::testing::AssertionResult fails(Result result, std::string_view cause, Call call) {
    try {
        call();
    } catch (const Refusal& refusal) {
        if (refusal.result == result && std::string_view{refusal.what()}.find(cause) != cause.npos)
            return ::testing::AssertionSuccess();
        return ::testing::AssertionFailure() << static_cast<int>(refusal.result) << ": " << refusal.what();
    }
    return ::testing::AssertionFailure() << "it succeeded";
}

// A connection with both ends here.
struct Link {
    explicit Link(Nccl& communicator) : nccl{communicator} {
        Handle handle{};
        void* const listener = nccl.listen(handle);
        sender = nccl.connect(handle);
        receiver = nccl.accept(listener);
    }
    Link(const Link&) = delete;
    ~Link() {
        close_sender();
        close_receiver();
    }

    void close_sender() { EXPECT_EQ(nccl.table.close_sender(std::exchange(sender, nullptr)), Result::success); }
    void close_receiver() { EXPECT_EQ(nccl.table.close_receiver(std::exchange(receiver, nullptr)), Result::success); }
    void* send(Bytes& bytes, int tag = 0) { return nccl.send(sender, nccl.lend(sender, bytes, tag)); }
    void* receive(Bytes& bytes, int tag = 0) { return nccl.receive(receiver, nccl.lend(receiver, bytes, tag)); }

    Nccl& nccl;
    void* sender;
    void* receiver;
};

// Two connections with another process.
struct Echo {
    Echo(Nccl& communicator, int version, std::string_view settings = "") : nccl{communicator} {
        Handle handle{};
        void* const listener = nccl.listen(handle);
        process.emplace(
            testing::words(fmt::format("env SPINDRIFT_INTERFACE=lo SPINDRIFT_TELEMETRY=off {} {} {} {}", settings,
                                       testing::build_path("tests/nccl/echo"), version, text_of(handle))));
        receiver = nccl.accept(listener);
        nccl.finish(nccl.receive(receiver, nccl.lend(receiver, handle)));
        sender = nccl.connect(handle);
    }
    ~Echo() {
        nccl.table.close_sender(sender);
        nccl.table.close_receiver(receiver);
    }

    void expect_back(std::size_t size) {
        Bytes out = pattern(size, size);
        Bytes back(size + 10);
        void* const received = nccl.receive(receiver, nccl.lend(receiver, back));
        nccl.finish(nccl.send(sender, nccl.lend(sender, out)));
        back.resize(nccl.finish(received)[0]);
        EXPECT_TRUE(back == out) << size;
    }

    Nccl& nccl;
    std::optional<testing::Process> process;
    void* sender;
    void* receiver;
};

// Keeps as many random groups under way as the plug-in takes. The sends of each group go in a random order.
void stream(Nccl& nccl, unsigned seed, std::size_t groups) {
    struct Group {
        std::vector<Bytes> out, in;
        std::vector<int> order;
        std::vector<void*> sends;
        void* receive = nullptr;
    };
    std::mt19937 random{seed};
    std::vector<Group> all(groups);
    for (Group& group : all) {
        for (int tag = 0, count = 1 + static_cast<int>(random() % 8); tag < count; ++tag) {
            group.out.push_back(pattern(random() % 8 == 0 ? random() % 50'000 : random() % 200, random()));
            group.in.emplace_back(group.out.back().size() + random() % 2);
            group.order.push_back(tag);
        }
        std::ranges::shuffle(group.order, random);
    }

    Link link{nccl};
    std::size_t received = 0, sent = 0, receives_done = 0, sends_done = 0, parts_done = 0;
    const auto post_receive = [&](Group& group) {
        std::vector<Buffer> buffers;
        for (Bytes& bytes : group.in)
            buffers.push_back(nccl.lend(link.receiver, bytes, static_cast<int>(buffers.size())));
        return (group.receive = nccl.receive(link.receiver, buffers)) != nullptr;
    };
    const auto post_sends = [&](Group& group) {
        for (const int tag : std::span{group.order}.subspan(group.sends.size())) {
            void* const request = link.send(group.out[tag], tag);
            if (request == nullptr) return false;
            group.sends.push_back(request);
        }
        return true;
    };
    until([&] {
        while (received < groups && random() % 16 != 0 && post_receive(all[received])) ++received;
        while (sent < groups && random() % 16 != 0 && post_sends(all[sent])) ++sent;
        if (Sizes sizes{}; receives_done < received && nccl.test(all[receives_done].receive, sizes.data())) {
            Group& group = all[receives_done++];
            for (std::size_t tag = 0; tag < group.in.size(); ++tag) group.in[tag].resize(sizes[tag]);
            EXPECT_TRUE(group.in == group.out) << "seed " << seed << ", group " << receives_done;
        }
        while (sends_done < sent && nccl.test(all[sends_done].sends[parts_done])) {
            if (++parts_done == all[sends_done].sends.size()) ++sends_done, parts_done = 0;
        }
        return receives_done == groups && sends_done == groups;
    });
}

// The plug-in reads its settings as its first communicator begins.
class Plugin : public ::testing::Test {
protected:
    Plugin() {
        set("SPINDRIFT_INTERFACE", "lo");
        set("SPINDRIFT_TELEMETRY", "off");
    }
    ~Plugin() override {
        for (const char* name : names_) unsetenv(name);
    }

    void set(const char* name, const char* value) {
        setenv(name, value, 1);
        names_.push_back(name);
    }

private:
    std::vector<const char*> names_;
};

TEST_F(Plugin, OffersOneDeviceForHostMemory) {
    Nccl nccl;
    int devices = 0;
    Properties<12> properties{};
    check(nccl.table.devices(&devices));
    check(nccl.table.properties(0, &properties));
    EXPECT_EQ(devices, 1);
    EXPECT_STREQ(nccl.table.name, "spindrift");
    EXPECT_EQ(properties.kinds_of_memory, kHostMemory);
    EXPECT_EQ(properties.pci_path, nullptr);
    EXPECT_GT(properties.megabits_per_second, 0);
    EXPECT_EQ(properties.most_collective_bytes, 1U << 30);
}

TEST_F(Plugin, ServesEveryVersionBetweenProcesses) {
    Nccl nccl;
    for (int version = 8; version <= 12; ++version) {
        Echo echo{nccl, version};
        for (const std::size_t size : {1, 1 << 20, 16'385, 0}) echo.expect_back(size);
        const testing::Outcome outcome = echo.process->wait();
        EXPECT_TRUE(outcome.status == 0 && outcome.prints("spindrift takes groups of 8")) << outcome;
    }
}

TEST_F(Plugin, SurvivesLossAndReordering) {
    Nccl nccl{2};
    Echo echo{nccl, 12, "SPINDRIFT_LOSS=0.02 SPINDRIFT_REORDER=0.1"};
    for (std::size_t size = 1; size < 500'000; size += size / 2 + 1) echo.expect_back(size);
    echo.expect_back(0);
    EXPECT_EQ(echo.process->wait().status, 0);
}

// No other thread or process could bring on what these calls ask for.
TEST_F(Plugin, NothingBlocks) {
    Nccl nccl;
    Handle handle{};
    void* const listener = nccl.listen(handle);
    void* receiver = &handle;
    check(nccl.table.accept(listener, &receiver, nullptr));
    EXPECT_EQ(receiver, nullptr);

    Bytes out = pattern(kLarge, 1), in(kLarge);
    void* const sender = nccl.connect(handle);
    void* const sent = nccl.send(sender, nccl.lend(sender, out));
    EXPECT_FALSE(nccl.test(sent));
    receiver = nccl.accept(listener);
    void* const received = nccl.receive(receiver, nccl.lend(receiver, in));
    EXPECT_EQ(nccl.finish(sent)[0], kLarge);
    EXPECT_EQ(nccl.finish(received)[0], kLarge);
    EXPECT_TRUE(in == out);
    EXPECT_FALSE(nccl.test(nccl.receive(receiver, nccl.lend(receiver, in))));

    void* flush = &handle;
    check(nccl.table.flush(receiver, 0, nullptr, nullptr, nullptr, &flush));
    EXPECT_EQ(flush, nullptr);
    check(nccl.table.close_sender(sender));
    check(nccl.table.close_receiver(receiver));
}

TEST_F(Plugin, Takes32FullGroupsAtOnceAndMatchesThemInOrder) {
    Nccl nccl;
    Link link{nccl};
    std::vector<Bytes> out, in(256, Bytes(20'000));
    std::vector<void*> receives, sends;
    for (std::size_t group = 0; group < 32; ++group) {
        std::vector<Buffer> buffers;
        for (int i = 0; i < 8; ++i) buffers.push_back(nccl.lend(link.receiver, in[8 * group + i], i - 1));
        ASSERT_NE(receives.emplace_back(nccl.receive(link.receiver, buffers)), nullptr);
    }
    EXPECT_EQ(link.receive(in[0]), nullptr);
    for (std::size_t i = 0; i < 256; ++i) out.push_back(pattern(20'000, i));
    for (int i = 0; i < 256; ++i) ASSERT_NE(sends.emplace_back(link.send(out[i ^ 7], (i ^ 7) % 8 - 1)), nullptr);
    EXPECT_EQ(link.send(out[0]), nullptr);

    std::ranges::reverse(receives);
    for (void* request : receives) EXPECT_EQ(nccl.finish(request)[7], 20'000);
    for (void* request : sends) nccl.finish(request);
    EXPECT_TRUE(in == out);
    EXPECT_NE(link.receive(in[0]), nullptr);
}

TEST_F(Plugin, ServesSeveralThreadsAndCommunicators) {
    std::vector<std::future<void>> threads;
    for (unsigned number = 0; number < 4; ++number) {
        threads.push_back(std::async(std::launch::async, [number] {
            Nccl nccl{static_cast<int>(number)};
            for (unsigned round = 0; round < 3; ++round) stream(nccl, 10 * number + round, 50);
        }));
    }
    for (auto& thread : threads) thread.get();
}

TEST_F(Plugin, FailsWhenTheEndpointIsFull) {
    set("SPINDRIFT_MAX_OPERATIONS", "64");
    Nccl nccl;
    Bytes bytes(8);
    {
        Link link{nccl};
        const std::vector<Buffer> group(8, nccl.lend(link.receiver, bytes));
        EXPECT_TRUE(fails(Result::system_error, "raise max-operations", [&] {
            while (nccl.receive(link.receiver, group) != nullptr) continue;
        }));
    }
    Link next{nccl};
    next.send(bytes);
    EXPECT_EQ(nccl.finish(next.receive(bytes))[0], 8);
}

TEST_F(Plugin, RefusesASendLargerThanItsReceive) {
    Nccl nccl;
    Link link{nccl};
    Bytes out(9), in(8);
    link.receive(in);
    EXPECT_TRUE(fails(Result::invalid_usage, "9 bytes met a smaller receive", [&] { nccl.finish(link.send(out)); }));
}

TEST_F(Plugin, KeepsWhatWasSentBeforeTheSenderClosed) {
    Nccl nccl;
    Link link{nccl};
    Bytes out = pattern(100, 1), in(100);
    void* const received = link.receive(in);
    nccl.finish(link.send(out));
    link.close_sender();
    const Link later{nccl};  // by whose hello the farewell has come
    nccl.finish(received);
    EXPECT_EQ(in, out);
    EXPECT_TRUE(fails(Result::remote_error, "the sender has closed", [&] { nccl.finish(link.receive(in)); }));
}

TEST_F(Plugin, FailsWhatWaitsForAnEndThatHasClosed) {
    Nccl nccl;
    Bytes bytes(kLarge);
    Link first{nccl}, second{nccl};
    void* const sent = first.send(bytes);
    void* const received = second.receive(bytes);
    first.close_receiver();
    second.close_sender();
    EXPECT_TRUE(fails(Result::remote_error, "the receiver has closed", [&] { nccl.finish(sent); }));
    EXPECT_TRUE(fails(Result::remote_error, "the sender has closed", [&] { nccl.finish(received); }));

    Handle handle{};
    check(nccl.table.close_listener(nccl.listen(handle)));
    void* const late = nccl.connect(handle);
    EXPECT_TRUE(fails(Result::remote_error, "closed", [&] { nccl.finish(nccl.send(late, nccl.lend(late, bytes))); }));
    check(nccl.table.close_sender(late));
}

// Offers that stayed would fill the room for waiting messages, and watches that stayed the room for operations.
TEST_F(Plugin, KeepsNothingOfClosedConnections) {
    set("SPINDRIFT_UNEXPECTED_MEMORY", "128KiB");
    set("SPINDRIFT_MAX_OPERATIONS", "128");
    set("SPINDRIFT_MAX_REGIONS", "32");
    Nccl nccl;
    Bytes out(8), in(8);
    for (int round = 0; round < 400; ++round) {
        Link link{nccl};
        void* const received = link.receive(in);
        link.receive(in);
        if (round % 2 == 0) {
            link.send(out);
            nccl.finish(received);
        }
        link.close_sender();
        if (round % 4 == 0) link.receive(in);
    }
    Link last{nccl};
    void* const sent = last.send(out);
    nccl.finish(last.receive(in));
    EXPECT_EQ(nccl.finish(sent)[0], 8);
}

// When a job aborts, NCCL deregisters its buffers, frees them, and only then closes the connections.
TEST_F(Plugin, LetsGoOfDeregisteredMemory) {
    Nccl nccl;
    Link link{nccl};
    Bytes idle(8), in(100), out = pattern(100, 1);
    const Buffer buffer = nccl.lend(link.receiver, in);
    void* const received = nccl.receive(link.receiver, buffer);
    check(nccl.table.deregister_memory(link.receiver, nccl.lend(link.receiver, idle).memory));
    EXPECT_FALSE(nccl.test(received));
    check(nccl.table.deregister_memory(link.receiver, buffer.memory));
    EXPECT_TRUE(fails(Result::remote_error, "closed", [&] { nccl.finish(link.send(out)); }));
    EXPECT_EQ(in, Bytes(100));
    EXPECT_TRUE(fails(Result::invalid_usage, "deregistered", [&] { nccl.test(received); }));
}

TEST_F(Plugin, ReportsAKilledProcess) {
    Nccl nccl;
    Bytes in(8), out(kLarge);
    Echo echo{nccl, 12};
    echo.expect_back(1 << 20);
    echo.process->signal(SIGSTOP);
    void* const received = nccl.receive(echo.receiver, nccl.lend(echo.receiver, in));
    void* const sent = nccl.send(echo.sender, nccl.lend(echo.sender, out, 1));
    echo.process->signal(SIGKILL);
    EXPECT_TRUE(fails(Result::system_error, "connection from 127.", [&] { nccl.finish(received); }));
    EXPECT_TRUE(fails(Result::system_error, "connection to 127.", [&] { nccl.finish(sent); }));
}

TEST_F(Plugin, NamesWhatIsWrong) {
    EXPECT_TRUE(fails(Result::invalid_usage, "0 to 3, not 96", [] { Nccl{96}; }));
    {
        Nccl nccl;
        Link link{nccl};
        void* memory = nullptr;
        Properties<12> properties{};
        const auto wrong = [](std::string_view cause, auto call) { return fails(Result::invalid_usage, cause, call); };
        EXPECT_TRUE(wrong("not from this plug-in", [&] { nccl.connect({}); }));
        EXPECT_TRUE(wrong("no device 1", [&] { check(nccl.table.properties(1, &properties)); }));
        EXPECT_TRUE(
            wrong("host memory", [&] { check(nccl.table.register_memory(link.sender, &link, 8, 2, &memory)); }));
        EXPECT_TRUE(wrong("1 to 8 buffers", [&] { nccl.receive(link.receiver, std::vector<Buffer>(9)); }));
        EXPECT_TRUE(wrong("not 2147483648",
                          [&] { check(nccl.table.send(link.sender, &link, 1U << 31, 0, nullptr, nullptr, &memory)); }));
    }
    set("SPINDRIFT_PEER_TIMEOUT", "soon");
    EXPECT_TRUE(fails(Result::invalid_usage, "soon", [] { Nccl{}; }));
}

}  // namespace
}  // namespace spindrift::nccl::harness
