#pragma once

#include "wire/envelope.hpp"

// A part of a frame that is too large for its path, in an envelope of its own. An extension.
// It needs no protection, since the whole frame has its own.
namespace spindrift::wire {

inline constexpr auto kFragmentType = static_cast<PdsType>(29);

namespace fragment_field {
inline constexpr Field<PdsType, 0, 0, 5> kType{"pds.type"};
inline constexpr Field<std::uint16_t, 0, 5, 11> kIndex{"fragment.index"};
inline constexpr Field<std::uint16_t, 2> kEndpoint{"fragment.endpoint"};
inline constexpr Field<std::uint32_t, 4> kId{"fragment.id"};
inline constexpr Field<std::uint16_t, 8> kTotal{"fragment.total"};
inline constexpr Field<std::uint16_t, 10> kPayloadMtu{"fragment.payload_mtu"};
}  // namespace fragment_field

struct Fragment {
    static constexpr std::size_t kSize = 12;
    std::uint16_t index = 0;
    std::uint16_t endpoint = 0;  // the target's
    std::uint32_t id = 0;
    std::uint16_t total = 0;        // the length of the whole frame
    std::uint16_t payload_mtu = 0;  // that the path takes

    // It has as many bytes as the headers and the payload of a full request.
    std::size_t stride() const { return std::size_t{payload_mtu} + 48; }
    std::size_t offset() const { return index * stride(); }
    std::size_t length() const { return std::min(stride(), total - offset()); }
    std::size_t count() const { return (total + stride() - 1) / stride(); }

    static Fragment at(const std::byte* from) {
        using namespace fragment_field;
        return {kIndex.read(from), kEndpoint.read(from), kId.read(from), kTotal.read(from), kPayloadMtu.read(from)};
    }
};

inline std::byte* write(std::byte* at, const Fragment& h) {
    using namespace fragment_field;
    store_word(at, kType(wire::kFragmentType), kIndex(h.index), kEndpoint(h.endpoint), kId(h.id));
    store_word(at, kTotal(h.total), kPayloadMtu(h.payload_mtu));
    return at + Fragment::kSize;
}

inline bool is_fragment(const Envelope& envelope) {
    return envelope.is_whole() && envelope.body.size() > Fragment::kSize &&
           fragment_field::kType.read(envelope.body.data()) == kFragmentType;
}

}  // namespace spindrift::wire
