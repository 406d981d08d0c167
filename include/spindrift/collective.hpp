// Collectives for C++20. collective.h states the rules.
#pragma once

#include "spindrift/collective.h"
#include "spindrift/spindrift.hpp"

namespace spindrift {

using Collective = spindrift_collective;

// The bits of 16-bit floating-point numbers.
enum class BFloat16 : uint16_t {};
enum class Float16 : uint16_t {};

// Each of these describes a collective. Set its `context`, `timeout_ns` or `algorithm` if needed, then post it.
namespace op {

// A spindrift_atomic, or SPINDRIFT_AVERAGE.
struct Reduction {
    constexpr Reduction(spindrift_atomic atomic = SPINDRIFT_ADD) : code{static_cast<uint8_t>(atomic)} {}
    constexpr Reduction(decltype(SPINDRIFT_AVERAGE) average) : code{static_cast<uint8_t>(average)} {}
    uint8_t code;
};

template <typename T>
constexpr uint8_t element_type() {
    if constexpr (std::is_same_v<T, BFloat16>) {
        return SPINDRIFT_BFLOAT16;
    } else if constexpr (std::is_same_v<T, Float16>) {
        return SPINDRIFT_FLOAT16;
    } else if constexpr (std::is_same_v<T, bool>) {
        return SPINDRIFT_BOOL;
    } else if constexpr (std::is_same_v<T, std::byte>) {
        return SPINDRIFT_UINT8;
    } else {
        static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "collectives lack this type");
        if (sizeof(T) == 1) return std::is_signed_v<T> ? SPINDRIFT_INT8 : SPINDRIFT_UINT8;
        if (sizeof(T) == 2) return std::is_signed_v<T> ? SPINDRIFT_INT16 : SPINDRIFT_UINT16;
        constexpr bool kWide = sizeof(T) == 8;
        if (std::is_floating_point_v<T>) return kWide ? SPINDRIFT_DOUBLE : SPINDRIFT_FLOAT;
        if (std::is_signed_v<T>) return kWide ? SPINDRIFT_INT64 : SPINDRIFT_INT32;
        return kWide ? SPINDRIFT_UINT64 : SPINDRIFT_UINT32;
    }
}

template <typename T>
Collective collective(spindrift_collective_kind kind, const T* input, T* output, size_t count, Reduction reduction = {},
                      uint32_t root = 0) {
    Collective described{};
    described.kind = static_cast<uint8_t>(kind);
    described.type = element_type<T>();
    described.reduction = reduction.code;
    described.root = root;
    described.input = input;
    described.output = output;
    described.count = count;
    return described;
}
template <typename T>
Collective all_reduce(const T* input, T* output, size_t count, Reduction reduction = {}) {
    return collective(SPINDRIFT_ALL_REDUCE, input, output, count, reduction);
}
template <typename T>
Collective reduce_scatter(const T* input, T* output, size_t count_each, Reduction reduction = {}) {
    return collective(SPINDRIFT_REDUCE_SCATTER, input, output, count_each, reduction);
}
template <typename T>
Collective all_gather(const T* input, T* output, size_t count_each) {
    return collective(SPINDRIFT_ALL_GATHER, input, output, count_each);
}
template <typename T>
Collective all_to_all(const T* input, T* output, size_t count_each) {
    return collective(SPINDRIFT_ALL_TO_ALL, input, output, count_each);
}
template <typename T>
Collective broadcast(T* data, size_t count, uint32_t root) {
    return collective<T>(SPINDRIFT_BROADCAST, data, data, count, {}, root);
}
// In these three, the buffer that only the root has may be null elsewhere.
template <typename T>
Collective reduce(const T* input, std::type_identity_t<T>* output, size_t count, uint32_t root,
                  Reduction reduction = {}) {
    return collective(SPINDRIFT_REDUCE, input, output, count, reduction, root);
}
template <typename T>
Collective gather(const T* input, std::type_identity_t<T>* output, size_t count_each, uint32_t root) {
    return collective(SPINDRIFT_GATHER, input, output, count_each, {}, root);
}
template <typename T>
Collective scatter(const std::type_identity_t<T>* input, T* output, size_t count_each, uint32_t root) {
    return collective(SPINDRIFT_SCATTER, input, output, count_each, {}, root);
}
// `shares` has the elements that go to each rank, and then those that come from each. It must last until the post.
template <typename T>
Collective all_to_all_v(const T* input, T* output, const uint64_t* shares) {
    Collective described = collective(SPINDRIFT_ALL_TO_ALL_V, input, output, 0);
    described.shares = shares;
    return described;
}
inline Collective barrier() { return collective<uint64_t>(SPINDRIFT_BARRIER, nullptr, nullptr, 0); }

}  // namespace op

// Closes when its last copy has gone.
class Group {
public:
    struct Options {
        std::vector<std::string> addresses;
        uint32_t rank = 0;
        uint32_t id = 0;
        uint32_t traffic_class = 0;
        std::string reducer{};  // empty for none
        std::chrono::nanoseconds reducer_timeout{0};
    };

    Group(const Endpoint& endpoint, const Options& given) {
        std::vector<const char*> addresses;
        addresses.reserve(given.addresses.size());
        for (const std::string& address : given.addresses) addresses.push_back(address.c_str());
        spindrift_group_options options{};
        options.size = sizeof options;
        options.addresses = addresses.data();
        options.ranks = static_cast<uint32_t>(addresses.size());
        options.rank = given.rank;
        options.id = given.id;
        options.traffic_class = given.traffic_class;
        options.reducer = given.reducer.empty() ? nullptr : given.reducer.c_str();
        options.reducer_timeout_ns = static_cast<uint64_t>(given.reducer_timeout.count());
        spindrift_group* opened = nullptr;
        Error::unless_ok(spindrift_group_open(endpoint.get(), &options, &opened));
        group_.reset(opened, [endpoint](spindrift_group* group) { spindrift_group_close(group); });
    }
    spindrift_group* get() const { return group_.get(); }

    [[nodiscard]] Status post(const Collective& collective) noexcept {
        return spindrift_group_post(get(), &collective);
    }
    std::string describe() const { return spindrift_group_describe(get()); }

private:
    std::shared_ptr<spindrift_group> group_;
};

}  // namespace spindrift
