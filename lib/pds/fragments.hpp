#pragma once

#include <algorithm>
#include <memory>

#include "pds/pdc.hpp"
#include "wire/fragment.hpp"
#include "wire/frame.hpp"

// A packet keeps its bytes for as long as it keeps its PSN. So those that were cut before their path turned out to be
// narrow travel in fragments, and later ones are cut smaller.
namespace spindrift::pds {

inline constexpr std::size_t kLargestFrame = kLargestPayload + 256;

// Cuts one frame at a time.
class Fragmenter {
public:
    explicit Fragmenter(std::uint32_t first_id) : header_{.id = first_id} {}

    std::byte* buffer() { return frame_.data(); }  // for a frame to be built in, while none is being cut
    bool has_fragment() const { return header_.total != 0; }
    const PeerAddress& destination() const { return to_; }

    void begin(const Ccc& ccc, const wire::Framer& framer, const wire::TxSlot& built) {
        to_ = ccc.peer.address;
        framer_ = framer;
        stamp_ = {built.entropy, ccc.dscp};
        header_ = {0, to_.endpoint, header_.id + 1, static_cast<std::uint16_t>(built.length), ccc.payload_mtu};
    }

    void write_next(wire::TxSlot& slot) {
        std::byte* const end = write(framer_.body(slot.data), header_);
        const Bytes part = Bytes{frame_}.subspan(header_.offset(), header_.length());
        slot = {slot.data, framer_.finish(slot.data, end, part, stamp_), 0, stamp_.entropy};
        if (++header_.index == header_.count()) header_.total = 0;
    }

private:
    wire::Fragment header_;
    PeerAddress to_;
    wire::Framer framer_;
    wire::Stamp stamp_;
    std::array<std::byte, kLargestFrame> frame_;
};

// Joins fragments. A frame that stays incomplete gives way to a later one, and so counts as lost.
class Reassembler {
public:
    // Gives the whole frame once this completes it, until the next call. Nothing if the fragment is invalid.
    std::optional<Bytes> add(const IpAddress& source, Bytes body) {
        const wire::Fragment header = wire::Fragment::at(body.data());
        if (header.payload_mtu < kLeastPayload || header.total > kLargestFrame || header.index >= header.count() ||
            body.size() < wire::Fragment::kSize + header.length())
            return std::nullopt;
        auto* entry = std::ranges::find_if(entries_, [&](const Entry& each) {
            return each.missing != 0 && each.header.id == header.id && each.source == source &&
                   each.header.total == header.total && each.header.payload_mtu == header.payload_mtu;
        });
        if (entry == entries_.end()) {
            entry = std::ranges::min_element(entries_, {},
                                             [](const Entry& each) { return each.missing != 0 ? each.began : 0; });
            *entry = {source, header, (std::uint64_t{1} << header.count()) - 1, ++begun_};
        }
        if (!frames_) frames_ = std::make_unique_for_overwrite<std::byte[]>(entries_.size() * kLargestFrame);
        std::byte* const frame = &frames_[static_cast<std::size_t>(entry - entries_.data()) * kLargestFrame];
        std::memcpy(frame + header.offset(), &body[wire::Fragment::kSize], header.length());
        entry->missing &= ~(std::uint64_t{1} << header.index);
        return entry->missing == 0 ? Bytes{frame, header.total} : Bytes{};
    }

private:
    struct Entry {
        IpAddress source;
        wire::Fragment header;
        std::uint64_t missing = 0;  // a bit for each fragment
        std::uint64_t began = 0;
    };

    std::array<Entry, 64> entries_{};
    std::uint64_t begun_ = 0;
    std::unique_ptr<std::byte[]> frames_;  // from the first fragment on
};

}  // namespace spindrift::pds
