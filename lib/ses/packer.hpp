#pragma once

#include "ses/initiator.hpp"
#include "ses/target.hpp"
#include "wire/unified.hpp"

namespace spindrift::ses {

// The key that a Unified Local target has been told to use, if any. Copies of a std::optional would stall.
struct Selected {
    std::uint64_t key = 0;
    bool any = false;

    bool is(std::uint64_t other) const { return any && key == other; }
};

// All that SES keeps for one PDC. A RUD or ROD initiator uses the send queue, and their target the target state.
struct PdcState : SendQueue {
    // For a PDC that has opened again, or on which all that followed a failure is settled.
    void start_afresh() {
        paused &= kStandard | kOneAtATime | kConnectionless;
        generations = next_generations;
        for (Operation* each = unsent.front(); each != nullptr && (each->requeued || each == unsent.front());
             each = each->link.next)
            each->requeued = false;
        failed_message.reset();
        selected = {};
        target.selected = target.parts_generation = 0;
        target.message_error = wire::ReturnCode::ok;
    }

    TargetState target;
    Selected selected;
};

// A Unified Local PDC uses both, and a second queue, so that operations of one packet do not wait behind bulk.
struct LocalState : PdcState {
    SendQueue bulk;
    bool bulk_first = false;
};

// Puts several messages in each packet of the Unified Local profile. Such a packet's descriptor names its pack.
class Packer {
public:
    struct Written {
        std::byte* end;
        std::uint32_t user_bytes;
        std::uint16_t load;  // no less than the requests take, nor than their responses will
    };

    Packer(const Settings& settings, Initiator& initiator, Counters& counters, Timelines* timelines)
        : settings_{settings},
          initiator_{initiator},
          counters_{counters},
          timelines_{timelines},
          packs_{settings.packs_messages ? shared_packs() + settings.connections : 0} {}

    // Beyond this, each PDC can still have one packet under way.
    bool has_room() const { return packs_.size() < shared_packs(); }
    std::size_t size() const { return packs_.size(); }

    // Packs what is queued, and never waits for more. `cookie` proves to the target that this is no recording.
    Written write(std::byte* at, LocalState& state, pds::PacketDescriptor& descriptor, std::uint64_t cookie, Time now);
    Written rewrite(std::byte* at, const pds::PacketDescriptor& descriptor, std::uint64_t cookie);

    // Each ends the pack: with default responses, with those of its ACK, or with none.
    void settle(const pds::PacketDescriptor& descriptor, Time now);
    void settle(const pds::PacketDescriptor& descriptor, const wire::Packed<wire::PackedResponse>& responses, Time now);
    void drop(const pds::PacketDescriptor& descriptor) { packs_.release(pack_of(descriptor)); }

private:
    struct Pack {
        std::span<const pds::PacketDescriptor> messages() const { return {descriptors.data(), count}; }

        Selected selected;   // before its first message
        std::uint8_t count;  // zero if it does no more than select that region
        std::array<pds::PacketDescriptor, wire::kMaxPacked> descriptors;
    };

    static Pack& pack_of(const pds::PacketDescriptor& descriptor) { return *static_cast<Pack*>(descriptor.owner); }
    std::uint32_t shared_packs() const { return settings_.packets / 8; }

    const Settings& settings_;
    Initiator& initiator_;
    Counters& counters_;
    Timelines* timelines_;
    Pool<Pack> packs_;
};

}  // namespace spindrift::ses
