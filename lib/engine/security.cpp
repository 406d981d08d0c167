#include "engine/security.hpp"

#include "base/error.hpp"
#include "engine/lifecycle.hpp"
#include "engine/pod.hpp"
#include "engine/replay.hpp"
#include "engine/replies.hpp"

namespace spindrift::engine {
namespace {

using wire::Reject;

tss::Origin draw_origin(const Config& config) {
    return {static_cast<std::uint32_t>(config.security.draw_secret()), config.security.draw_secret()};
}

// A peer without a key cannot read this, and so learns that we have one. It says nothing, and nothing of the frame
// that drew it: whoever could choose its fields could have us sign a NACK.
void hint_at_key(Core& core, const wire::Envelope& envelope, Time now) {
    wire::Packet packet{};
    const bool opens = is_local_hello(envelope.body) || (parse_packet(envelope, packet) == Reject::none &&
                                                         is_request(packet.type) && packet.request().syn());
    if (!opens || !core.admission.allows(envelope.source()) || !core.security->hints.take(now)) return;
    queue_nack(core, wire::Framer{core.route_to(envelope.source()), core.config.format},
               {.code = wire::NackCode::invalid_syn}, envelope.entropy());
}

void stop_domain(Core& core, Time now) {
    core.security->stopped = true;
    if (core.pod != nullptr) give_up_all(*core.pod, SPINDRIFT_DOMAIN_STOPPED);
    core.pdcs.for_each([&](Pdc& pdc) {
        if (!pdc.initiates()) return fail_pdc(core, pdc, SPINDRIFT_DOMAIN_STOPPED, now);
        abort_pdc(core, pdc, SPINDRIFT_DOMAIN_STOPPED, false, now);
    });
    core.initiator.fail_without_pdc(SPINDRIFT_DOMAIN_STOPPED);
}

}  // namespace

Security::Security(const Config& config, std::uint64_t salt)
    : keyring{std::make_unique<tss::Keyring>(*config.security.keys)},
      sealer{*keyring, config.address, draw_origin(config)},
      opener{*keyring, config.limits.connections, salt} {
    if (!keyring->can_name(config.address)) throw InputError{"direct mode over IPv6 needs source ids"};
}

bool decrypt(Core& core, wire::Envelope& envelope, Time now) {
    Security& security = *core.security;
    if (security.stopped) [[unlikely]] {
        ++core.counters.drop_domain_stopped;
        return false;
    }
    const Reject reject = security.opener.open(envelope);
    if (reject == Reject::none) [[likely]]
        return true;

    refuse_frame(core, envelope, reject, now);
    if (reject == Reject::cleartext) hint_at_key(core, envelope, now);
    if (reject == Reject::bad_tag && ++security.bad_tags == core.config.security.max_bad_tags) stop_domain(core, now);
    return false;
}

bool open_packet(Core& core, wire::Envelope& envelope, wire::Packet& packet, Time arrived, Time now) {
    if (!decrypt(core, envelope, now)) return false;
    const Reject reject = parse_packet(envelope, packet);
    if (reject == Reject::none) [[likely]]
        return envelope.trimmed() || admit_as_current(core, envelope, packet);
    refuse_packet(core, envelope, reject, arrived, now);
    return false;
}

void refuse_packet(Core& core, const wire::Envelope& envelope, Reject reason, Time arrived, Time now) {
    if (!take_local_packet(core, envelope, arrived, now)) refuse_frame(core, envelope, reason, now);
}

void refuse_frame(Core& core, const wire::Envelope& envelope, Reject reason, Time now) {
    using enum Reject;
    if (reason == bad_crc && !envelope.is_cnp() && wire::starts_with_tss(envelope.body)) reason = encrypted;
    if (reason == encrypted && core.security) reason = unknown_pds_type;
    ++(core.counters.*wire::counter_of(reason));
    if (wire::is_one_of<encrypted, cleartext, unknown_key, bad_tag>(reason) &&
        envelope.destination() == core.config.address) {
        core.anomalies.note(Anomaly::Kind::key_mismatch, envelope.source(), {wire::describe(reason)}, now);
    }
}

// A CNP stays in clear, and has its tag already.
void seal_reply(Core& core, const TxSlot& slot) {
    const MutableBytes frame{slot.data, slot.length};
    wire::Envelope envelope{};
    if (parse_envelope(frame, core.config.format, envelope) == Reject::none && envelope.is_cnp()) return;
    core.security->sealer.seal(frame, {});
}

void change_keys(Core& core, const tss::Domain& keys) {
    if (!core.security) throw InputError{"encryption cannot be turned on while running: open the node with key-file"};
    Security& security = *core.security;
    auto keyring = std::make_unique<const tss::Keyring>(keys);
    if (keys.source_ids != security.keyring->domain().source_ids || !keyring->can_name(core.config.address)) {
        throw InputError{"new keys cannot change how a packet names its sender"};
    }
    security.sealer.use(*keyring);
    security.opener.use(*keyring);
    security.keyring = std::move(keyring);
    security.bad_tags = 0;
    security.stopped = false;
}

// A frame with a bad tag draws no reply, so a peer with another key is as silent as one that is not there.
bool keys_differ(const Core& core, const Pdc& pdc) {
    const Peer& peer = pdc.ccc.peer;
    return (core.security && !peer.has_our_key) ||
           core.anomalies.seen_after(Anomaly::Kind::key_mismatch, peer.address.ip, pdc.last_heard + Duration{1});
}

}  // namespace spindrift::engine
