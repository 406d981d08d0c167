#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "apps/doctor/checks.hpp"
#include "apps/traffic/tool_node.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "runtime/names.hpp"
#include "wire/endpoints.hpp"
#include "wire/framer.hpp"
#include "wire/packet.hpp"

// Examines a peer by trying it with our settings, and with others where ours get no answer.
namespace spindrift::apps {

// A node of its own, which asks for a region that cannot exist. Any endpoint refuses that without telling its program.
class PeerTrial {
public:
    PeerTrial(settings::Settings settings, const std::string& peer, Duration patience)
        : node_{with_patience(std::move(settings), patience)},
          endpoint_{node_.open_endpoint()},
          address_{runtime::parse_peer(peer)},
          peer_{endpoint_.add_peer(peer)} {
        if (node_.has_both_ends()) far_end_ = node_.open_endpoint();
    }
    PeerTrial(const PeerTrial&) = delete;
    PeerTrial& operator=(const PeerTrial&) = delete;
    ~PeerTrial() = default;

    Status ask() { return complete(op::read({.peer = peer_}, 0, {})); }
    Status send_full_packet() {
        const std::vector<std::byte> payload(payload_mtu());
        return complete(op::write({.peer = peer_}, 0, payload));
    }

    std::string own_address() const { return runtime::to_text(own().place()); }
    std::uint32_t payload_mtu() const { return node_.info().payload_mtu; }
    bool counted(const std::string& counter) const { return endpoint_.counters().at(counter) != 0; }
    bool has_both_ends() const { return node_.has_both_ends(); }
    bool is_in_this_process() const {
        return has_both_ends() ||
               (address_.ip == own().ip && wire::slot_of_endpoint(address_.endpoint) == node_.port_info().slot);
    }
    bool is_local() const {
        return std::ranges::any_of(
            endpoint_.flows(), [](const spindrift_flow& flow) { return std::string_view{flow.profile} == "local"; });
    }

    // A peer's first packets take the network, while the two attach.
    bool comes_to_share_memory() {
        for (const Time end = clock_.now() + kShortWait; clock_.now() < end && !counted("shared_memory_rx_packets");) {
            endpoint_.wait(std::chrono::milliseconds{10});
            ask();
        }
        return counted("shared_memory_rx_packets");
    }

    // The answer to a ping tells it. The library keeps that to itself, so this ping goes straight to the port,
    // where nothing seals it or looks for a next hop.
    std::optional<std::uint32_t> peers_payload_mtu() {
        const wire::Format& format = node_.config().format;
        const port::PortInfo& info = node_.port_info();
        if (!node_.settings().key_file.empty() || !info.peer_mac) return {};
        const wire::Framer framer{{info.mac, *info.peer_mac, node_.config().vlan, own().ip, address_.ip},
                                  wire::format_towards(format, address_.endpoint)};
        const wire::Control ping{.control_type = wire::ControlType::ack_request,
                                 .ack_requested = true,
                                 .probe_opaque = own().endpoint,
                                 .psn = {kPingPsn},
                                 .spdcid = 1};
        port::Port& port = node_.bare_port();
        std::optional<std::uint32_t> told;
        for (const Time end = clock_.now() + kShortWait; !told && clock_.now() < end;) {
            if (const std::span<port::TxSlot> slots = port.lend(); !slots.empty()) {
                std::byte* const frame = slots[0].data;
                const std::uint16_t entropy = info.source_ports.of(kEntropy);
                slots[0] = {frame, framer.finish(frame, write(framer.body(frame), ping), {entropy}), 0, entropy};
                port.transmit_run({{address_.ip, address_.endpoint}, slots.first(1)}, clock_.now());
            }
            std::this_thread::sleep_for(std::chrono::milliseconds{20});
            const std::span<const port::RxPacket> burst = port.receive(clock_.now());
            for (const port::RxPacket& each : burst) {
                if (!told) told = payload_mtu_in(each.frame, wire::format_towards(format, own().endpoint));
            }
            if (!burst.empty()) port.release();
        }
        return told;
    }

private:
    static constexpr Duration kShortWait = std::chrono::milliseconds{500};
    static constexpr std::uint32_t kPingPsn = 0xd0c7'0001;
    static constexpr std::uint16_t kEntropy = 0xc000;

    static settings::Settings with_patience(settings::Settings settings, Duration patience) {
        settings.engine.peer_timeout = patience;
        settings.progress = settings::Progress::in_line;
        settings.idle = settings::Idle::sleep;
        settings.telemetry = false;
        return settings;
    }

