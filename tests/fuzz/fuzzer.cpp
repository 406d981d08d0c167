#include "tests/fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    spindrift::fuzz::SPINDRIFT_FUZZ_TARGET(std::as_bytes(std::span{data, size}));
    return 0;
}
