#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>

#include "tests/libfabric/rank.hpp"

namespace spindrift::testing {
namespace {

std::string text_of(const void* address) {
    const auto& socket = *static_cast<const sockaddr_in*>(address);
    return inet_ntoa(socket.sin_addr) + (':' + std::to_string(ntohs(socket.sin_port)));
}

TEST(Info, GivesOnlyTheKindsOfTransferThatAreAskedFor) {
    constexpr std::uint64_t kPrimary = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV;
    for (const std::uint64_t caps : {FI_MSG, FI_TAGGED | FI_DIRECTED_RECV, FI_RMA | FI_ATOMIC}) {
        const Info info = ask(hints_for(caps));
        ASSERT_TRUE(info);
        EXPECT_EQ(info->caps & kPrimary, caps);
        EXPECT_EQ(info->rx_attr->caps & kPrimary, caps);
        EXPECT_EQ((info->tx_attr->caps | info->rx_attr->caps) & ~info->caps, 0U);
        EXPECT_EQ(info->mode, 0U);
        EXPECT_EQ(info->next != nullptr, caps == FI_MSG);  // for datagrams
    }
    EXPECT_EQ(ask(hints_for(0))->caps & kPrimary, kPrimary);
    EXPECT_EQ(ask(hints_for(FI_MSG | FI_SEND))->caps & FI_RECV, 0U);
}

TEST(Info, RefusesEachHintThatItCannotMeet) {
    const std::vector<void (*)(fi_info&)> faults{
        [](fi_info& hints) { hints.caps |= FI_HMEM; },
        [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IB; },
        [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; },
        [](fi_info& hints) { hints.ep_attr->type = FI_EP_DGRAM; },  // with FI_RMA
        [](fi_info& hints) { hints.ep_attr->max_msg_size = 1ULL << 32; },
        [](fi_info& hints) { hints.ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT; },
        [](fi_info& hints) { hints.tx_attr->msg_order = FI_ORDER_RAW; },
        [](fi_info& hints) { hints.tx_attr->comp_order = kOrderStrict; },
        [](fi_info& hints) { hints.tx_attr->inject_size = 257; },
        [](fi_info& hints) { hints.tx_attr->op_flags = FI_COMMIT_COMPLETE; },
        [](fi_info& hints) { hints.rx_attr->iov_limit = 5; },
        [](fi_info& hints) { hints.domain_attr->name = strdup("eth0"); },
        [](fi_info& hints) { hints.domain_attr->caps = FI_SHARED_AV; },
        [](fi_info& hints) { hints.domain_attr->cq_data_size = 9; },
        [](fi_info& hints) { hints.domain_attr->mr_mode = kMrBasic; },
    };
    for (std::size_t i = 0; i < faults.size(); ++i) {
        const Info hints = hints_for(FI_MSG | FI_RMA);
        faults[i](*hints);
        EXPECT_FALSE(ask(hints)) << i;
    }
    EXPECT_FALSE(ask(hints_for(FI_MSG), "127.0.0.1", "70000"));
    EXPECT_FALSE(ask(hints_for(FI_MSG), "localhost", "7000", FI_NUMERICHOST));
}

TEST(Info, TakesItsOwnAnswerAsHints) {
    const Info first = ask(hints_for(0), "127.0.0.1", "7000");
    const Info second = ask(first);
    ASSERT_TRUE(second);
    const std::string text = fi_tostr(first.get(), FI_TYPE_INFO);
    EXPECT_EQ(fi_tostr(second.get(), FI_TYPE_INFO), text);
}

TEST(Info, TurnsNodeAndServiceIntoAddresses) {
    const Info client = ask(hints_for(FI_MSG), "localhost", "9228");
    EXPECT_EQ(client->addr_format, FI_SOCKADDR_IN);
    EXPECT_EQ(text_of(client->dest_addr), "127.0.0.1:9228");
    EXPECT_EQ(text_of(client->src_addr), "0.0.0.0:0");
    const Info server = ask(hints_for(FI_MSG), nullptr, "9228", FI_SOURCE);
    EXPECT_EQ(text_of(server->src_addr), "0.0.0.0:9228");
    EXPECT_EQ(server->dest_addr, nullptr);
    EXPECT_EQ(text_of(ask(hints_for(FI_MSG), "fi_sockaddr_in://127.0.0.7:80")->dest_addr), "127.0.0.7:80");
}

TEST(Info, NeedsNoModeOfRegistration) {
    for (const int mode : {0, kMrScalable, FI_MR_PROV_KEY}) {
        const Info hints = hints_for(FI_RMA);
        hints->domain_attr->mr_mode = mode;
        EXPECT_EQ(ask(hints)->domain_attr->mr_mode, mode);
    }
}

TEST(Info, NothingStartsBeforeADomainOpensOrStaysAfterItCloses) {
    const auto descriptors = [] { return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}); };
    const auto before = descriptors();
    const Info info = ask(hints_for(FI_MSG));
    fid_fabric* fabric = nullptr;
    ASSERT_EQ(fi_fabric(info->fabric_attr, &fabric, nullptr), 0);
    EXPECT_EQ(descriptors(), before);

    fid_domain* domain = nullptr;
    ASSERT_EQ(fi_domain(fabric, info.get(), &domain, nullptr), 0);
    EXPECT_GT(descriptors(), before);
    EXPECT_EQ(fi_close(&fabric->fid), -FI_EBUSY);
    EXPECT_EQ(fi_close(&domain->fid), 0);
    EXPECT_EQ(descriptors(), before);
    EXPECT_EQ(fi_close(&fabric->fid), 0);
}

}  // namespace
}  // namespace spindrift::testing