    static std::optional<std::uint32_t> payload_mtu_in(Bytes frame, const wire::Format& format) {
        wire::Envelope envelope{};
        wire::Packet packet{};
        if (parse_envelope(frame, format, envelope) != wire::Reject::none || !envelope.is_whole() ||
            verify(envelope, format) != wire::Reject::none || parse_packet(envelope, packet) != wire::Reject::none ||
            !is_nack(packet.type) || packet.nack().psn().raw != kPingPsn || packet.nack().payload() == 0)
            return {};
        return packet.nack().payload();
    }

    engine::PeerAddress own() const { return runtime::parse_peer(endpoint_.address()); }

    Status complete(const Op& op) {
        if (const Status refused = endpoint_.post(op); refused != SPINDRIFT_OK) return refused;
        for (;;) {  // peer-timeout ends the operation
            if (far_end_) far_end_->wait(Duration{0});
            if (const auto done = endpoint_.wait(std::chrono::milliseconds{1})) return Status(done->status);
        }
    }

    Clock clock_;
    ToolNode node_;
    Endpoint endpoint_;
    std::optional<Endpoint> far_end_;
    engine::PeerAddress address_;
    Peer peer_;
};

class PeerExamination {
public:
    PeerExamination(settings::Settings settings, std::string peer)
        : settings_{std::move(settings)}, peer_{std::move(peer)} {}

    // Each setting that differs is changed to the peer's, so that it hides no other.
    std::vector<Finding> run() {
        Status status = try_with(settings_, kPatience);
        const std::string own = trial_->own_address();
        if (trial_->is_in_this_process() && !trial_->has_both_ends()) {
            fail("peer", fmt::format("{} leads to this process, so no other is there", peer_),
                 "start the peer first, and give the address that it prints");
            return findings_;
        }
        settings_.capture.clear();  // which keeps the first trial
        if (is_silence(status)) status = find_what_is_heard(status);
        for (int change = 0; change < 2 && (status == SPINDRIFT_CRC_MISMATCH || status == SPINDRIFT_PROFILE_MISMATCH);
             ++change) {
            status == SPINDRIFT_CRC_MISMATCH ? change_crc() : change_profile();
            status = try_with(settings_, kPatience);
        }
        if (status == SPINDRIFT_BAD_JOB) differ("job", fmt::format("{} here, and another there", settings_.engine.job));
        if (status == SPINDRIFT_BAD_KEY || status == SPINDRIFT_BAD_JOB) {
            describe_answer(own, status);
        } else {
            describe_failure(own, status);
        }
        std::stable_partition(findings_.begin(), findings_.end(),
                              [](const Finding& finding) { return finding.check == "peer"; });
        return findings_;
    }

private:
    static constexpr Duration kPatience = std::chrono::milliseconds{1000};
    static constexpr Duration kPatienceForGuess = std::chrono::milliseconds{400};

    static bool is_silence(Status status) {
        return status == SPINDRIFT_PEER_TIMEOUT || status == SPINDRIFT_KEY_MISMATCH;
    }

    Status try_with(const settings::Settings& settings, Duration patience) {
        trial_.reset();  // which frees the port
        trial_ = std::make_unique<PeerTrial>(settings, peer_, patience);
        return trial_->ask();
    }

    // Keeps the guess if it draws an answer.
    bool is_heard_with(const settings::Settings& guess, Status& status) {
        try {
            const Status outcome = try_with(guess, kPatienceForGuess);
            if (is_silence(outcome)) return false;
            status = outcome;
            settings_ = guess;
            return true;
        } catch (const InputError&) {  // this port or address cannot take that guess
            return false;
        }
    }

    Status find_what_is_heard(Status status) {
        if (!settings_.key_file.empty()) {
            // Wrong keys draw no answer at all, but an end with keys tells an end without that it has some.
            settings::Settings clear = settings_;
            clear.key_file.clear();
            clear.engine.security.keys = nullptr;
            status = try_with(clear, kPatience);
            if (!is_silence(status)) {
                differ("key-file", "set here, and not there");
                settings_ = clear;
                return status;
            }
        }
        if (status == SPINDRIFT_KEY_MISMATCH) {
            differ("key-file", settings_.key_file.empty() ? "set there, and not here" : "the peer has other keys");
            return status;
        }
        constexpr auto kForms = std::to_array<std::string_view>({"udp", "ip", "ufh32"});
        const wire::Format ours = settings_.engine.format;
        const bool sends_only_udp = !settings_.ports.empty() && settings_.ports.front().starts_with("udp");
        for (const wire::Form form : {wire::Form::udp, wire::Form::ip_only, wire::Form::ufh32}) {
            settings::Settings guess = settings_;
            guess.engine.format.form = form;
            if (form == ours.form || sends_only_udp || !is_heard_with(guess, status)) continue;
            differ("encapsulation", fmt::format("{} here, and {} there", kForms.at(static_cast<std::size_t>(ours.form)),
                                                kForms.at(static_cast<std::size_t>(form))));
            return status;
        }
        settings::Settings guess = settings_;
        const std::uint16_t usual = guess.engine.format.udp_port = wire::Format{}.udp_port;
        if (ours.udp_port != usual && is_heard_with(guess, status))
            differ("udp-port", fmt::format("{} here, and {} there", ours.udp_port, usual));
        return status;
    }

