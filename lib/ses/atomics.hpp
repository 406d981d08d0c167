#pragma once

#include <array>

#include "base/bytes.hpp"
#include "spindrift/verbs.h"
#include "wire/ses.hpp"

namespace spindrift::ses {

inline wire::Atomic atomic_header(const spindrift_op& request) {
    using enum wire::AtomicOpcode;
    using enum wire::Datatype;
    static constexpr std::array kOpcodes{sum, min, max, bit_and, bit_or, bit_xor, write, swap_if_equal};
    static constexpr std::array kDatatypes{uint64, int64, uint32, int32, float32, float64};
    return {.opcode = kOpcodes[request.atomic], .datatype = kDatatypes[request.type]};
}

// Zero for a datatype that Spindrift does not serve.
constexpr std::uint32_t size_of(wire::Datatype datatype) {
    using enum wire::Datatype;
    if (wire::is_one_of<int64, uint64, float64>(datatype)) return 8;
    return wire::is_one_of<int32, uint32, float32>(datatype) ? 4 : 0;
}

// Elements travel big-endian, and are handled as bit patterns in the low bits of a word.
inline std::uint64_t load_element(Bytes from) {
    return from.size() == 8 ? load_be<std::uint64_t>(from.data()) : load_be<std::uint32_t>(from.data());
}

inline void store_element(MutableBytes to, std::uint64_t bits) {
    if (to.size() == 8) return store_be(to.data(), bits);
    store_be(to.data(), static_cast<std::uint32_t>(bits));
}

constexpr bool is_served(wire::AtomicOpcode opcode, wire::Datatype datatype) {
    using enum wire::AtomicOpcode;
    if (wire::is_one_of<min, max, sum, read, write>(opcode)) return true;
    const bool floating = datatype == wire::Datatype::float32 || datatype == wire::Datatype::float64;
    return !floating && wire::is_one_of<bit_and, bit_or, bit_xor, swap_if_equal>(opcode);
}

// Updates one aligned element, and gives its old value.
std::uint64_t apply_atomic(wire::AtomicOpcode opcode, wire::Datatype datatype, std::byte* element,
                           std::uint64_t operand, std::uint64_t compare);

}  // namespace spindrift::ses
