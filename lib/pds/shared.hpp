#pragma once

#include "base/zero_pages.hpp"
#include "pds/admission.hpp"
#include "pds/early_packets.hpp"
#include "pds/fresh_starts.hpp"
#include "pds/pdc.hpp"
#include "pds/replies.hpp"
#include "wire/pdc_ids.hpp"

namespace spindrift::pds {

// A router's word that the path to a peer takes no larger packet.
struct NarrowHop {
    IpAddress peer;
    std::uint32_t mtu = 0;
    Time reported{};
};

// The payload that we have found a peer, or the path to it, to take.
struct NarrowPath {
    PeerAddress peer;
    std::uint32_t payload_mtu = 0;
    Time until{};
};

// RODL's ids fit UFH_16. Endpoints at one address divide them, and the other modes keep to those above.
inline constexpr std::uint16_t kLastShortId = wire::kUfh16MaxId;

// A RUDI packet's id is the index of its endpoint, above a count of this many bits.
inline constexpr unsigned kPacketCountBits = 26;
struct RudiPacket {
    std::uint16_t pdc_id;
    Psn psn;
};

// What the PDCs of one endpoint have in common. Only they and their table can reach it.
struct Shared {
    Shared(Settings chosen, const cc::Scheduler::Settings& of_scheduler, Counters& own_counters, std::uint64_t seed)
        : settings{std::move(chosen)},
          counters{own_counters},
          random{seed},
          salt{random.next()},
          scheduler{of_scheduler, counters, random},
          replies{settings, counters} {
        renumbering.reserve(SendWindow::kDefaultRange);
    }

    std::uint16_t fresh_id() {
        std::uint16_t id = ids.next();
        while (by_id[id] != nullptr || (id == ping_id && ids.count() > settings.connections)) id = ids.next();
        return id;
    }

    // UFH_16 has room for 24 bits of RODL's.
    Psn random_start(Mode mode, const Peer& peer) {
        // A secured standard peer may refuse a start that lies before that of an earlier PDC.
        if (mode != Mode::rodl && peer.standard && settings.format.secured())
            return rising_start += static_cast<std::int32_t>((1U << 16) + random.below(1U << 24));
        return {static_cast<std::uint32_t>(random.next()) & (mode == Mode::rodl ? wire::kUfh16MaxPsn : ~0U)};
    }
    std::size_t narrow_hop_of(const IpAddress& peer) const { return peer.hash(salt) % narrow_hops.size(); }

    NarrowPath& narrow_path_of(const PeerAddress& peer) { return narrow_paths[peer.hash(salt) % narrow_paths.size()]; }
    std::uint32_t payload_mtu_to(const PeerAddress& peer, Time now) {
        const NarrowPath& path = narrow_path_of(peer);
        return now < path.until && path.peer.place() == peer.place() ? path.payload_mtu : settings.payload_mtu;
    }

    const Settings settings;
    Counters& counters;
    Random random;
    const std::uint64_t salt;  // keeps hash chains out of a sender's control
    Time shut_at = kNever;
    std::optional<wire::Origin> origin;  // under TSS, of the packet at hand
    AnswerTiming timing;                 // of the ACK at hand, if operations are explained

    wire::PdcIds ids{settings.index(), settings.endpoints, settings.local ? kLastShortId : 0U, random.next()};
    const std::uint16_t ping_id = ids.next();  // only brings the answer back to this endpoint
    const ZeroPages<std::array<Pdc*, 1 << 16>> by_id;
    Psn rising_start{static_cast<std::uint32_t>(salt >> 35)};
    std::uint32_t rudi_count = static_cast<std::uint32_t>(salt);
    std::vector<RudiPacket> rudi_packets;  // by the low bits of their ids; empty until there is one

    cc::Scheduler scheduler;
    Replies replies;
    List<Pdc, &Pdc::ack_pending> ack_pending;
    // The one packet that `ack_pending` is for, if that is a message whose sender does not wait for its ACK.
    std::optional<Psn> delayed_ack;
    List<Pdc, &Pdc::ended> ended;
    List<Pdc, &Pdc::unconfirmed> unconfirmed;  // the oldest first
    Timers<Pdc, &Pdc::recovery_timer> recovery_timers{settings.connections};
    Timers<Pdc, &Pdc::idle_timer> idle_timers{settings.connections};
    Timers<Pdc, &Pdc::cnp_timer> cnp_timers{settings.connections};

    PagePool<SentPage> sent_pages{settings.connections, settings.packets};
    ReceivePool response_pages{settings.connections, settings.packets};
    const std::uint32_t shared_answers = settings.packets / 8;  // beyond these, each PDC can still keep one
    Pool<Answers> answers{settings.local ? shared_answers + settings.connections : 0};
    const std::unique_ptr<PacketDescriptor[]> settled = std::make_unique_for_overwrite<PacketDescriptor[]>(kWindowPsns);

    std::vector<Sent> renumbering;
    EarlyPackets early;

    Admission admission{settings.connections, salt};
    FreshStarts starts{settings, ~salt};
    cc::Anomalies anomalies;
    std::array<NarrowHop, 16> narrow_hops;
    std::array<NarrowPath, 512> narrow_paths;
};

}  // namespace spindrift::pds
