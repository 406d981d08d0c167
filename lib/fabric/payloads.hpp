#pragma once

#include <memory>
#include <span>

#include "base/bytes.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::fabric {

void require_memory(std::uint64_t bytes);  // throws InputError if the machine cannot spare it

// Zeroed memory on huge pages where the system has them: faulting in small ones would cost more than the whole model.
std::shared_ptr<std::byte> map_memory(std::size_t bytes);

// Where one flow's bytes arrive. The memory goes back to the system once all its neighbours are gone too.
struct Landing {
    std::shared_ptr<std::byte> block;
    MutableBytes bytes;
};

// What flows carry. All send from one buffer, each from its own offset, so a byte that lands in the wrong flow or at
// the wrong place is found out. No byte is zero, so one that never lands is too.
class Payloads {
public:
    explicit Payloads(std::span<const Flow> flows);  // throws InputError if the machine lacks the memory

    MutableBytes source(std::uint32_t flow, std::uint64_t bytes) const;
    bool matches(std::uint32_t flow, Bytes landed) const;
    Landing make_landing(std::uint64_t bytes);
    void release(Landing& landing);

private:
    std::shared_ptr<std::byte> source_;
    std::shared_ptr<std::byte> block_;
    MutableBytes unused_;
    std::uint64_t bytes_held_ = 0;
};

}  // namespace spindrift::fabric
