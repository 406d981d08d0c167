#pragma once

#include "wire/codes.hpp"
#include "wire/field.hpp"

// The header of the transport security sublayer. All that follows it is ciphertext, and then the tag.
namespace spindrift::wire {

namespace tss_field {
inline constexpr Field<PdsType, 0, 0, 5> kType{"tss.type"};
inline constexpr Field<bool, 0, 5> kHasSourceId{"tss.sp"};
inline constexpr Field<std::uint8_t, 0, 7, 1> kAssociation{"tss.an"};
inline constexpr Field<std::uint32_t, 1, 0, 24> kDomain{"tss.sdi"};
inline constexpr Field<std::uint32_t, 4> kSourceId{"tss.ssi"};
// These count from the start of the sequence number, which ends the header.
inline constexpr Field<std::uint16_t, 0> kEpoch{"tss.epoch"};
inline constexpr Field<std::uint64_t, 2, 0, 48> kCounter{"tss.counter"};
}  // namespace tss_field

struct Tss {
    static constexpr std::size_t kTagSize = 16;
    static constexpr std::size_t size(bool has_source_id) { return has_source_id ? 16 : 12; }

    std::uint8_t association = 0;
    std::uint32_t domain = 0;
    bool has_source_id = true;
    std::uint32_t source_id = 0;
    std::uint64_t sequence = 0;  // the TSC: the epoch above a 48-bit counter
};

// Who sealed a packet, and how late in its life. With the key, this is the nonce.
struct Origin {
    std::uint32_t source_id = 0;
    std::uint64_t sequence = 0;
};

inline std::byte* write(std::byte* at, const Tss& header) {
    using namespace tss_field;
    store_word(at, kType(PdsType::tss), kHasSourceId(header.has_source_id), kAssociation(header.association),
               kDomain(header.domain), kSourceId(header.source_id));
    std::byte* const end = at + Tss::size(header.has_source_id);
    store_be(end - sizeof header.sequence, header.sequence);
    return end;
}

inline bool starts_with_tss(Bytes body) { return !body.empty() && tss_field::kType.read(body.data()) == PdsType::tss; }

// Of a body that starts_with_tss(). False if it ends inside the header.
inline bool read(Bytes body, Tss& out) {
    using namespace tss_field;
    out.has_source_id = kHasSourceId.read(body.data());
    const std::size_t size = Tss::size(out.has_source_id);
    if (body.size() < size) return false;
    out.association = kAssociation.read(body.data());
    out.domain = kDomain.read(body.data());
    out.source_id = out.has_source_id ? kSourceId.read(body.data()) : 0;
    out.sequence = load_be<std::uint64_t>(&body[size - sizeof out.sequence]);
    return true;
}

}  // namespace spindrift::wire
