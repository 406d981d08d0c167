#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "tests/wire/scale_up_frames.hpp"

// Requests that the vectors lack, for the tests of the tools that read captures. They are spelt out in hex, so that
// they do not depend on the library's idea of their layout.
namespace spindrift::testing {

// Message 258, of eight bytes in one packet. `rest` is what follows the standard header.
inline Frame request_frame(unsigned opcode, const std::string& rest) {
    const Frame body =
        from_hex(fmt::format("1188ffff0000000700010002{:02x}0b0102000000010000000f{:056x}00000008{}", opcode, 0, rest));
    return framed({}, [&](std::byte* at) { return std::ranges::copy(body, at).out; });
}

inline const std::string kEightBytes = "0102030405060708";

// Of group 4660: a write, a sum that ends it, a CSWAP that ends it, and a write that stops inside its extension.
inline std::vector<Frame> group_frames() {
    return {request_frame(0x10, "12340000" + kEightBytes), request_frame(0x11, "1234000302070200" + kEightBytes),
            request_frame(0x11, fmt::format("123400030d070200{:032x}{:032x}", 5, 6)), request_frame(0x10, "1234")};
}

// A fetching atomic for each operation and datatype, and the names of the two.
inline std::vector<std::pair<Frame, std::string>> atomic_frames() {
    const Words operations = words(
        "MIN MAX SUM DIFF PROD LOR LAND BOR BAND LXOR BXOR READ WRITE CSWAP CSWAP_NE CSWAP_LE "
        "CSWAP_LT CSWAP_GE CSWAP_GT MSWAP INVAL");
    const Words datatypes = words(
        "INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 INT128 UINT128 FLOAT DOUBLE "
        "FLOAT_COMPLEX DOUBLE_COMPLEX LONG_DOUBLE LONG_DOUBLE_COMPLEX BF16 FP16");
    std::vector<std::pair<Frame, std::string>> frames;
    for (std::size_t operation = 0; operation < operations.size(); ++operation) {
        for (std::size_t datatype = 0; datatype < datatypes.size(); ++datatype) {
            frames.emplace_back(request_frame(0x04, fmt::format("{:02x}{:02x}0200{:064x}", operation, datatype, 1)),
                                operations[operation] + ' ' + datatypes[datatype]);
        }
    }
    return frames;
}

// The operands of these count as a header, not as payload.
inline bool compares(std::string_view names) { return names.starts_with("CSWAP") || names.starts_with("MSWAP"); }

}  // namespace spindrift::testing
