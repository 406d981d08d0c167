// The layout of DLPack's tensors, in versions 0.x and 1.x.
#pragma once

#include <cstdint>

namespace spindrift::python::dlpack {

enum Device : std::int32_t { kCpu = 1, kCuda = 2, kCudaPinned = 3, kRocm = 10, kRocmPinned = 11 };
enum Code : std::uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kComplex = 5, kBool = 6, kOther = 255 };

struct Tensor {
    void* data;
    std::int32_t device;
    std::int32_t device_number;
    std::int32_t dimensions;
    std::uint8_t code;
    std::uint8_t bits;
    std::uint16_t lanes;
    const std::int64_t* shape;
    const std::int64_t* strides;  // in elements; null for a compact tensor
    std::uint64_t byte_offset;
};

// What the capsules hold. The consumer renames the capsule, and then has to call `release`.
struct Unversioned {
    static constexpr const char* kName = "dltensor";
    static constexpr const char* kUsedName = "used_dltensor";

    Tensor tensor;
    void* owner;
    void (*release)(Unversioned*);
};

struct Versioned {
    static constexpr const char* kName = "dltensor_versioned";
    static constexpr const char* kUsedName = "used_dltensor_versioned";
    static constexpr std::uint64_t kReadOnly = 1;
    static constexpr std::uint64_t kCopied = 2;

    std::uint32_t major;
    std::uint32_t minor;
    void* owner;
    void (*release)(Versioned*);
    std::uint64_t flags;
    Tensor tensor;
};

}  // namespace spindrift::python::dlpack
