#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/half.hpp"
#include "spindrift/collective.h"

namespace spindrift::collective {

struct Reduction {
    std::uint8_t type;        // as in spindrift_collective
    std::uint8_t operation;   // likewise
    std::uint32_t terms = 0;  // of an average, if some inputs are sums; zero for one in each input

    // For operands that are not yet all.
    Reduction partial() const {
        return {type, operation == SPINDRIFT_AVERAGE ? std::uint8_t{SPINDRIFT_ADD} : operation};
    }
};

// Zero for a type that collectives lack.
std::size_t element_size(std::uint8_t type);
bool is_floating(std::uint8_t type);
bool exists(Reduction reduction);

enum class Instructions : std::uint8_t { scalar, avx2, avx512 };
Instructions best_instructions();

// Combines the inputs element by element, first to last. The output may be one of them. Integers wrap, and their
// average is cut towards zero. 16-bit floats are combined as floats and rounded once, to nearest even. A NaN spreads,
// and comes out as the positive quiet one. So the bits do not depend on the instructions.
void reduce(Reduction reduction, std::span<const std::byte* const> inputs, std::span<std::byte> output,
            Instructions instructions = best_instructions());

}  // namespace spindrift::collective
