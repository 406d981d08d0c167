// Libfabric's types of element, as atomics and collectives take them.
#pragma once

#include <bit>
#include <optional>
#include <span>

#include "later_api.hpp"
#include "spindrift/verbs.h"

namespace spindrift::libfabric {

struct Element {
    enum class Kind : std::uint8_t { integer, real, complex };

    spindrift_type type;
    std::size_t size;
    Kind kind;
};

// Where a word holds an element of up to its own size.
inline std::span<std::byte> low_bytes(std::uint64_t& word, std::size_t size) {
    const auto bytes = std::as_writable_bytes(std::span{&word, 1});
    return std::endian::native == std::endian::little ? bytes.first(size) : bytes.last(size);
}

constexpr std::optional<Element> element_of(fi_datatype datatype) {
    using enum Element::Kind;
    if (datatype == later::kFloat16) return Element{SPINDRIFT_FLOAT16, 2, real};
    if (datatype == later::kBfloat16) return Element{SPINDRIFT_BFLOAT16, 2, real};
    switch (datatype) {
        case FI_INT8: return Element{SPINDRIFT_INT8, 1, integer};
        case FI_UINT8: return Element{SPINDRIFT_UINT8, 1, integer};
        case FI_INT16: return Element{SPINDRIFT_INT16, 2, integer};
        case FI_UINT16: return Element{SPINDRIFT_UINT16, 2, integer};
        case FI_INT32: return Element{SPINDRIFT_INT32, 4, integer};
        case FI_UINT32: return Element{SPINDRIFT_UINT32, 4, integer};
        case FI_INT64: return Element{SPINDRIFT_INT64, 8, integer};
        case FI_UINT64: return Element{SPINDRIFT_UINT64, 8, integer};
        case FI_INT128: return Element{SPINDRIFT_INT128, 16, integer};
        case FI_UINT128: return Element{SPINDRIFT_UINT128, 16, integer};
        case FI_FLOAT: return Element{SPINDRIFT_FLOAT, sizeof(float), real};
        case FI_DOUBLE: return Element{SPINDRIFT_DOUBLE, sizeof(double), real};
        case FI_LONG_DOUBLE: return Element{SPINDRIFT_LONG_DOUBLE, sizeof(long double), real};
        case FI_FLOAT_COMPLEX: return Element{SPINDRIFT_FLOAT_COMPLEX, 2 * sizeof(float), complex};
        case FI_DOUBLE_COMPLEX: return Element{SPINDRIFT_DOUBLE_COMPLEX, 2 * sizeof(double), complex};
        case FI_LONG_DOUBLE_COMPLEX: return Element{SPINDRIFT_LONG_DOUBLE_COMPLEX, 2 * sizeof(long double), complex};
        default: return std::nullopt;
    }
}

// The equal of a function of libfabric's for such elements, if it is defined for them.
constexpr std::optional<spindrift_atomic> function_of(fi_op operation, const Element& element) {
    const auto where = [](bool is_defined, spindrift_atomic function) {
        return is_defined ? std::optional{function} : std::nullopt;
    };
    const bool has_bits = element.kind == Element::Kind::integer;
    const bool has_order = element.kind != Element::Kind::complex;
    if (operation == later::kDifference) return SPINDRIFT_SUBTRACT;
    switch (operation) {
        case FI_MIN: return where(has_order, SPINDRIFT_MIN);
        case FI_MAX: return where(has_order, SPINDRIFT_MAX);
        case FI_SUM: return SPINDRIFT_ADD;
        case FI_PROD: return SPINDRIFT_MULTIPLY;
        case FI_LOR: return SPINDRIFT_LOGICAL_OR;
        case FI_LAND: return SPINDRIFT_LOGICAL_AND;
        case FI_LXOR: return SPINDRIFT_LOGICAL_XOR;
        case FI_BOR: return where(has_bits, SPINDRIFT_OR);
        case FI_BAND: return where(has_bits, SPINDRIFT_AND);
        case FI_BXOR: return where(has_bits, SPINDRIFT_XOR);
        case FI_ATOMIC_READ: return SPINDRIFT_LOAD;
        case FI_ATOMIC_WRITE: return SPINDRIFT_SWAP;
        case FI_CSWAP: return SPINDRIFT_COMPARE_SWAP;
        case FI_CSWAP_NE: return SPINDRIFT_SWAP_IF_NOT_EQUAL;
        case FI_CSWAP_LE: return where(has_order, SPINDRIFT_SWAP_IF_LESS_OR_EQUAL);
        case FI_CSWAP_LT: return where(has_order, SPINDRIFT_SWAP_IF_LESS);
        case FI_CSWAP_GE: return where(has_order, SPINDRIFT_SWAP_IF_GREATER_OR_EQUAL);
        case FI_CSWAP_GT: return where(has_order, SPINDRIFT_SWAP_IF_GREATER);
        case FI_MSWAP: return where(has_bits, SPINDRIFT_MASKED_SWAP);
        default: return std::nullopt;
    }
}

}  // namespace spindrift::libfabric
