#include <gtest/gtest.h>

#include <array>

#include "tests/libfabric/server.hpp"

namespace spindrift::testing {
namespace {

constexpr std::uint64_t kCaps = FI_MSG | FI_TAGGED | FI_RMA;
constexpr std::uint64_t kBoth = FI_REMOTE_READ | FI_REMOTE_WRITE;

// Separate buffers of these sizes, which hold `bytes` between them.
struct Scattered {
    Scattered(const std::vector<std::size_t>& sizes, std::string bytes = {}) {
        for (const std::size_t size : sizes) {
            buffers.push_back(bytes.substr(0, size));
            buffers.back().resize(size, '.');
            bytes.erase(0, size);
        }
        for (std::string& buffer : buffers) pieces.push_back({buffer.data(), buffer.size()});
    }

    std::string joined() const {
        std::string all;
        for (const std::string& buffer : buffers) all += buffer;
        return all;
    }

    std::vector<std::string> buffers;
    std::vector<iovec> pieces;
};

struct Pieces : ::testing::Test {
    // Each buffer becomes a region.
    std::vector<fi_rma_iov> expose(Scattered& memory) {
        std::vector<fi_rma_iov> targets;
        for (const iovec& piece : memory.pieces) {
            regions.push_back(bob.expose(piece.iov_base, piece.iov_len, kBoth));
            targets.push_back({0, piece.iov_len, regions.back()->key});
        }
        return targets;
    }

    fi_msg_rma access(const Scattered& memory, const std::vector<fi_rma_iov>& targets) {
        return {memory.pieces.data(), nullptr, memory.pieces.size(), to_bob, targets.data(), targets.size(), this, 42};
    }

