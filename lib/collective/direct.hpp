#pragma once

#include "collective/workspace.hpp"

namespace spindrift::collective {

// Each rank serves one share of the vector, a chunk in each lane: it reads the chunk from the ranks that have it,
// reduces it in the order of ranks, and writes it to those that want it.
class Direct {
public:
    explicit Direct(Workspace& work);
    bool advance();  // gives whether this rank's part is done

private:
    void gather(Range chunk, std::uint32_t lane);
    void scatter(Range chunk, std::uint32_t lane);
    std::uint64_t own_input() const;  // where the block for this rank starts in an input
    std::byte* staged(std::uint32_t lane, std::uint32_t rank) const;

    Workspace& work_;
    Range left_{};  // of the share
    std::uint64_t chunk_bytes_;
    std::uint32_t lanes_;
    std::array<Range, kLanes> gathering_{};  // empty in a lane that is not
};

}  // namespace spindrift::collective
