#pragma once

#include "tss/domain.hpp"

// Making and changing keys. Only this part of TSS asks the operating system for randomness.
namespace spindrift::tss {

std::uint64_t draw_secret();

Domain make_domain(Mode mode);

// A rotation takes three steps. Every member loads the result of one before any gets that of the next.
enum class Rotation : std::uint8_t {
    add,     // a new key is accepted, and not yet used
    use,     // the other key is used, and both are accepted
    retire,  // the key that is not used is forgotten
};
void rotate(Domain& domain, Rotation step);  // throws InputError if the step is out of turn

}  // namespace spindrift::tss
