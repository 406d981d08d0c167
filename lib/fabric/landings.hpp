#pragma once

#include <utility>
#include <vector>

#include "fabric/payloads.hpp"

namespace spindrift::fabric {

// Where the flows' bytes arrive. A landing is a range of addresses that no memory can have. What an engine of this
// thread writes there is compared with what was sent, and only its place is kept. A thread has one of these at a time.
class Landings {
public:
    Landings(const Payloads& payloads, std::size_t count);
    Landings(const Landings&) = delete;
    Landings& operator=(const Landings&) = delete;
    ~Landings();

    // For the bytes of the flow that has the same index.
    MutableBytes open(std::uint32_t index, std::uint64_t bytes);
    // For those of any one of the flows that are in the list when the first byte comes.
    MutableBytes open_for_any(std::uint32_t index, std::uint64_t bytes, const std::vector<std::uint32_t>& flows);

    // Whether the landing has got the first `bytes` of that flow, all of them and nothing else.
    bool holds(std::uint32_t index, std::uint32_t flow, std::uint64_t bytes) const;
    void close(std::uint32_t index) { landings_[index] = {}; }
    // A landing that has become full, right or wrong.
    std::optional<std::uint32_t> take_filled();

private:
    struct Landing {
        std::uint64_t size = 0;
        std::uint64_t filled = 0;                                    // without a gap from the start
        std::vector<std::pair<std::uint64_t, std::uint64_t>> ahead;  // ranges beyond that, as a heap
        std::vector<std::uint32_t> flows;                            // that agree with every byte so far
        const std::vector<std::uint32_t>* possible = nullptr;
    };

    static void copy_in(std::byte* to, Bytes from);
    void check(std::uint32_t index, std::uint64_t offset, Bytes bytes);

    const Payloads& payloads_;
    std::vector<Landing> landings_;
    std::vector<std::uint32_t> filled_;
};

}  // namespace spindrift::fabric
