#include "apps/decode/decoder.hpp"
#include "apps/decode/summary.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/tss/insider.hpp"

namespace spindrift::fuzz {

void capture(Bytes input) {
    // Without a CRC to get right, changed frames reach the code that prints them.
    static apps::Decoder decoder{{.protection = wire::Protection::none}, test::public_keys()};
    const MemoryFile contents{input};
    read_or_refuse([&] {
        apps::CaptureFile file{contents.path()};
        while (const auto captured = file.next()) {
            const apps::Decoded decoded = decoder.decode(*captured);
            if (!decoded.error.empty()) continue;
            require(!apps::summarise(decoded).empty() && !decoded.fields().empty(), "a valid frame can be shown");
            if (decoded.local)
                require(wire::list_messages(*decoded.local).size() <= wire::kMaxPacked, "so can its messages");
        }
    });
}

}  // namespace spindrift::fuzz
