#pragma once

#include "wire/framer.hpp"
#include "wire/ufh16.hpp"

namespace spindrift::wire {

// What is in front of RODL. Behind UFH_32 and IP, it has its general header.
enum class Carrier : std::uint8_t { ufh16, ufh32, ip };

// UFH_16 knows a host by the low twelve bits of its address, and so reaches one block of 4,096 addresses.
inline std::uint16_t short_address(const IpAddress& address) {
    return load_be<std::uint16_t>(address.bytes().last(2).data()) & kUfh16MaxId;
}

inline IpAddress in_block_of(const IpAddress& neighbour, std::uint16_t short_address) {
    auto words = std::bit_cast<std::array<std::uint64_t, 2>>(neighbour);
    words[1] = big_endian((big_endian(words[1]) & ~std::uint64_t{kUfh16MaxId}) | short_address);
    return std::bit_cast<IpAddress>(words);
}

// The envelope of frames to one peer. The messages are written first, where it says; finish() adds all around them.
class LocalFramer {
public:
    LocalFramer(Carrier carrier, const Route& route, const Format& format, std::uint16_t entropy)
        : framer_{route, format},
          carrier_{carrier},
          tag_size_{static_cast<std::uint8_t>(route.vlan ? kVlanTagSize : 0)},
          vlan_{route.vlan.value_or(0)},
          entropy_{entropy},
          source_{short_address(route.source)},
          destination_{short_address(route.destination)} {}

    Carrier carrier() const { return carrier_; }
    std::uint16_t entropy() const { return entropy_; }
    // A short header has room for both the clear and the other direction's CACK, and a general one for either.
    bool is_short() const { return carrier_ == Carrier::ufh16; }

    std::byte* requests(std::byte* frame) const {
        return is_short() ? frame + tag_size_ + Ufh16::kSize : framer_.body(frame) + RodlRequest::kSize;
    }
    std::byte* responses(std::byte* frame) const {
        return is_short() ? frame + tag_size_ + kUfh16AckSize : framer_.body(frame) + Ack::kSize;
    }

    // Each gives the frame's length.
    [[gnu::always_inline]] std::uint32_t finish(std::byte* frame, std::byte* end, const RodlRequest& h,
                                                std::uint8_t dscp) const {
        if (!is_short()) {
            write(framer_.body(frame), h);
            return framer_.finish(frame, end, {entropy_, dscp});
        }
        write(frame + tag_size_, ufh(dscp), h);
        return tag(frame, finish_ufh16(frame + tag_size_, end, h.psn));
    }

    [[gnu::always_inline]] std::uint32_t finish(std::byte* frame, std::byte* end, const Ack& ack,
                                                std::uint8_t dscp) const {
        if (!is_short()) {
            write(framer_.body(frame), ack);
            return framer_.finish(frame, end, {entropy_, dscp});
        }
        std::byte* const untagged = frame + tag_size_;
        std::byte* const responses = write(untagged, ufh(dscp), ack);
        // The padding and the CRC of an ACK without responses are compiled for its size.
        return tag(frame, end == responses ? finish_ufh16(untagged, responses) : finish_ufh16(untagged, end));
    }

    std::uint32_t finish(std::byte* frame, const Nack& nack, std::uint8_t dscp) const {
        return finish_alone(frame, PdsType::nack, nack, dscp);
    }
    std::uint32_t finish(std::byte* frame, const Control& control, std::uint8_t dscp) const {
        return finish_alone(frame, PdsType::control, control, dscp);
    }

private:
    Ufh16 ufh(std::uint8_t dscp) const { return {destination_, source_, traffic_class_of(dscp, Ecn::not_capable)}; }

    template <typename Header>
    std::uint32_t finish_alone(std::byte* frame, PdsType type, const Header& header, std::uint8_t dscp) const {
        if (!is_short()) return framer_.finish(frame, write(framer_.body(frame), header), {entropy_, dscp});
        std::byte* const untagged = frame + tag_size_;
        return tag(frame, finish_ufh16(untagged, write(write(untagged, ufh(dscp), type), header)));
    }

    // The CRC leaves the tag out, so the frame was built without one, a tag's length further on.
    std::uint32_t tag(std::byte* frame, std::uint32_t length) const {
        if (tag_size_ == 0) [[likely]]
            return length;
        std::memmove(frame, frame + tag_size_, kUfhSize);
        store_be(frame + kUfhSize, std::uint32_t{kEtherTypeVlan} << 16 | vlan_);
        return length + tag_size_;
    }

    Framer framer_;
    Carrier carrier_;
    std::uint8_t tag_size_;
    std::uint16_t vlan_;
    std::uint16_t entropy_;  // one for the PDC, which keeps its packets on one path and in order
    std::uint16_t source_;
    std::uint16_t destination_;
};

}  // namespace spindrift::wire
