// What programs for later releases of libfabric meet. tests/frameworks/mpi.sh runs real ones, on libfabric 2.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <rdma/providers/fi_prov.h>

#include "tests/libfabric/rank.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

TEST(Versions, AllOfTheSecondAreServed) {
    void* const library = dlopen(build_path("libspindrift-fi.so").c_str(), RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    const fi_provider& provider = *reinterpret_cast<fi_provider* (*)()>(dlsym(library, "fi_prov_ini"))();
    EXPECT_GE(provider.fi_version, FI_VERSION(2, 99));
    EXPECT_LT(provider.fi_version, FI_VERSION(3, 0));
}

TEST(Versions, AnErrorNamesItsSourceOnlyWhereTheEntryHasRoomForThat) {
    for (const std::uint32_t version : {FI_VERSION(1, 19), FI_VERSION(1, 20), FI_VERSION(2, 6)}) {
        Info info = ask(hints_for(FI_MSG | FI_SOURCE));
        info->fabric_attr->api_version = version;
        const Rank self{std::move(info)};
        const fi_addr_t address = self.add(self);
        ASSERT_EQ(fi_recv(self.endpoint.get(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr), 0);
        ASSERT_EQ(fi_inject(self.endpoint.get(), "x", 1, address), 0);
        ASSERT_EQ(retry([&] { return fi_cq_read(self.queue.get(), nullptr, 0); }), -FI_EAVAIL);

        struct {
            std::uint64_t as_in_1_17[10];
            fi_addr_t source;
        } entry{.source = 99};
        ASSERT_EQ(self.queue->ops->readerr(self.queue.get(), reinterpret_cast<fi_cq_err_entry*>(&entry), 0), 1);
        EXPECT_EQ(entry.source, version >= FI_VERSION(1, 20) ? address : 99);
    }
}

TEST(Versions, AnEndpointTellsItsSizesAsOptions) {
    constexpr int kMaxTaggedSize = 13;
    constexpr int kInjectRmaSize = 18;
    const Rank self{FI_TAGGED | FI_RMA};
    const auto option = [&](int name) {
        std::size_t value = 0;
        std::size_t size = sizeof value;
        must(fi_getopt(&self.endpoint->fid, FI_OPT_ENDPOINT, name, &value, &size));
        return value;
    };
    EXPECT_EQ(option(kMaxTaggedSize), self.info->ep_attr->max_msg_size);
    EXPECT_EQ(option(kInjectRmaSize), self.info->tx_attr->inject_size);
}

}  // namespace
}  // namespace spindrift::testing
