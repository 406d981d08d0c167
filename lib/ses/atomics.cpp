#include "ses/atomics.hpp"

#include <algorithm>
#include <complex>
#include <limits>

#include "base/half.hpp"
#include "pds/response.hpp"

namespace spindrift::ses {
namespace {

using enum wire::AtomicOpcode;
using Element = std::array<std::byte, pds::kLargestElement>;

#if __LDBL_MANT_DIG__ == 113
using Binary128 = long double;
#else
using Binary128 = __float128;
#endif
// The rest is padding, which must not carry bytes of our stack into a region.
constexpr std::size_t kLongDoubleBytes = std::numeric_limits<long double>::digits == 64 ? 10 : 16;
static_assert(sizeof(long double) == 16 && std::endian::native == std::endian::little);

// How a type lies in memory.
template <typename T>
struct Stored {
    using Value = T;
    static T get(const std::byte* at) {
        T value;
        std::memcpy(&value, at, sizeof value);
        return value;
    }
    static void put(std::byte* at, T value) {
        std::memcpy(at, &value, std::is_same_v<T, long double> ? kLongDoubleBytes : sizeof value);
    }
};

template <typename T>
struct StoredComplex {
    using Value = std::complex<T>;
    static Value get(const std::byte* at) { return {Stored<T>::get(at), Stored<T>::get(at + sizeof(T))}; }
    static void put(std::byte* at, Value value) {
        Stored<T>::put(at, value.real());
        Stored<T>::put(at + sizeof(T), value.imag());
    }
};

template <float (*Widen)(std::uint16_t), std::uint16_t (*Narrow)(float)>
struct StoredHalf {
    using Value = float;
    static float get(const std::byte* at) { return Widen(Stored<std::uint16_t>::get(at)); }
    static void put(std::byte* at, float value) { Stored<std::uint16_t>::put(at, Narrow(value)); }
};

// Whether an operation that only chooses takes the operand.
template <typename T>
bool chooses_operand(wire::AtomicOpcode opcode, T old, T operand, T compare) {
    if (opcode == swap_if_equal) return compare == old;
    if (opcode == swap_if_not_equal) return compare != old;
    if constexpr (requires { old < operand; }) {
        switch (opcode) {
            case min: return operand < old;
            case max: return operand > old;
            case swap_if_less_or_equal: return compare <= old;
            case swap_if_less: return compare < old;
            case swap_if_greater_or_equal: return compare >= old;
            case swap_if_greater: return compare > old;
            default: break;
        }
    }
    return opcode == write;
}

// Integers are computed as `Wrapping`, since a signed overflow is undefined.
template <typename Form, typename Wrapping = typename Form::Value>
void combine(wire::AtomicOpcode opcode, std::byte* target, const std::byte* operand, const std::byte* compare,
             std::size_t size) {
    using T = typename Form::Value;
    const auto old = static_cast<Wrapping>(Form::get(target));     // NOLINT(bugprone-signed-char-misuse)
    const auto value = static_cast<Wrapping>(Form::get(operand));  // NOLINT(bugprone-signed-char-misuse)
    const auto put = [target](Wrapping result) { Form::put(target, static_cast<T>(result)); };
    const auto put_truth = [&put](bool truth) { put(truth ? Wrapping(1) : Wrapping(0)); };
    if constexpr (requires { old& value; }) {
        switch (opcode) {
            case bit_and: return put(old & value);
            case bit_or: return put(old | value);
            case bit_xor: return put(old ^ value);
            case masked_swap: return put((old & static_cast<Wrapping>(Form::get(compare))) ^ value);
            default: break;
        }
    }
    switch (opcode) {
        case sum: return put(old + value);
        case difference: return put(old - value);
        case product: return put(old * value);
        case logical_and: return put_truth(old != Wrapping{} && value != Wrapping{});
        case logical_or: return put_truth(old != Wrapping{} || value != Wrapping{});
        case logical_xor: return put_truth((old != Wrapping{}) != (value != Wrapping{}));
        default:
            if (chooses_operand(opcode, Form::get(target), Form::get(operand), Form::get(compare)))
                std::memcpy(target, operand, size);
    }
}

// By datatype.
constexpr std::array kCombiners{&combine<Stored<std::int8_t>, std::uint64_t>,
                                &combine<Stored<std::uint8_t>, std::uint64_t>,
                                &combine<Stored<std::int16_t>, std::uint64_t>,
                                &combine<Stored<std::uint16_t>, std::uint64_t>,
                                &combine<Stored<std::int32_t>, std::uint64_t>,
                                &combine<Stored<std::uint32_t>, std::uint64_t>,
                                &combine<Stored<std::int64_t>, std::uint64_t>,
                                &combine<Stored<std::uint64_t>>,
                                &combine<Stored<__int128_t>, __uint128_t>,
                                &combine<Stored<__uint128_t>>,
                                &combine<Stored<float>>,
                                &combine<Stored<double>>,
                                &combine<StoredComplex<float>>,
                                &combine<StoredComplex<double>>,
                                &combine<Stored<long double>>,
                                &combine<StoredComplex<long double>>,
                                &combine<StoredHalf<from_bfloat16, to_bfloat16>>,
                                &combine<StoredHalf<from_float16, to_float16>>};

template <typename Bits, typename Update>
void update_word(std::byte* element, Update update) {
    memory::atomic<Bits>(element, [&](Bits bits) {
        Element copy{};
        Stored<Bits>::put(copy.data(), bits);
        update(copy.data());
        return Stored<Bits>::get(copy.data());
    });
}

}  // namespace

void convert_any(Towards towards, wire::Datatype datatype, const void* from, void* to) {
    const bool is_long = datatype == wire::Datatype::long_double || datatype == wire::Datatype::long_double_complex;
    const std::uint32_t size = component_size(datatype);
    for (std::uint32_t done = 0; done < size_of(datatype); done += size) {
        Element part{};
        std::memcpy(part.data(), static_cast<const std::byte*>(from) + done, size);
        if (is_long && towards == Towards::wire)
            Stored<Binary128>::put(part.data(), Stored<long double>::get(part.data()));
        std::reverse(part.begin(), part.begin() + size);
        if (is_long && towards == Towards::host)
            Stored<long double>::put(part.data(),
                                     static_cast<long double>(Stored<Binary128>::get(std::exchange(part, {}).data())));
        std::memcpy(static_cast<std::byte*>(to) + done, part.data(), size);
    }
}

void apply_any_atomic(wire::AtomicOpcode opcode, wire::Datatype datatype, std::byte* element, const std::byte* operand,
                      const std::byte* compare, std::byte* old) {
    const std::uint32_t size = size_of(datatype);
    Element value{};
    Element other{};
    Element before{};
    convert(Towards::host, datatype, operand, value.data());
    if (wire::has_two_operands(opcode)) convert(Towards::host, datatype, compare, other.data());
    const auto update = [&](std::byte* target) {
        std::memcpy(before.data(), target, size);
        kCombiners.at(static_cast<std::size_t>(datatype))(opcode, target, value.data(), other.data(), size);
    };
    switch (is_complex(datatype) ? 0 : size) {
        case 1: update_word<std::uint8_t>(element, update); break;
        case 2: update_word<std::uint16_t>(element, update); break;
        case 4: update_word<std::uint32_t>(element, update); break;
        case 8: update_word<std::uint64_t>(element, update); break;
        default: memory::atomic_wide(element, update);
    }
    convert(Towards::wire, datatype, before.data(), old);
}

}  // namespace spindrift::ses
