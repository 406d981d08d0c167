#pragma once

#include "collective/workspace.hpp"

namespace spindrift::collective {

// Slices of the vector go round the ranks in pieces. A rank reads each piece from the rank before it, once that has
// said that it is ready, so no rank is ever sent what it has no room for.
class Ring {
public:
    // Before the hellos: puts this rank's own data where the next will look for it.
    static void prepare(const Workspace& work);

    explicit Ring(Workspace& work);
    bool advance();  // gives whether this rank's part is done

private:
    Range piece(std::uint64_t index) const;
    bool reduces(std::uint64_t index) const { return index < reducing_; }
    MutableBytes landing(std::uint64_t index) const;
    bool finish_piece();
    bool start_piece();

    Workspace& work_;
    std::uint32_t previous_;
    std::uint32_t next_;
    std::uint32_t slices_;
    std::uint64_t per_slice_;

    // In pieces.
    std::uint64_t total_;
    std::uint64_t reducing_ = 0;  // the first so many are reduced with our input
    std::uint64_t allowed_;       // ready from the start, or awaited
    std::uint64_t announced_;     // the next rank waits for word of the first so many
    std::uint64_t started_ = 0;
    std::uint64_t finished_ = 0;
};

}  // namespace spindrift::collective
