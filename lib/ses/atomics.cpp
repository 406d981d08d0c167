#include "ses/atomics.hpp"

#include "memory/access.hpp"

namespace spindrift::ses {
namespace {

using enum wire::AtomicOpcode;

// `T` orders the values; `Bits` holds them, so that integer sums wrap.
template <typename T, typename Bits>
Bits combine(wire::AtomicOpcode opcode, Bits old, Bits operand, Bits compare) {
    const auto target = std::bit_cast<T>(old);
    const auto value = std::bit_cast<T>(operand);
    switch (opcode) {
        case min: return value < target ? operand : old;
        case max: return value > target ? operand : old;
        case sum:
            if constexpr (std::is_floating_point_v<T>) return std::bit_cast<Bits>(target + value);
            return old + operand;
        case bit_and: return old & operand;
        case bit_or: return old | operand;
        case bit_xor: return old ^ operand;
        case write: return operand;
        case swap_if_equal: return old == compare ? operand : old;
        default: return old;
    }
}

template <typename T>
std::uint64_t update(wire::AtomicOpcode opcode, std::byte* element, std::uint64_t operand, std::uint64_t compare) {
    using Bits = wire::WordOf<sizeof(T)>;
    const auto value = static_cast<Bits>(operand);
    if (std::is_integral_v<T> && opcode == sum) return memory::atomic_add(element, value);
    return memory::atomic<Bits>(element,
                                [&](Bits old) { return combine<T>(opcode, old, value, static_cast<Bits>(compare)); });
}

}  // namespace

std::uint64_t apply_atomic(wire::AtomicOpcode opcode, wire::Datatype datatype, std::byte* element,
                           std::uint64_t operand, std::uint64_t compare) {
    switch (datatype) {
        case wire::Datatype::int32: return update<std::int32_t>(opcode, element, operand, compare);
        case wire::Datatype::uint32: return update<std::uint32_t>(opcode, element, operand, compare);
        case wire::Datatype::int64: return update<std::int64_t>(opcode, element, operand, compare);
        case wire::Datatype::float32: return update<float>(opcode, element, operand, compare);
        case wire::Datatype::float64: return update<double>(opcode, element, operand, compare);
        default: return update<std::uint64_t>(opcode, element, operand, compare);
    }
}

}  // namespace spindrift::ses
