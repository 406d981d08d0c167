#pragma once

#include <array>

#include "base/bytes.hpp"
#include "memory/access.hpp"
#include "spindrift/verbs.h"
#include "wire/ses.hpp"

// An element travels as big-endian components. A long double travels as IEEE's binary128, an extension, since public
// descriptions give it no size.
namespace spindrift::ses {

inline wire::Atomic atomic_header(const spindrift_op& request) {
    using enum wire::AtomicOpcode;
    using enum wire::Datatype;
    static constexpr std::array kOpcodes{sum,
                                         min,
                                         max,
                                         bit_and,
                                         bit_or,
                                         bit_xor,
                                         write,
                                         swap_if_equal,
                                         difference,
                                         product,
                                         logical_and,
                                         logical_or,
                                         logical_xor,
                                         read,
                                         invalidate,
                                         swap_if_not_equal,
                                         swap_if_less_or_equal,
                                         swap_if_less,
                                         swap_if_greater_or_equal,
                                         swap_if_greater,
                                         masked_swap};
    static constexpr std::array kDatatypes{
        uint64,   int64,  uint32, int32,   float32,       float64,        int8,        uint8,
        int16,    uint16, int128, uint128, float_complex, double_complex, long_double, long_double_complex,
        bfloat16, float16};
    static_assert(kOpcodes.size() == SPINDRIFT_MASKED_SWAP + 1 && kDatatypes.size() == SPINDRIFT_FLOAT16 + 1);
    return {.opcode = kOpcodes[request.atomic], .datatype = kDatatypes[request.type]};
}

// Zero for a datatype that UET does not have.
inline std::uint32_t size_of(wire::Datatype datatype) {
    static constexpr std::array<std::uint8_t, 18> kSizes{1, 1, 2, 2, 4, 4, 8, 8, 16, 16, 4, 8, 8, 16, 16, 32, 2, 2};
    return datatype <= wire::Datatype::float16 ? kSizes[static_cast<std::size_t>(datatype)] : 0;
}

constexpr bool is_complex(wire::Datatype datatype) {
    using enum wire::Datatype;
    return wire::is_one_of<float_complex, double_complex, long_double_complex>(datatype);
}

// That of one component, which is also what an element must be aligned to.
inline std::uint32_t component_size(wire::Datatype datatype) {
    return size_of(datatype) / (is_complex(datatype) ? 2 : 1);
}

constexpr bool is_served(wire::AtomicOpcode opcode, wire::Datatype datatype) {
    using enum wire::AtomicOpcode;
    if (opcode > invalidate) return false;
    if (datatype <= wire::Datatype::uint128) return true;
    if (wire::is_one_of<bit_and, bit_or, bit_xor, masked_swap>(opcode)) return false;
    return !is_complex(datatype) ||
           !wire::is_one_of<min, max, swap_if_less_or_equal, swap_if_less, swap_if_greater_or_equal, swap_if_greater>(
               opcode);
}

// A comparing operation has two slots of 16 bytes, with a narrower value at the end of each. The one wider type gets
// two slots of its own size, an extension.
constexpr std::uint32_t slot_size(std::uint32_t element) {
    return std::max<std::uint32_t>(element, wire::CompareSwap::kSize / 2);
}

// The two directions between an element in this host's form and on the wire.
enum class Towards : std::uint8_t { wire, host };
void convert_any(Towards towards, wire::Datatype datatype, const void* from, void* to);
[[gnu::always_inline]] inline void convert(Towards towards, wire::Datatype datatype, const void* from, void* to) {
    using enum wire::Datatype;
    if (!wire::is_one_of<int64, uint64, float64>(datatype)) return convert_any(towards, datatype, from, to);
    std::uint64_t bits = 0;
    std::memcpy(&bits, from, sizeof bits);
    store_be(static_cast<std::byte*>(to), bits);
}

// The same for an operation on one element, whose size is known.
[[gnu::always_inline]] inline void convert(Towards towards, const spindrift_op& request, std::size_t size,
                                           const void* from, void* to) {
    convert(
        towards,
        size == 8 && request.type != SPINDRIFT_FLOAT_COMPLEX ? wire::Datatype::uint64 : atomic_header(request).datatype,
        from, to);
}

// Updates one aligned element. The operands and `old` are in the wire's form.
void apply_any_atomic(wire::AtomicOpcode opcode, wire::Datatype datatype, std::byte* element, const std::byte* operand,
                      const std::byte* compare, std::byte* old);
[[gnu::always_inline]] inline void apply_atomic(wire::AtomicOpcode opcode, wire::Datatype datatype, std::byte* element,
                                                const std::byte* operand, const std::byte* compare, std::byte* old) {
    if (opcode != wire::AtomicOpcode::sum || !wire::is_one_of<wire::Datatype::int64, wire::Datatype::uint64>(datatype))
        return apply_any_atomic(opcode, datatype, element, operand, compare, old);
    store_be(old, memory::atomic_add(element, load_be<std::uint64_t>(operand)));
}

}  // namespace spindrift::ses