    void change_crc() {
        wire::Protection& protection = settings_.engine.format.protection;
        const bool was_on = protection == wire::Protection::crc;
        protection = was_on ? wire::Protection::none : wire::Protection::crc;
        differ("crc", was_on ? "on here, and off there" : "off here, and on there");
    }

    void change_profile() {
        settings_.engine.profile = engine::Profile::ip;
        settings_.engine.pod.clear();
        differ("profile", "local here, and ip there, or its pod leaves this end out");
        profile_differs_ = true;
    }

    void describe_answer(const std::string& own, Status status) {
        const bool here = trial_->is_in_this_process();
        const bool local = trial_->is_local();
        const bool shared = !here && !local && trial_->comes_to_share_memory();
        findings_.push_back({"peer", Finding::Status::ok,
                             fmt::format("{} answers {} {}", peer_, own,
                                         here     ? "in this process"
                                         : shared ? "through shared memory"
                                                  : "over the network"),
                             ""});
        if (here) return;
        compare_sizes(status, local, shared);
        if (local || profile_differs_) return;
        // An end with the local profile serves the other one too, and fails only in its own requests.
        settings::Settings guess = settings_;
        guess.engine.profile = engine::Profile::local;
        guess.engine.pod = {{runtime::parse_peer(peer_).ip,
                             static_cast<std::uint8_t>(8 * runtime::parse_peer(peer_).ip.bytes().size())}};
        if (Status outcome{}; is_heard_with(guess, outcome) && outcome == status)
            differ("profile", "ip here, or the pod leaves the peer out, and local there");
    }

    void compare_sizes(Status refusal, bool local, bool shared) {
        const std::uint32_t ours = trial_->payload_mtu();
        const Status full = shared ? refusal : trial_->send_full_packet();
        const std::optional<std::uint32_t> theirs = trial_->peers_payload_mtu();
        if (theirs && *theirs != ours) {
            const std::string found = fmt::format("{} here, and {} there", ours, *theirs);
            if (local || full != refusal) return differ("payload-mtu", found);
            findings_.push_back({"payload-mtu", Finding::Status::advice, found + ", which works",
                                 "give both ends the same MTU and payload-mtu, for the best speed"});
        } else if (full != refusal) {
            fail("payload-mtu", fmt::format("a packet of {} bytes fails: {}", ours, spindrift_status_text(full)),
                 "lower payload-mtu, or raise the MTU of the path");
        } else if (trial_->counted("payload_mtu_lowered")) {
            findings_.push_back({"payload-mtu", Finding::Status::advice,
                                 fmt::format("the peer or the path takes less than {}, which works", ours),
                                 "give both ends and every hop the same MTU, for the best speed"});
        }
    }

    void describe_failure(const std::string& own, Status status) {
        if (status == SPINDRIFT_PEER_TIMEOUT) {
            fail("peer", fmt::format("{} does not answer {}", peer_, own),
                 "check that it runs and polls, this end's address or interface, the route and any firewall, its "
                 "allow-peers, and that both ends have "
                 "the same port, udp-port and ip-protocol");
        } else if (status == SPINDRIFT_KEY_MISMATCH) {
            fail("peer", fmt::format("{} is there, and refuses {}", peer_, own), "mend key-file, and try again");
        } else {
            fail("peer", fmt::format("{}: {}", peer_, spindrift_status_text(status)),
                 "give the address that the peer prints now, and try again");
        }
    }

    void fail(std::string check, std::string found, std::string fix) {
        findings_.push_back({std::move(check), Finding::Status::failed, std::move(found), std::move(fix)});
    }
    void differ(const std::string& setting, std::string found) {
        fail(setting, std::move(found), "give both ends the same " + setting);
    }

    settings::Settings settings_;
    std::string peer_;
    std::unique_ptr<PeerTrial> trial_;
    bool profile_differs_ = false;
    std::vector<Finding> findings_;
};

}  // namespace spindrift::apps
