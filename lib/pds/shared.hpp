#pragma once

#include "pds/admission.hpp"
#include "pds/fresh_starts.hpp"
#include "pds/pdc.hpp"
#include "pds/replies.hpp"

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

    // UFH_16 has room for 24 bits of RODL's.
    Psn random_start(Mode mode) {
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

    Admission admission{settings.connections, salt};
    FreshStarts starts{settings, ~salt};
    cc::Anomalies anomalies;
    std::array<NarrowHop, 16> narrow_hops;
    std::array<NarrowPath, 512> narrow_paths;
};

}  // namespace spindrift::pds
