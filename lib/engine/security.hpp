#pragma once

#include "engine/core.hpp"
#include "tss/opener.hpp"
#include "tss/sealer.hpp"

// Encryption at the edge of an engine: sealing what leaves, and opening or refusing what arrives.
namespace spindrift::engine {

struct Security {
    Security(const Config& config, std::uint64_t salt);

    tss::Origin origin() const { return {opener.header().source_id, opener.header().sequence}; }  // of the last packet

    std::unique_ptr<const tss::Keyring> keyring;
    tss::Sealer sealer;
    tss::Opener opener;
    RateLimit<10'000'000, 16> hints;
    std::uint64_t bad_tags = 0;  // since the keys were set
    bool stopped = false;
};

inline bool is_stopped(const Core& core) { return core.security && core.security->stopped; }

// Each gives whether the packet is to be acted on. Its headers and payload then lie in the opener's buffer.
bool decrypt(Core& core, wire::Envelope& envelope, Time now);
bool open_packet(Core& core, wire::Envelope& envelope, wire::Packet& packet, Time arrived, Time now);
// For a packet that is sound, and is not UET 1.0: it may yet be Unified Local.
void refuse_packet(Core& core, const wire::Envelope& envelope, wire::Reject reason, Time arrived, Time now);
// Counts a frame that is dropped, with or without encryption, and notes what points at a key.
void refuse_frame(Core& core, const wire::Envelope& envelope, wire::Reject reason, Time now);

void seal_reply(Core& core, const TxSlot& slot);
void change_keys(Core& core, const tss::Domain& keys);

// Whether a PDC that has timed out probably did so because the ends differ in their keys.
bool keys_differ(const Core& core, const Pdc& pdc);

}  // namespace spindrift::engine
