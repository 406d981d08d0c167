#include "apps/flow_list.hpp"
#include "tests/fuzz/support.hpp"

namespace spindrift::fuzz {

void flow_list(Bytes input) {
    constexpr std::uint32_t kHosts = 128;
    read_or_refuse([&] {
        const std::string_view text{reinterpret_cast<const char*>(input.data()), input.size()};
        for (const fabric::Flow& flow : apps::parse_flow_list(text, "input", kHosts)) {
            require(flow.source < kHosts && flow.destination < kHosts, "a flow is between hosts that exist");
            require(flow.start.count() >= 0, "a flow starts after time zero");
        }
    });
}

}  // namespace spindrift::fuzz
