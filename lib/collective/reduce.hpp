#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "spindrift/collective.h"

namespace spindrift::collective {

struct Reduction {
    std::uint8_t type;       // as in spindrift_collective
    std::uint8_t operation;  // SPINDRIFT_ADD, SPINDRIFT_MIN or SPINDRIFT_MAX
};

// Zero for what is not a type.
std::size_t element_size(std::uint8_t type);

enum class Instructions : std::uint8_t { scalar, avx2, avx512 };
Instructions best_instructions();

// Combines the inputs element by element, first to last. The output may be one of them. Integer sums wrap. 16-bit
// floats are combined as floats and rounded once, to nearest even. A NaN spreads, and comes out as the positive quiet
// one. So the bits do not depend on the instructions.
void reduce(Reduction reduction, std::span<const std::byte* const> inputs, std::span<std::byte> output,
            Instructions instructions = best_instructions());

float from_bfloat16(std::uint16_t bits);
float from_float16(std::uint16_t bits);
std::uint16_t to_bfloat16(float value);
std::uint16_t to_float16(float value);

}  // namespace spindrift::collective
