#include "base/text_file.hpp"
#include "fabric/traffic.hpp"
#include "tests/fuzz/support.hpp"

namespace spindrift::fuzz {

void flow_list(Bytes input) {
    constexpr std::uint32_t kHosts = 128;
    read_or_refuse([&] {
        const std::string text = read_text_file(MemoryFile{input}.path(), 1 << 20);
        for (const fabric::Flow& flow : fabric::parse_flow_list(text, "input", kHosts)) {
            require(flow.source < kHosts && flow.destination < kHosts, "a flow is between hosts that exist");
            require(flow.start.count() >= 0, "a flow starts after time zero");
        }
    });
}

}  // namespace spindrift::fuzz
