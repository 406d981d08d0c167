#include "collective/reduce.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "base/random.hpp"
#include "collective/protocol.hpp"

namespace spindrift::collective {
namespace {

std::vector<Instructions> usable_instructions() {
    std::vector<Instructions> all{Instructions::scalar, Instructions::avx2, Instructions::avx512};
    std::erase_if(all, [](Instructions each) { return each > best_instructions(); });
    return all;
}

// Each operand fills a vector that is long enough for every width and a tail.
template <typename T>
void expect_result(std::uint8_t type, std::uint8_t operation, const std::vector<T>& operands, T wanted) {
    constexpr std::size_t kLength = 128 + 64 + 32 + 3;
    std::vector<std::vector<T>> vectors;
    std::vector<const std::byte*> inputs;
    for (const T operand : operands)
        inputs.push_back(std::as_bytes(std::span{vectors.emplace_back(kLength, operand)}).data());
    for (const Instructions instructions : usable_instructions()) {
        std::vector<T> result(kLength);
        reduce({type, operation}, inputs, std::as_writable_bytes(std::span{result}), instructions);
        EXPECT_EQ(result, std::vector(kLength, wanted))
            << int{type} << ' ' << int{operation} << ' ' << int(instructions);
    }
}

TEST(Reduce, IntegersWrapAndKeepTheirSign) {
    expect_result<std::int32_t>(SPINDRIFT_INT32, SPINDRIFT_ADD, {INT32_MAX, 1, 2}, INT32_MIN + 2);
    expect_result<std::int64_t>(SPINDRIFT_INT64, SPINDRIFT_ADD, {INT64_MIN, -1}, INT64_MAX);
    expect_result<std::uint32_t>(SPINDRIFT_UINT32, SPINDRIFT_ADD, {UINT32_MAX, 3}, 2);
    expect_result<std::uint64_t>(SPINDRIFT_UINT64, SPINDRIFT_ADD, {UINT32_MAX, 1}, 1ULL << 32);
    expect_result<std::int32_t>(SPINDRIFT_INT32, SPINDRIFT_MIN, {1, -2, 3}, -2);
    expect_result<std::int64_t>(SPINDRIFT_INT64, SPINDRIFT_MAX, {1, -2, 3}, 3);
    expect_result<std::uint32_t>(SPINDRIFT_UINT32, SPINDRIFT_MAX, {1, UINT32_MAX, 3}, UINT32_MAX);
    expect_result<std::uint64_t>(SPINDRIFT_UINT64, SPINDRIFT_MIN, {2, UINT64_MAX, 3}, 2);
}

TEST(Reduce, NarrowIntegersAndProductsWrap) {
    expect_result<std::int8_t>(SPINDRIFT_INT8, SPINDRIFT_ADD, {127, 1, 2}, -126);
    expect_result<std::int8_t>(SPINDRIFT_INT8, SPINDRIFT_MIN, {1, -2, 3}, -2);
    expect_result<std::uint8_t>(SPINDRIFT_UINT8, SPINDRIFT_MAX, {1, 254, 3}, 254);
    expect_result<std::int16_t>(SPINDRIFT_INT16, SPINDRIFT_MAX, {1, -2, 3}, 3);
    expect_result<std::uint16_t>(SPINDRIFT_UINT16, SPINDRIFT_MIN, {2, 65535, 3}, 2);
    expect_result<std::int8_t>(SPINDRIFT_INT8, SPINDRIFT_MULTIPLY, {-3, 50}, 106);
    expect_result<std::uint16_t>(SPINDRIFT_UINT16, SPINDRIFT_MULTIPLY, {65535, 65535, 7}, 7);
    expect_result<std::int64_t>(SPINDRIFT_INT64, SPINDRIFT_MULTIPLY, {-3, 1LL << 40, 5}, -15LL << 40);
    expect_result<float>(SPINDRIFT_FLOAT, SPINDRIFT_MULTIPLY, {1.5, -4, 0.25}, -1.5);
}

TEST(Reduce, BitsAndTruths) {
    expect_result<std::int32_t>(SPINDRIFT_INT32, SPINDRIFT_AND, {-1, 0x0ff0, 0x00ff}, 0x00f0);
    expect_result<std::uint64_t>(SPINDRIFT_UINT64, SPINDRIFT_OR, {1ULL << 63, 3, 6}, (1ULL << 63) + 7);
    expect_result<std::uint16_t>(SPINDRIFT_UINT16, SPINDRIFT_XOR, {0x8003, 6, 0x8100}, 0x0105);
    for (const std::uint8_t either : {SPINDRIFT_ADD, SPINDRIFT_MAX, SPINDRIFT_OR}) {
        expect_result<std::uint8_t>(SPINDRIFT_BOOL, either, {128, 0, 128}, 1);
        expect_result<std::uint8_t>(SPINDRIFT_BOOL, either, {0, 0}, 0);
    }
    for (const std::uint8_t both : {SPINDRIFT_MULTIPLY, SPINDRIFT_MIN, SPINDRIFT_AND}) {
        expect_result<std::uint8_t>(SPINDRIFT_BOOL, both, {2, 1, 4}, 1);
        expect_result<std::uint8_t>(SPINDRIFT_BOOL, both, {1, 0}, 0);
    }
    expect_result<std::uint8_t>(SPINDRIFT_BOOL, SPINDRIFT_XOR, {2, 0, 1}, 0);
}

TEST(Reduce, AnAverageIsTheSumDivided) {
    expect_result<float>(SPINDRIFT_FLOAT, SPINDRIFT_AVERAGE, {1, 2, 7}, 10.0F / 3);
    expect_result<double>(SPINDRIFT_DOUBLE, SPINDRIFT_AVERAGE, {1, 2, 7}, 10.0 / 3);
    expect_result<std::uint16_t>(SPINDRIFT_FLOAT16, SPINDRIFT_AVERAGE, {0x7bff, 0x7bff}, 0x7bff);
    expect_result<std::int8_t>(SPINDRIFT_INT8, SPINDRIFT_AVERAGE, {-1, -2, -5}, -2);
    expect_result<std::uint64_t>(SPINDRIFT_UINT64, SPINDRIFT_AVERAGE, {1ULL << 63, 3}, (1ULL << 62) + 1);
}

TEST(Reduce, FloatsAreAddedInOrderAndANanSpreads) {
    expect_result<float>(SPINDRIFT_FLOAT, SPINDRIFT_ADD, {1, 0x1p24F, -0x1p24F}, 0);
    expect_result<double>(SPINDRIFT_DOUBLE, SPINDRIFT_ADD, {0x1p53, -0x1p53, 1}, 1);
    expect_result<double>(SPINDRIFT_DOUBLE, SPINDRIFT_MIN, {-1.5, -2.5, 3}, -2.5);
    expect_result<float>(SPINDRIFT_FLOAT, SPINDRIFT_MAX, {-1.5, -2.5}, -1.5);
    for (const std::uint8_t operation : {SPINDRIFT_ADD, SPINDRIFT_MIN, SPINDRIFT_MAX}) {
        expect_result<std::uint32_t>(SPINDRIFT_FLOAT, operation, {0, 0xff80'0001, 0}, 0x7fc0'0000);
        expect_result<std::uint16_t>(SPINDRIFT_BFLOAT16, operation, {0xffff, 0}, 0x7fc0);
        expect_result<std::uint16_t>(SPINDRIFT_FLOAT16, operation, {0, 0xfc01}, 0x7e00);
    }
}

TEST(Reduce, HalvesAreAddedAsFloatsAndRoundedOnce) {
    // 256 + 1 + 1, and 2048 + 1 + 1: rounding after each addition would lose both ones.
    expect_result<std::uint16_t>(SPINDRIFT_BFLOAT16, SPINDRIFT_ADD, {0x4380, 0x3f80, 0x3f80}, 0x4381);
    expect_result<std::uint16_t>(SPINDRIFT_FLOAT16, SPINDRIFT_ADD, {0x6800, 0x3c00, 0x3c00}, 0x6801);
    // 65504 + 65504 - 65504 is in range only as a float.
    expect_result<std::uint16_t>(SPINDRIFT_FLOAT16, SPINDRIFT_ADD, {0x7bff, 0x7bff, 0xfbff}, 0x7bff);
    expect_result<std::uint16_t>(SPINDRIFT_BFLOAT16, SPINDRIFT_ADD, {0x0001, 0x0002}, 0x0003);
}

// Against the definition: every finite number, and the three floats around the middle between it and the next.
void expect_nearest_even(float (*widen)(std::uint16_t), std::uint16_t (*narrow)(float), int fraction_bits, int bias) {
    const auto value_of = [&](int bits) {
        const int exponent = bits >> fraction_bits;
        const int significand = bits % (1 << fraction_bits) + (exponent != 0 ? 1 << fraction_bits : 0);
        return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
    };
    for (int bits = 0; bits < (2 * bias + 1) << fraction_bits; ++bits) {
        const auto value = static_cast<float>(value_of(bits));
        const auto middle = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
        ASSERT_EQ(widen(static_cast<std::uint16_t>(bits | 0x8000)), -value);
        ASSERT_EQ(narrow(-value), bits | 0x8000);
        ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
        ASSERT_EQ(narrow(middle), bits + bits % 2);
        ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
    }
    EXPECT_EQ(widen(narrow(INFINITY)), INFINITY);
}

TEST(Reduce, HalvesRoundToNearestEven) {
    expect_nearest_even(from_bfloat16, to_bfloat16, 7, 127);
    expect_nearest_even(from_float16, to_float16, 10, 15);
}

TEST(Reduce, VectorCodeGivesTheBitsOfScalarCodeForAnyBits) {
    constexpr std::size_t kBytes = 8 * 20'011;
    Random random{1};
    std::vector<std::byte> memory(3 * kBytes + 1);
    for (std::byte& byte : memory)
        byte = static_cast<std::byte>(random.chance(0.2) ? 0 - random.below(2) : random.next());
    const std::array<const std::byte*, 3> inputs{&memory[1], &memory[1 + kBytes], &memory[1 + 2 * kBytes]};
    for (const auto& [type, code] : IncInfo::kTypes) {
        for (const auto& [operation, its_code] : IncInfo::kOperations) {
            if (!exists({type, operation})) continue;
            std::vector<std::byte> scalar(kBytes);
            reduce({type, operation}, inputs, scalar, Instructions::scalar);
            for (const Instructions instructions : usable_instructions()) {
                std::vector<std::byte> in_place(inputs[1], inputs[1] + kBytes);
                reduce({type, operation}, std::array<const std::byte*, 3>{inputs[0], in_place.data(), inputs[2]},
                       in_place, instructions);
                EXPECT_EQ(std::memcmp(in_place.data(), scalar.data(), kBytes), 0) << int{type} << ' ' << int{operation};
            }
        }
    }
}

}  // namespace
}  // namespace spindrift::collective
