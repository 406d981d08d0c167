#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <array>
#include <thread>

#include "tests/libfabric/rank.hpp"

// Libfabric 2 warns of sets and of asynchronous insertion, which programs still use.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace spindrift::testing {
namespace {

sockaddr_in socket_at(const char* host, std::uint16_t port) { return {AF_INET, htons(port), {inet_addr(host)}}; }

std::string spelled(const Rank& rank, fi_addr_t address) {
    sockaddr_in name{};
    std::size_t size = sizeof name;
    must(fi_av_lookup(rank.addresses.get(), address, &name, &size));
    std::array<char, 64> text{};
    size = text.size();
    return fi_av_straddr(rank.addresses.get(), &name, text.data(), &size);
}

Owned<fid_eq> open_events(const Rank& rank) {
    fi_eq_attr attributes{.flags = FI_WRITE, .wait_obj = FI_WAIT_FD};
    fid_eq* events = nullptr;
    must(fi_eq_open(rank.fabric.get(), &attributes, &events, nullptr));
    return Owned<fid_eq>{events};
}

bool turns_readable(fid* object, int timeout_ms) {
    pollfd waiting{-1, POLLIN, 0};
    must(fi_control(object, FI_GETWAIT, &waiting.fd));
    return poll(&waiting, 1, timeout_ms) == 1;
}

TEST(AddressVector, FillsTheLowestIndicesAndNamesTheBadAddress) {
    const Rank rank{FI_MSG};
    const std::array names{socket_at("127.9.0.1", 9), sockaddr_in{}, socket_at("127.9.0.2", 9)};
    std::array<fi_addr_t, 3> addresses{};
    std::array<int, 3> errors{-1, -1, -1};
    EXPECT_EQ(fi_av_insert(rank.addresses.get(), names.data(), 3, addresses.data(), FI_SYNC_ERR, errors.data()), 2);
    EXPECT_EQ(addresses, (std::array<fi_addr_t, 3>{0, FI_ADDR_NOTAVAIL, 1}));
    EXPECT_EQ(errors, (std::array{0, FI_EINVAL, 0}));

    EXPECT_EQ(fi_av_remove(rank.addresses.get(), addresses.data(), 1, 0), 0);
    EXPECT_EQ(fi_inject(rank.endpoint.get(), "", 0, 0), -FI_EINVAL);
    std::array<fi_addr_t, 4> range{};
    EXPECT_EQ(fi_av_insertsym(rank.addresses.get(), "127.9.0.255", 2, "5000", 2, range.data(), 0, nullptr), 4);
    EXPECT_EQ(range, (std::array<fi_addr_t, 4>{0, 2, 3, 4}));
    EXPECT_EQ(spelled(rank, 1), "fi_sockaddr_in://127.9.0.2:9");
    EXPECT_EQ(spelled(rank, 4), "fi_sockaddr_in://127.9.1.0:5001");
}

TEST(AddressVector, RefusesANameFromTheLoopbackOfAnotherHost) {
    const Rank rank{FI_MSG};
    std::string name = rank.name();
    name.back() ^= 1;
    int error = 0;
    EXPECT_EQ(fi_av_insert(rank.addresses.get(), name.data(), 1, nullptr, FI_SYNC_ERR, &error), 0);
    EXPECT_EQ(error, FI_EHOSTUNREACH);
}

TEST(AddressVector, ReportsAnAsynchronousInsertionAfterItsErrors) {
    const Rank rank{FI_MSG};
    const Owned<fid_eq> events = open_events(rank);
    fi_av_attr attributes{.flags = FI_EVENT};
    fid_av* opened = nullptr;
    ASSERT_EQ(fi_av_open(rank.domain.get(), &attributes, &opened, nullptr), 0);
    const Owned<fid_av> addresses{opened};
    const std::array names{socket_at("127.9.0.1", 9), sockaddr_in{}};
    EXPECT_EQ(fi_av_insert(opened, names.data(), 2, nullptr, 0, nullptr), -FI_ENOEQ);
    ASSERT_EQ(fi_av_bind(opened, &events->fid, 0), 0);
    ASSERT_EQ(fi_av_insert(opened, names.data(), 2, nullptr, 0, &attributes), 0);

    std::uint32_t event = 0;
    fi_eq_entry entry{};
    fi_eq_err_entry error{};
    EXPECT_EQ(fi_eq_sread(events.get(), &event, &entry, sizeof entry, kPatienceMs, 0), -FI_EAVAIL);
    EXPECT_EQ(fi_eq_readerr(events.get(), &error, 0), ssize_t{sizeof error});
    EXPECT_EQ(std::tie(error.data, error.err), std::tuple(1U, FI_EINVAL));
    EXPECT_EQ(fi_eq_read(events.get(), &event, &entry, sizeof entry, 0), ssize_t{sizeof entry});
    EXPECT_EQ(std::tie(event, entry.fid, entry.context, entry.data),
              std::tuple(FI_AV_COMPLETE, &opened->fid, &attributes, 1U));
}

TEST(EventQueue, CarriesTheProgramsEventsAndWakesItsDescriptor) {
    const Rank rank{FI_MSG};
    const Owned<fid_eq> events = open_events(rank);
    fid* handle = &events->fid;
    std::uint32_t event = 0;
    fi_eq_entry entry{.data = 7};
    EXPECT_EQ(fi_eq_sread(events.get(), &event, &entry, sizeof entry, 5, 0), -FI_EAGAIN);
    EXPECT_EQ(fi_trywait(rank.fabric.get(), &handle, 1), 0);
    EXPECT_FALSE(turns_readable(handle, 0));

    EXPECT_EQ(fi_eq_write(events.get(), FI_NOTIFY, &entry, sizeof entry, 0), ssize_t{sizeof entry});
    EXPECT_TRUE(turns_readable(handle, 0));
    EXPECT_EQ(fi_trywait(rank.fabric.get(), &handle, 1), -FI_EAGAIN);
    EXPECT_EQ(fi_eq_read(events.get(), &event, &entry, 1, 0), -FI_ETOOSMALL);
    for (const std::uint64_t flags : {FI_PEEK, 0ULL}) {
        entry = {};
        EXPECT_EQ(fi_eq_read(events.get(), &event, &entry, sizeof entry, flags), ssize_t{sizeof entry});
        EXPECT_EQ(entry.data, 7U);
    }
    EXPECT_EQ(fi_eq_read(events.get(), &event, &entry, sizeof entry, 0), -FI_EAGAIN);
}

TEST(CompletionQueue, ASignalEndsABlockingRead) {
    const Rank rank{FI_MSG};
    const std::jthread signaller{[&] { fi_cq_signal(rank.queue.get()); }};
    fi_cq_tagged_entry entry{};
    EXPECT_EQ(fi_cq_sread(rank.queue.get(), &entry, 1, nullptr, -1), -FI_EAGAIN);
}

TEST(CompletionQueue, WakesItsDescriptorWithoutACallFromTheProgram) {
    const Rank rank{ask(hints_for(FI_MSG)), {.wait = FI_WAIT_FD}};
    const fi_addr_t self = rank.add(rank);
    fid* handle = &rank.queue->fid;
    for (char byte = 0; byte < 3; ++byte) {
        char received = -1;
        ASSERT_EQ(fi_recv(rank.endpoint.get(), &received, 1, nullptr, 0, nullptr), 0);
        ASSERT_EQ(fi_trywait(rank.fabric.get(), &handle, 1), 0);
        EXPECT_FALSE(turns_readable(handle, 0));
        ASSERT_EQ(fi_inject(rank.endpoint.get(), &byte, 1, self), 0);
        EXPECT_TRUE(turns_readable(handle, kPatienceMs));
        EXPECT_EQ(rank.next().len, 1U);
        EXPECT_EQ(received, byte);
    }
}

TEST(Sets, NameWhatHasNews) {
    Rank rank{FI_MSG};
    fi_wait_attr any{.wait_obj = FI_WAIT_UNSPEC};
    fid_wait* waits = nullptr;
    ASSERT_EQ(fi_wait_open(rank.fabric.get(), &any, &waits), 0);
    fi_cntr_attr in_set{.wait_obj = FI_WAIT_SET, .wait_set = waits};
    fid_cntr* counter = nullptr;
    ASSERT_EQ(fi_cntr_open(rank.domain.get(), &in_set, &counter, nullptr), 0);
    std::uint64_t word = 0;
    Owned<fid_mr> region = rank.expose(&word, sizeof word, FI_REMOTE_WRITE);
    ASSERT_EQ(fi_mr_bind(region.get(), &counter->fid, FI_REMOTE_WRITE), 0);
    EXPECT_EQ(fi_wait(waits, 5), -FI_ETIMEDOUT);

    const Rank writer{FI_RMA};
    fi_poll_attr plain{};
    fid_poll* polls = nullptr;
    ASSERT_EQ(fi_poll_open(writer.domain.get(), &plain, &polls), 0);
    ASSERT_EQ(fi_poll_add(polls, &writer.queue->fid, 0), 0);
    void* context = nullptr;
    EXPECT_EQ(fi_poll(polls, &context, 1), 0);

    ASSERT_EQ(fi_write(writer.endpoint.get(), "x", 1, nullptr, writer.add(rank), 0, region->key, nullptr), 0);
    EXPECT_EQ(fi_wait(waits, kPatienceMs), 0);
    EXPECT_EQ(fi_cntr_read(counter), 1U);
    EXPECT_EQ(retry([&] { return fi_poll(polls, &context, 1) == 0 ? -FI_EAGAIN : 0; }), 0);
    EXPECT_EQ(context, &writer.queue);

    EXPECT_EQ(fi_poll_del(polls, &writer.queue->fid, 0), 0);
    EXPECT_EQ(fi_close(&waits->fid), -FI_EBUSY);
    EXPECT_EQ(fi_close(&counter->fid), -FI_EBUSY);
    region.reset();
    for (fid* const each : {&polls->fid, &counter->fid, &waits->fid}) EXPECT_EQ(fi_close(each), 0);
}

TEST(Counter, IsSetAddedToAndWaitedFor) {
    Rank rank{FI_MSG};
    fid_cntr* const counter = rank.open_counter();
    EXPECT_EQ(
        fi_cntr_set(counter, 5) + fi_cntr_add(counter, 2) + fi_cntr_seterr(counter, 1) + fi_cntr_adderr(counter, 2), 0);
    EXPECT_EQ(fi_cntr_read(counter), 7U);
    EXPECT_EQ(fi_cntr_readerr(counter), 3U);
    EXPECT_EQ(fi_cntr_wait(counter, 7, 0), 0);
    EXPECT_EQ(fi_cntr_wait(counter, 8, 5), -FI_ETIMEDOUT);
}

TEST(Endpoint, SaysWhatIsMissingOrOutOfOrder) {
    const Rank rank{FI_MSG};
    fid_ep* opened = nullptr;
    ASSERT_EQ(fi_endpoint(rank.domain.get(), rank.info.get(), &opened, nullptr), 0);
    const Owned<fid_ep> endpoint{opened};
    std::string taken = rank.name();
    EXPECT_EQ(fi_setname(&opened->fid, taken.data(), taken.size()), -FI_EADDRINUSE);
    std::size_t size = 0;
    EXPECT_EQ(fi_getname(&opened->fid, nullptr, &size), -FI_ETOOSMALL);
    EXPECT_EQ(size, sizeof(sockaddr_in));

    EXPECT_EQ(fi_inject(opened, "", 0, 0), -FI_EOPBADSTATE);
    EXPECT_EQ(fi_enable(opened), -FI_ENOAV);
    EXPECT_EQ(fi_ep_bind(opened, &Rank{FI_MSG}.addresses->fid, 0), -FI_EDOMAIN);
    ASSERT_EQ(fi_ep_bind(opened, &rank.addresses->fid, 0), 0);
    EXPECT_EQ(fi_enable(opened), -FI_ENOCQ);
    EXPECT_EQ(fi_ep_bind(rank.endpoint.get(), &rank.queue->fid, FI_RECV), -FI_EOPBADSTATE);
    EXPECT_EQ(fi_tinject(rank.endpoint.get(), "", 0, rank.add(rank), 0), -FI_EOPNOTSUPP);
    for (fid* const used : {&rank.queue->fid, &rank.addresses->fid, &rank.domain->fid})
        EXPECT_EQ(fi_close(used), -FI_EBUSY);
}

}  // namespace
}  // namespace spindrift::testing
