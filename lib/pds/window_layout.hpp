#pragma once

#include "wire/pds.hpp"

// How many PSNs a window has, and where each lies in its pages.
namespace spindrift::pds {

using wire::Psn;

inline constexpr std::uint32_t kPagePsns = 64;  // one bit of a word each, as in a SACK
inline constexpr std::uint32_t kRingPages = 128;
// Short of the ring's 8192, because a window rarely starts at the edge of a page.
inline constexpr std::uint32_t kWindowPsns = kRingPages * kPagePsns - wire::kPacketsPerMpr;

constexpr std::uint32_t page_of(Psn psn) { return psn.raw / kPagePsns % kRingPages; }
constexpr std::uint32_t slot_of(Psn psn) { return psn.raw % kPagePsns; }
constexpr std::uint64_t bit_of(Psn psn) { return std::uint64_t{1} << slot_of(psn); }
constexpr Psn page_start(Psn psn) { return {psn.raw - slot_of(psn)}; }
constexpr std::uint64_t low_bits(std::uint32_t count) {
    return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

}  // namespace spindrift::pds
