#pragma once

#include "engine/core.hpp"
#include "local/lifecycle.hpp"
#include "local/sender.hpp"

// Joining the Unified Local profile to an engine: which operations and frames are its, and how it shares the port.
namespace spindrift::engine {

class PodHost final : public local::Host {
public:
    explicit PodHost(Core& core);

    bool allows(const IpAddress& source) const override;
    void note_bad_key(const IpAddress& source, Time now) override;
    bool may_try_key(const IpAddress& source, Time now) const override;
    std::optional<spindrift_peer> introduce(const local::Address& peer) override;
    void encrypt(MutableBytes frame) override;
    bool keys_differ(const local::Address& peer, bool answered, Time last_heard) const override;
    void on_silence(const local::Address& peer, spindrift_status status, Time now) override;

    local::Pod pod;
    bool pod_sends_next = true;

private:
    Core& core_;
};

// Null for what travels as ordinary UET: sends and messages, which the profile lacks; what must stay in order with
// them; a class with a rate limit, which the scheduler keeps; and all that goes to a peer outside the pod.
[[gnu::always_inline]] inline ses::SendQueue* local_send_queue_for(Core& core, const spindrift_op& request,
                                                                   const Peer& peer, std::uint32_t size, Time now) {
    constexpr unsigned kCarried = 1U << SPINDRIFT_WRITE | 1U << SPINDRIFT_WRITE_NOTIFY | 1U << SPINDRIFT_READ |
                                  1U << SPINDRIFT_ATOMIC | 1U << SPINDRIFT_FETCH_ATOMIC;
    if ((kCarried >> request.verb & 1) == 0 || (request.flags & SPINDRIFT_ORDERED) != 0) return nullptr;
    local::Pdc* pdc =
        pdc_for(*core.pod, request.peer, peer.address.ip, peer.address.endpoint, request.traffic_class, now);
    if (pdc == nullptr) return nullptr;
    return size <= core.config.payload_mtu && !ses::has_pieces(request) ? &pdc->small : &pdc->bulk;
}

void take_shared_frames(Core& core, std::span<const RxPacket> burst, Time now);
// For a packet whose CRC or tag holds. Gives whether it was of this profile. An engine without it refuses a hello.
bool take_local_packet(Core& core, const wire::Envelope& envelope, Time arrived, Time now);
bool is_local_hello(Bytes body);
// Nothing if the frame is not of this profile.
std::optional<std::uint32_t> local_owner_of(Core& core, Bytes frame);

std::size_t fill_shared_slots(Core& core, std::span<TxSlot> slots, Time now);

FlowReport report_on(const Core& core, const local::Pdc& pdc);

}  // namespace spindrift::engine
