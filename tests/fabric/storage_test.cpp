#include <gtest/gtest.h>

#include "fabric/frame_store.hpp"
#include "fabric/landings.hpp"
#include "memory/access.hpp"

// The model keeps neither the bytes in flight nor those that have arrived, and must still notice every wrong one.
namespace spindrift::fabric {
namespace {

constexpr std::size_t kBytes = 12'000, kPiece = 4000;

class Landing : public testing::Test {
protected:
    void put(std::size_t offset, Bytes bytes) const { memory::copy_in(memory.data(), offset, bytes); }
    void put(std::size_t offset) const { put(offset, sent.subspan(offset, kPiece)); }
    bool intact() const { return landings.holds(1, 1, kBytes); }

    const Payloads payloads{kBytes};
    Landings landings{payloads, 2};
    const MutableBytes memory = landings.open(1, kBytes);
    const Bytes sent = payloads.source(1, kBytes);
};

TEST_F(Landing, TakesPiecesInAnyOrderButNeedsAll) {
    put(8000);
    put(0);
    put(0);
    EXPECT_FALSE(intact());
    EXPECT_FALSE(landings.take_filled());
    put(4000);
    EXPECT_TRUE(intact());
    EXPECT_EQ(landings.take_filled(), 1U);
}

TEST_F(Landing, NoticesAnyWrongBit) {
    for (std::size_t wrong = 0; wrong < kBytes; wrong += 61) {
        landings.open(1, kBytes);
        std::vector<std::byte> copy{sent.begin(), sent.end()};
        copy[wrong] ^= std::byte{1} << wrong % 8;
        put(0, copy);
        ASSERT_FALSE(intact()) << wrong;
    }
}

TEST_F(Landing, NoticesAPieceOfAnotherPlaceOrFlow) {
    for (const Bytes stranger : {sent.first(kPiece), Bytes{payloads.source(0, kBytes)}.subspan(4000, kPiece)}) {
        landings.open(1, kBytes);
        put(0);
        put(4000, stranger);
        put(8000);
        EXPECT_FALSE(intact());
    }
}

TEST_F(Landing, NoticesAWritePastItsEnd) {
    put(0, sent);
    put(kBytes, Bytes{payloads.source(1, kBytes + 8)}.last(8));
    EXPECT_FALSE(intact());
}

TEST_F(Landing, LeavesRealMemoryToBeWritten) {
    std::array<std::byte, 16> real{};
    memory::copy_in(real.data(), 8, sent.first(8));
    EXPECT_TRUE(std::ranges::equal(std::span{real}.last(8), sent.first(8)));
}

TEST(FrameStore, GivesEveryFrameBackBitForBit) {
    const Payloads payloads{8 << 20};
    FrameStore store{payloads, 4300, wire::Format{}};
    Random random{3};
    for (int round = 0; round < 2000; ++round) {
        const auto payload = static_cast<std::uint16_t>(random.below(4097));
        std::vector<std::byte> frame(40 + random.below(150) + payload + wire::kCrcSize);
        for (std::byte& byte : frame) byte = static_cast<std::byte>(random.next());
        std::ranges::copy(payloads.at(std::uint64_t{8} * random.below(1 << 19), payload),
                          frame.end() - wire::kCrcSize - payload);
        if (round % 2 == 0) frame[random.below(static_cast<std::uint32_t>(frame.size()))] ^= std::byte{4};
        FrameStore::Frame* const kept = store.keep(frame, payload);
        ASSERT_TRUE(round % 2 == 0 || payload < 8 || kept->left_out == payload);
        ASSERT_TRUE(std::ranges::equal(store.whole(*kept), frame));
        store.release(kept);
    }
}

}  // namespace
}  // namespace spindrift::fabric