    Rank alice{kCaps};
    Rank bob{kCaps};
    fi_addr_t to_bob = alice.add(bob);
    std::vector<Owned<fid_mr>> regions;
};

TEST_F(Pieces, FourAreOfferedAndNoMoreAreTaken) {
    const fi_info& info = *alice.info;
    EXPECT_EQ(std::tie(info.tx_attr->iov_limit, info.tx_attr->rma_iov_limit, info.rx_attr->iov_limit),
              std::tuple(4U, 4U, 4U));
    const Scattered five{{1, 1, 1, 1, 1}};
    EXPECT_EQ(fi_sendv(alice.endpoint.get(), five.pieces.data(), nullptr, 5, to_bob, nullptr), -FI_EINVAL);
    EXPECT_EQ(fi_recvv(alice.endpoint.get(), five.pieces.data(), nullptr, 5, to_bob, nullptr), -FI_EINVAL);
    const fi_msg two{five.pieces.data(), nullptr, 2};
    EXPECT_EQ(fi_recvmsg(alice.endpoint.get(), &two, FI_MULTI_RECV), -FI_EINVAL);
    const std::array<iovec, 2> missing{five.pieces[0], {nullptr, 1}};
    EXPECT_EQ(fi_sendv(alice.endpoint.get(), missing.data(), nullptr, 2, to_bob, nullptr), -FI_EINVAL);
    const std::array<iovec, 2> huge{five.pieces[0], {five.pieces[1].iov_base, UINT32_MAX}};
    EXPECT_EQ(fi_sendv(alice.endpoint.get(), huge.data(), nullptr, 2, to_bob, nullptr), -FI_EMSGSIZE);
    EXPECT_TRUE(alice.is_quiet());
}

TEST_F(Pieces, AMessageIsJoinedAndSplitAtOtherPlaces) {
    for (const std::size_t size : {10UL, 100'000UL}) {
        const std::string sent = pattern(2 * size + 3);
        const Scattered from{{size, 0, 3, size}, sent};
        const Scattered into{{1, size, size + 5, 2}};
        ASSERT_EQ(fi_trecvv(bob.endpoint.get(), into.pieces.data(), nullptr, 4, FI_ADDR_UNSPEC, 7, 0, nullptr), 0);
        ASSERT_EQ(fi_tsendv(alice.endpoint.get(), from.pieces.data(), nullptr, 4, to_bob, 7, nullptr), 0);
        const fi_cq_err_entry entry = bob.next();
        EXPECT_EQ(std::tie(entry.err, entry.len), std::tuple(0, sent.size()));
        EXPECT_TRUE(into.joined() == sent + ".....") << size;
        EXPECT_EQ(alice.next().err, 0);
    }
}

TEST_F(Pieces, AnInjectedMessageFillsAReceiveThatIsTooShort) {
    Scattered from{{2, 2, 2}, "abcdef"};
    const fi_msg message{from.pieces.data(), nullptr, 3, to_bob};
    ASSERT_EQ(fi_sendmsg(alice.endpoint.get(), &message, FI_INJECT), 0);
    from.buffers[1] = "xx";
    const Scattered into{{1, 3}};
    ASSERT_EQ(fi_recvv(bob.endpoint.get(), into.pieces.data(), nullptr, 2, FI_ADDR_UNSPEC, nullptr), 0);
    const fi_cq_err_entry entry = bob.next();
    EXPECT_EQ(std::tuple(entry.err, entry.len, entry.olen, into.joined()), std::tuple(FI_ETRUNC, 4U, 2U, "abcd"));
}

TEST_F(Pieces, AWriteAndAReadSpanRegionsWithOneCompletionEach) {
    const std::string sent = pattern(300'010);
    Scattered target{{300'000, 7, 1, 2}};
    const std::vector<fi_rma_iov> targets = expose(target);
    const Scattered from{{5, 100'000, 200'000, 5}, sent};
    const fi_msg_rma write = access(from, targets);
    ASSERT_EQ(fi_writemsg(alice.endpoint.get(), &write, FI_REMOTE_CQ_DATA), 0);
    EXPECT_EQ(bob.next().data, 42U);
    EXPECT_TRUE(target.joined() == sent);
    EXPECT_EQ(alice.next().op_context, this);

    const Scattered into{{1, 300'008, 4}};
    const fi_msg_rma read = access(into, targets);
    ASSERT_EQ(fi_readmsg(alice.endpoint.get(), &read, 0), 0);
    EXPECT_EQ(alice.next().flags, FI_RMA | FI_READ);
    EXPECT_TRUE(into.joined() == sent + "...");
    EXPECT_TRUE(alice.is_quiet() && bob.is_quiet());
}

TEST_F(Pieces, OneRefusedPieceFailsTheTransferOnceAndWithholdsItsData) {
    Scattered target{{1, 1, 1}};
    const Scattered from{{3}, "abc"};
    for (const std::uint64_t flags : {0ULL, FI_REMOTE_CQ_DATA}) {
        std::vector<fi_rma_iov> targets = expose(target);
        targets[1].addr = 1;
        const fi_msg_rma write = access(from, targets);
        ASSERT_EQ(fi_writemsg(alice.endpoint.get(), &write, flags), 0);
        const fi_cq_err_entry entry = alice.next();
        EXPECT_EQ(std::tie(entry.err, entry.op_context), std::tuple(FI_EACCES, this));
        EXPECT_TRUE(alice.is_quiet() && bob.is_quiet());
    }
    const std::vector<fi_rma_iov> too_few{{0, 1, 0}, {0, 1, 0}};
    const fi_msg_rma write = access(from, too_few);
    EXPECT_EQ(fi_writemsg(alice.endpoint.get(), &write, 0), -FI_EINVAL);
}

// Here the room for operations runs out in the middle of transfers.
struct FewOperations {
    Variable most{"SPINDRIFT_MAX_OPERATIONS", "66"};
};
struct CrowdedPieces : FewOperations, Pieces {};

TEST_F(CrowdedPieces, EveryTransferThatIsAcceptedIsAppliedWhole) {
    constexpr std::size_t kWrites = 500;
    const std::string sent = pattern(3 * kWrites);
    Scattered target{{kWrites, kWrites, kWrites}};
    std::vector<fi_rma_iov> targets = expose(target);
    std::size_t refusals = 0;
    for (std::size_t i = 0; i < kWrites; ++i) {
        const Scattered from{{3}, {sent[i], sent[kWrites + i], sent[2 * kWrites + i]}};
        for (fi_rma_iov& piece : targets) piece = {i, 1, piece.key};
        const fi_msg_rma write = access(from, targets);
        must(retry([&] {
            const ssize_t result = fi_writemsg(alice.endpoint.get(), &write, FI_INJECT);
            refusals += result == -FI_EAGAIN ? 1 : 0;
            return result;
        }));
    }
    for (std::size_t i = 0; i < kWrites; ++i) ASSERT_EQ(alice.next().err, 0);
    EXPECT_TRUE(alice.is_quiet());
    EXPECT_TRUE(target.joined() == sent);
    EXPECT_GT(refusals, 0U);
}

}  // namespace
}  // namespace spindrift::testing
