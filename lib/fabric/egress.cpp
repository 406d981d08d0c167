#include "fabric/egress.hpp"

#include <fmt/core.h>

#include "base/error.hpp"

namespace spindrift::fabric {

void EgressRules::check_thresholds() const {
    if (ecn_min_bytes > ecn_max_bytes) {
        throw InputError{
            fmt::format("ecn-min-bytes, {}, is above ecn-max-bytes, {}; set both", ecn_min_bytes, ecn_max_bytes)};
    }
}

}  // namespace spindrift::fabric
