#pragma once

#include "engine/admission.hpp"
#include "engine/ended_pdcs.hpp"
#include "engine/fresh_starts.hpp"
#include "engine/program_table.hpp"
#include "engine/scheduler.hpp"
#include "ses/initiator.hpp"
#include "ses/messages.hpp"
#include "wire/pdc_ids.hpp"

namespace spindrift::local {
struct Pod;
}

namespace spindrift::engine {

// A finished frame without user data, waiting for a transmit slot.
struct Reply {
    static constexpr std::size_t kLargest = 184;
    std::uint32_t length;
    std::array<std::byte, kLargest> frame;
};

// A router's word that the path to a peer takes no larger packet.
struct NarrowHop {
    IpAddress peer;
    std::uint32_t mtu = 0;
    Time reported{};
};

class PodHost;
struct Security;

// The state of one engine. Its behaviour is in the files beside this one, each with a header of free functions:
// posting, backlog, inbound (requests), acks, outbound, replies, loss_detection, rod, cnp,
// lifecycle, mismatch, security, replay and pod.
struct Core {
    explicit Core(Config settings);
    ~Core();

    wire::Route route_to(const IpAddress& peer) const {
        return {config.mac, config.next_hop, config.vlan, config.address, peer};
    }

    // The PDC that a packet names, if the packet comes from its peer's address.
    Pdc* pdc_for(std::uint32_t id, const IpAddress& source) const {
        Pdc* pdc = pdcs.find(ids.slot_of(id));
        return pdc != nullptr && pdc->ccc.peer.address.ip == source ? pdc : nullptr;
    }
    [[gnu::always_inline]] Pdc* pdc_for(std::uint32_t id, const wire::Envelope& envelope) const {
        return pdc_for(id, envelope.source());
    }

    // The size of a packet as congestion control counts it.
    std::uint32_t charge_for(std::uint32_t nominal_size, std::size_t user_bytes) const {
        return config.header_bytes ? *config.header_bytes + static_cast<std::uint32_t>(user_bytes) : nominal_size;
    }

    const Config config;
    Counters counters;
    Random random;
    wire::PdcIds ids;
    std::uint64_t salt;  // keeps hash chains out of a sender's control
    bool shut = false;
    Time shut_at{};
    std::uint32_t next_to_evict = 0;
    const std::unique_ptr<Security> security;  // null without keys
    // Replies without a PDC. Those to trimmed packets, which anyone can forge, cannot crowd out the others.
    // The burst is generous, because an incast gets thousands of opening packets trimmed.
    RateLimit<200, 32768> stray_replies, stray_trim_replies;

    pds::CongestionHost congestion;
    ProgramTable controllers;
    ProgramTable path_policies;
    pds::CreditPacer credit;
    pds::PagePool<pds::SentPage> sent_pages;
    pds::PagePool<pds::ResponsePage> response_pages;

    const ses::Settings ses_settings;
    const std::unique_ptr<ses::Timelines> timelines;  // null unless operations are explained
    ses::Completions completions;
    ses::Regions regions;
    ses::Receives receives;
    ses::Initiator initiator;
    ses::Target target;
    ses::Messages messages;
    Time internals_at = kNever;                          // set when one arises outside a call that knows the time
    List<ses::Backlog, &ses::Backlog::starved> starved;  // of live peers that wait for a PDC, oldest first
    Timers<ses::Backlog, &ses::Backlog::timer> backlog_timers;
    Peers peers;
    Pool<PathTable> path_tables;
    Pool<Ccc> cccs;
    Pool<Pdc> pdcs;
    HashIndex<Pdc, &Pdc::next_in_bucket> by_opening;  // those that peers opened
    EndedPdcs ended;
    FreshStarts starts;
    std::vector<pds::Sent> renumbering;  // scratch space

    Scheduler scheduler;
    Fifo<Reply> replies;
    List<Pdc, &Pdc::ack_pending> ack_pending;
    // The one packet that `ack_pending` is for, if that is a message whose sender does not wait for its ACK.
    std::optional<Psn> delayed_ack;

    Timers<Ccc, &Ccc::timer> ccc_timers;
    Timers<Pdc, &Pdc::recovery_timer> recovery_timers;
    Timers<Pdc, &Pdc::idle_timer> idle_timers;
    Timers<Pdc, &Pdc::cnp_timer> cnp_timers;

    Admission admission;
    Anomalies anomalies;
    std::array<NarrowHop, 16> narrow_hops;

    // Both are null unless the profile is local.
    const std::unique_ptr<PodHost> pod_host;
    local::Pod* const pod;
};

}  // namespace spindrift::engine
