// RODL opens in three steps: a hello, a welcome, and the first request, which must repeat the welcome's cookie.
#include "pds/pdc_table.hpp"

namespace spindrift::pds {
namespace {

using wire::Carrier;
using wire::NackCode;
using wire::ReturnCode;
using State = Pdc::State;

constexpr std::uint32_t kUnconfirmedPerPeer = 2 * SPINDRIFT_TRAFFIC_CLASSES;
constexpr std::uint8_t kHellosAlone = 3;
constexpr std::uint8_t kAnswersToBlameUfh = 6;

// Without an id, it is a refusal.
void send_welcome(Shared& shared, const PeerAddress& to, const wire::LocalFramer& framer,
                  const wire::RodlRequest& hello, std::uint16_t id, ReturnCode code, wire::Welcome welcome) {
    const wire::Ack ack{.type = wire::PdsType::ack,
                        .next_header = wire::kUnifiedResponses,
                        .retx = hello.retx,
                        .cack_psn = hello.psn,
                        .spdcid = id,
                        .dpdcid = hello.spdcid};
    const wire::UnifiedResponse response{
        .opcode = wire::ResponseOpcode::response, .return_code = code, .ehl = wire::Welcome::kEhl};
    shared.replies.add({to}, framer.entropy(), [&](std::byte* frame) {
        ++shared.counters.acks_sent;
        std::byte* const end = write(write(framer.responses(frame), response), welcome);
        return framer.finish(frame, end, ack, shared.settings.control_dscp);
    });
}

}  // namespace

Carrier carrier_to(const Settings& settings, const IpAddress& peer) {
    if (settings.format.form == wire::Form::ufh32) return Carrier::ufh32;
    if (settings.kernel_frames) return Carrier::ip;
    const bool near = wire::in_block_of(settings.address, wire::short_address(peer)) == peer;
    if (near && !settings.format.secured()) return Carrier::ufh16;
    return peer.is_v4() ? Carrier::ufh32 : Carrier::ip;
}

wire::Format format_of(const Settings& settings, Carrier carrier) {
    wire::Format format = settings.format;
    format.csig = wire::CsigForm::off;
    if (carrier == Carrier::ufh32) format.form = wire::Form::ufh32;
    return format;
}

wire::LocalFramer local_framer_to(Shared& shared, const PeerAddress& peer, Carrier carrier) {
    const std::uint64_t random = shared.random.next();
    return {carrier, route_to(shared.settings, peer.ip),
            format_towards(format_of(shared.settings, carrier), peer.endpoint),
            shared.settings.source_ports_to(peer, random).of_path(static_cast<std::uint8_t>(random))};
}

void Rodl::open() {
    restart();
    answers_over_ip_ = 0;
    nonce_ = shared_.random.next() << 24 | shared_.settings.life;
    send_hello();
    pdc_.watch();
}

void Rodl::send_hello() const {
    const Settings& settings = shared_.settings;
    const PeerAddress& peer = pdc_.ccc_.peer.address;
    const auto send_by = [&](const wire::LocalFramer& framer) {
        const wire::RodlRequest header{
            .retx = pdc_.probes_ > 0, .ack_requested = true, .syn = true, .psn = pdc_.start_, .spdcid = pdc_.id_};
        const wire::UnifiedRequest request{.job_id = static_cast<std::uint8_t>(settings.job), .ehl = wire::Hello::kEhl};
        const std::uint32_t job =
            (settings.job ^ peer.life) | ((settings.life | peer.life) != 0 ? wire::Hello::kHasLives : 0);
        shared_.replies.add({peer}, framer.entropy(), [&](std::byte* frame) {
            std::byte* const end = write(write(framer.requests(frame), request),
                                         wire::Hello{job, settings.endpoint, peer.endpoint, nonce_});
            return framer.finish(frame, end, header, pdc_.ccc_.dscp);
        });
    };
    send_by(framer_);
    // A peer on the ip profile may never see a frame without its MAC address, so one that is silent is asked over IP
    // too.
    if (pdc_.probes_ >= kHellosAlone && framer_.carrier() != Carrier::ip)
        send_by(local_framer_to(shared_, peer, Carrier::ip));
}

Pdc* PdcTable::take_hello(const wire::RodlRequest& header, Bytes messages, const LocalArrival& arrival) {
    const Settings& settings = shared_.settings;
    Counters& counters = shared_.counters;
    Rodl::Requests requests;
    if (parse_requests(messages, requests) != wire::Reject::none || requests.count != 1 || header.spdcid == 0 ||
        header.spdcid > kLastShortId || requests.messages[0].opcode != wire::Opcode::no_op ||
        requests.messages[0].ehl != wire::Hello::kEhl) {
        ++counters.drop_unsupported;
        return nullptr;
    }
    const wire::Hello hello = wire::Hello::at(requests.messages[0].extension().data());
    const bool has_lives = (hello.job_id & wire::Hello::kHasLives) != 0;
    const bool is_our_job = settings.is_our_job(hello.job_id & ~wire::Hello::kHasLives);
    const PeerAddress address{.ip = arrival.source,
                              .endpoint = static_cast<std::uint16_t>(hello.source_endpoint & 0xfff),
                              .life = has_lives ? static_cast<std::uint32_t>(hello.nonce & wire::kLifeMask) : 0};
    if (!settings.allows(arrival.source)) {
        ++counters.drop_not_allowed;
    } else if (!settings.is_in_pod(arrival.source)) {
        ++counters.drop_unsupported;
        refuse_local(arrival, address.endpoint, NackCode::pdc_mode_mismatch, header.psn, header.spdcid);
    } else if (arrival.carrier != carrier_to(settings, arrival.source)) {
        refuse_local(arrival, address.endpoint, NackCode::invalid_syn, header.psn, header.spdcid);
    } else if (!is_our_job || hello.target_endpoint != settings.endpoint) {
        ++counters.requests_refused;
        if (shared_.replies.may_answer_stray(arrival.source, arrival.now)) {
            send_welcome(shared_, address, local_framer_to(shared_, address, arrival.carrier), header, 0,
                         is_our_job ? ReturnCode::bad_pid : ReturnCode::bad_job_id, {settings.job, hello.nonce});
        }
    } else if (Pdc* pdc = accept_hello(address, header, hello.nonce, arrival)) {
        const Rodl& rodl = pdc->rodl();
        if (pdc->state_ == State::unconfirmed)
            send_welcome(shared_, address, rodl.framer_, header, pdc->id_, ReturnCode::ok, {rodl.cookie_, hello.nonce});
        return pdc;
    }
    return nullptr;
}

Pdc* PdcTable::accept_hello(const PeerAddress& address, const wire::RodlRequest& header, std::uint64_t nonce,
                            const LocalArrival& arrival) {
    std::uint32_t unconfirmed = 0;
    Pdc* oldest = nullptr;
    const auto is_repeated = [&](Pdc& each) {
        if (each.state_ == State::unconfirmed && (++unconfirmed == 1 || each.opened_ < oldest->opened_)) oldest = &each;
        return each.mode_ == Mode::rodl && !each.initiates() && each.rodl_->nonce_ == nonce &&
               each.peer_id_ == header.spdcid && each.start_ == header.psn;
    };
    const Peer* known = find_peer_(address, Lookup::existing);
    if (Pdc* same = known != nullptr ? find_pdc_with(*known, is_repeated) : nullptr) return same;
    // Old hellos, recorded or merely late, must not lock their sender out.
    if (unconfirmed >= kUnconfirmedPerPeer) oldest->give_up(SPINDRIFT_PEER_TIMEOUT);

    Pdc* pdc = accept(address, Mode::rodl, arrival.dscp, header.spdcid, header.psn, arrival.now);
    if (pdc == nullptr) {
        refuse_local(arrival, address.endpoint, NackCode::no_pdc_available, header.psn, header.spdcid);
        return nullptr;
    }
    pdc->state_ = State::unconfirmed;
    pdc->retiring_ = shared_.shut_at != kNever;
    pdc->peer_origin_ = shared_.origin;
    pdc->rodl_->nonce_ = nonce;
    pdc->rodl_->cookie_ = shared_.random.next();
    shared_.unconfirmed.push_back(*pdc);
    return pdc;
}

void Rodl::take_welcome(const wire::Ack& ack, Bytes responses, const LocalArrival& arrival) {
    wire::Packed<wire::PackedResponse> parsed;
    const wire::PackedResponse& response = parsed.messages[0];
    if (ack.next_header != wire::kUnifiedResponses || ack.cack_psn != pdc_.start_ || ack.spdcid > kLastShortId ||
        parse_responses(responses, parsed) != wire::Reject::none ||
        response.extension().size() != wire::extension_size(wire::Welcome::kEhl) ||
        wire::Welcome::at(response.extension().data()).nonce != nonce_) {
        ++shared_.counters.drop_stale_feedback;
        return;
    }
    const std::uint64_t cookie = wire::Welcome::at(response.extension().data()).cookie;
    // It has taken our question over IP for the real thing, so its port carries no UFH.
    if (arrival.carrier != framer_.carrier()) return pdc_.give_up(SPINDRIFT_PROFILE_MISMATCH);
    if (const ReturnCode code = response.return_code(); code != ReturnCode::ok || ack.spdcid == 0) {
        // A refusal has the target's job in the place of the cookie.
        if (code == ReturnCode::bad_job_id && cookie == shared_.settings.job) return pdc_.give_up(SPINDRIFT_PEER_GONE);
        return pdc_.give_up(code == ReturnCode::bad_job_id ? SPINDRIFT_BAD_JOB
                            : code == ReturnCode::bad_pid  ? SPINDRIFT_NO_ENDPOINT
                                                           : SPINDRIFT_REMOTE_ERROR);
    }
    if (pdc_.probes_ == 0)
        pdc_.ccc_.congestion.round_trip().sample(arrival.now - pdc_.last_sent_, arrival.now - arrival.earliest);
    cookie_ = cookie;
    pdc_.hear(ack.spdcid, arrival.now);
    pdc_.bind_to_sender();
    pdc_.probes_ = 0;
    pdc_.last_progress_ = arrival.now;
    pdc_.watch();
    // Only a request confirms it, and until then the peer may give it up.
    if (pdc_.operations() == 0) pdc_.retire(arrival.now);
}

bool Rodl::confirm(const wire::PackedRequest& first, Time now) {
    if (first.opcode != wire::Opcode::no_op || first.ehl != wire::Selection::kEhl ||
        wire::Selection::at(first.extension().data()).cookie != cookie_) {
        return false;
    }
    pdc_.state_ = State::open;
    shared_.unconfirmed.remove(pdc_);
    // The peer has left its earlier PDC, or that one is of an earlier life. Our operations must not go there.
    for (Pdc* each = pdc_.ccc_.pdcs.front(); each != nullptr; each = each->sibling.next) {
        if (each != &pdc_ && !each->initiates() && each->state_ == State::open) each->retire(now);
    }
    return true;
}

// Answers a packet for which there is no PDC.
void PdcTable::refuse_local(const LocalArrival& arrival, std::uint16_t endpoint, NackCode code, Psn psn,
                            std::uint16_t sender_id) {
    if (!shared_.replies.may_answer_stray(arrival.source, arrival.now)) return;
    const PeerAddress sender{arrival.source, endpoint};
    const wire::LocalFramer framer = local_framer_to(shared_, sender, arrival.carrier);
    shared_.replies.add({sender}, framer.entropy(), [&](std::byte* frame) {
        ++shared_.counters.nacks_sent;
        return framer.finish(frame, wire::Nack{.code = code, .psn = psn, .dpdcid = sender_id},
                             shared_.settings.control_dscp);
    });
}

// Nothing but its PSN vouches for a NACK from a peer that has no PDC.
void Rodl::take_refusal(wire::NackView nack, Time now) {
    const bool opening = pdc_.state_ == State::opening;
    if (!opening && nack.code() == NackCode::invalid_dpdcid && pdc_.out_.next().raw - nack.psn().raw <= kWindow + 1) {
        pdc_.is_closing() ? pdc_.end_closed() : pdc_.fail(SPINDRIFT_PEER_RESET, now);
    } else if (!opening || nack.psn() != pdc_.start_) {
        shared_.counters.drop_stale_feedback += nack.psn() != pdc_.start_ ? 1 : 0;
    } else if (nack.code() == NackCode::pdc_mode_mismatch) {
        pdc_.give_up(SPINDRIFT_PROFILE_MISMATCH);
    } else if (nack.vendor_code() == wire::kCrcDiffers) {
        if (framer_.carrier() == Carrier::ip) pdc_.give_up(SPINDRIFT_CRC_MISMATCH);
    } else if (nack.code() == NackCode::invalid_syn) {
        answers_over_ip_ = std::min<std::uint8_t>(answers_over_ip_ + 1, kAnswersToBlameUfh);
        answered_over_ip_ = now;
    } else if (nack.code() == NackCode::no_pdc_available) {
        pdc_.last_heard_ = pdc_.last_refused_ = now;
        // It needs peer-timeout to find out that some of its PDCs are dead.
        if (now - pdc_.opened_ < shared_.settings.peer_timeout) pdc_.last_progress_ = now;
    }
}

// Then the fault, if the other hellos stay unanswered, lies with their header.
bool Rodl::is_heard_only_over_ip(Time now) const {
    return answers_over_ip_ >= kAnswersToBlameUfh && now - answered_over_ip_ < shared_.settings.peer_timeout / 2;
}

}  // namespace spindrift::pds
