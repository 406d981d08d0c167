#pragma once

#include "object.hpp"

namespace spindrift::libfabric {

class Fabric final : public fid_fabric, public Shared {
public:
    using Handle = fid_fabric;
    static fi_ops fid_calls;

    explicit Fabric(void* context);
};

// For fi_cq_strerror and fi_eq_strerror.
const char* hand_over(const char* text, char* buffer, std::size_t size);

}  // namespace spindrift::libfabric
