#include "drivers/shared/client.hpp"

#include <fmt/core.h>
#include <poll.h>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "drivers/shared/meeting.hpp"
#include "port/frames.hpp"
#include "wire/endpoints.hpp"

namespace spindrift::shared {
namespace {

using namespace port;
using namespace std::chrono_literals;
using settings::Settings;

constexpr Duration kRetryInterval = 20ms;
constexpr std::uint64_t kAttemptsIfRefused = 3;
constexpr Duration kLongestOpen = 10s;
// After this, frames for a stopped owner are dropped, so that peers in shared memory are served again.
constexpr Duration kLongestBackUp = 100ms;

// Frames are copied both ways: the engine must not read what another process can still change.
class Client final : public Port {
public:
    explicit Client(Meeting meeting)
        : meeting_{std::move(meeting)}, lease_{lease_slot()}, links_{meeting_.links_at(Meeting::place_of(slot_))} {
        await_terms();
    }

    const Terms& terms() const { return *terms_; }
    std::uint16_t slot() const { return slot_; }

    std::span<const RxPacket> receive(Time now) override {
        attend(now);
        std::size_t count = 0;
        std::size_t taken = 0;
        for (; link_ != nullptr && taken < kBurst; ++taken) {
            const Bytes packet = link_->reader.next();
            if (packet.empty()) break;
            if (stage_ == Stage::greeted) [[unlikely]] {
                take_terms(packet);
            } else if (stage_ == Stage::up && packet.size() <= frame_bytes()) {
                std::byte* const copy = &received_[count * frame_bytes()];
                std::memcpy(copy, packet.data(), packet.size());
                packets_[count++].frame = {copy, packet.size()};
            } else {
                ++dropped_;
            }
        }
        if (taken != 0) link_->reader.release();
        const Time arrived = arrival_.after_poll(now, taken < kBurst);
        for (RxPacket& packet : std::span{packets_}.first(count)) packet.arrived = arrived;
        return std::span{packets_}.first(count);
    }

    void release() override {}

    std::span<TxSlot> lend() override {
        const std::size_t room = link_up() ? std::min(kBurst, link_->writer.room_for(frame_bytes())) : kBurst;
        if (room == 0 && backed_up_since_ == kNever) ++deferred_;
        backed_up_since_ = room != 0 ? kNever : std::min(backed_up_since_, now_);
        return scratch_->first(room == 0 && now_ - backed_up_since_ > kLongestBackUp ? kBurst : room);
    }

    void transmit(std::span<const TxRun> runs, Time /*now*/) override {
        for_each_frame(runs, [&](const TxSlot& slot, const Destination& /*to*/) {
            if (std::byte* const room = link_up() ? link_->writer.reserve(slot.length) : nullptr) {
                std::memcpy(room, slot.data, slot.length);
                link_->writer.commit(slot.length);
            } else {
                ++dropped_;
            }
        });
        if (link_up()) link_->flush();
    }

    bool drained() const override { return true; }  // The owner empties the ring even if this process has gone.
    bool link_up() override { return stage_ == Stage::up; }
    int descriptor() const override { return links_.descriptor(); }

    Time prepare_to_sleep() override {
        links_.awake();  // so that the next turn reads the socket
        return std::min(links_.prepare_to_sleep().value_or(Time{}), link_ == nullptr ? retry_at_ : kNever);
    }

    void add_counters(PortCounters& totals) const override {
        totals.drop_port += dropped_;
        totals.tx_deferred += deferred_;
    }

private:
    enum class Stage : std::uint8_t { away, greeted, up, unsuited };

    std::uint32_t frame_bytes() const { return terms_->mtu + kLinkHeaderBytes; }

    shm::Socket lease_slot() {
        for (slot_ = 0; slot_ < wire::kSlots; ++slot_) {
            if (shm::Socket lease = meeting_.lease(Meeting::place_of(slot_))) return lease;
        }
        throw InputError{fmt::format("port {} has no free endpoint number, since {} processes use it: stop one",
                                     meeting_.port(), wire::kSlots)};
    }

    void await_terms() {
        const Clock clock;
        const std::string command =
            fmt::format("`spindrift share --port af_xdp:IFACE{}`",
                        meeting_.name() == kDefaultName ? std::string{} : " --name " + meeting_.name());
        const auto refuse = [&](const std::string& why) {
            return InputError{fmt::format("port {}: {}", meeting_.port(), why)};
        };
        for (const Time end = clock.now() + kLongestOpen; clock.now() < end;) {
            receive(clock.now());
            if (terms_) return;
            if (stage_ == Stage::unsuited) throw refuse("its owner is another version of Spindrift: restart it");
            if (last_state_ == shm::State::absent) throw refuse("it has no owner: start one, as with " + command);
            // An owner that dies during the greeting looks the same, but only once.
            if (last_state_ == shm::State::refused && attempts_ >= kAttemptsIfRefused) {
                throw refuse("its owner is another user's, or descriptors or memory ran out: run " + command +
                             " as this user, and check `ulimit -n`");
            }
            pollfd readable{descriptor(), POLLIN, 0};
            prepare_to_sleep();
            poll(&readable, 1, 1);
        }
        throw refuse("its owner does not answer: let it continue if it is stopped, or restart " + command);
    }

    void attend(Time now) {
        now_ = now;
        for (const shm::Change& change : links_.poll(now)) {
            last_state_ = change.state;
            if (change.link == nullptr) continue;
            if (link_up()) log_warning(fmt::format("port {}: its owner has gone; waiting for it", meeting_.port()));
            link_ = change.state == shm::State::attached ? change.link : nullptr;
            stage_ = link_ != nullptr ? Stage::greeted : Stage::away;
        }
        if (link_ != nullptr || now < retry_at_) return;
        retry_at_ = now + kRetryInterval;
        ++attempts_;
        last_state_ = links_.connect(Meeting::kOwner, now);
    }

    // The engine was set up with the first terms, so a later owner has to suit those.
    void take_terms(Bytes packet) {
        const std::optional<Terms> offered = read_terms(packet);
        if (offered && !terms_) {
            terms_ = offered;
            received_.resize(kBurst * frame_bytes());
            scratch_.emplace(frame_bytes());
            stage_ = Stage::up;
            return;
        }
        const auto essence = [](const Terms& each) {
            return std::tie(each.address, each.vlan, each.udp_port, each.mtu);
        };
        stage_ =
            offered && essence(*offered) == essence(*terms_) && slot_ < offered->slots ? Stage::up : Stage::unsuited;
        if (stage_ == Stage::up || !terms_) return;
        log_warning(
            fmt::format("port {}: its new owner has another address, vlan, udp-port, MTU or version, or serves fewer "
                        "processes: start the owner as before, or restart this process",
                        meeting_.port()));
    }

    Meeting meeting_;
    std::uint16_t slot_ = 0;
    shm::Socket lease_;  // outlives the links, so that the slot's next holder finds their name free
    shm::Links links_;
    shm::Link* link_ = nullptr;
    shm::State last_state_ = shm::State::connecting;
    Stage stage_ = Stage::away;
    std::optional<Terms> terms_;
    std::uint64_t attempts_ = 0;
    Time now_{};
    Time retry_at_{};
    Time backed_up_since_ = kNever;
    ArrivalBound arrival_;
    std::vector<std::byte> received_;
    std::array<RxPacket, kBurst> packets_{};
    std::optional<ScratchSlots> scratch_;
    std::uint64_t dropped_ = 0;
    std::uint64_t deferred_ = 0;
};

void require_agreement(const Settings& settings, const Meeting& meeting, const Terms& terms) {
    const auto refuse = [&](std::string_view setting, const std::string& owners, const std::string& fix) {
        return InputError{fmt::format("{}: the owner of port {} has {}: {}", setting, meeting.port(), owners, fix)};
    };
    if (settings.address && settings.address->address != terms.address)
        throw refuse("address", terms.address.to_string(), "remove the setting");
    if (settings.engine.vlan && *settings.engine.vlan != terms.vlan)
        throw refuse("vlan", terms.vlan < 0 ? "none" : std::to_string(terms.vlan), "remove the setting");
    if (settings.engine.format.udp_port != terms.udp_port)
        throw refuse("udp-port", std::to_string(terms.udp_port), "set the same here");
}

}  // namespace

LinkEnd open_client(const Settings& settings, std::string_view name) {
    const Meeting meeting{name};
    require_udp_encapsulation(settings);
    if (settings.ports.size() > 1)
        throw InputError{"port: a shared port cannot be a rail: give the rails to `spindrift share`"};
    auto client = std::make_unique<Client>(meeting);
    const Terms& terms = client->terms();
    require_agreement(settings, meeting, terms);
    if (client->slot() >= terms.slots) {
        throw InputError{fmt::format(
            "port {} has no free endpoint number, since its owner serves {} processes: stop one, or restart "
            "`spindrift share` with a larger --processes",
            meeting.port(), terms.slots)};
    }

    LinkEnd end{.info = {.description = fmt::format("{} at {} (slot {} of {})", meeting.port(),
                                                    terms.address.to_string(), client->slot(), terms.slots),
                         .mac = terms.mac,
                         .address = IpPrefix{terms.address, terms.prefix_length},
                         .mtu = terms.mtu,
                         .link_gbps = terms.link_gbps,
                         .base_rtt = terms.base_rtt,
                         .guesses_gbps = terms.guesses_gbps != 0,
                         .guesses_rtt = terms.guesses_rtt != 0,
                         .slot = client->slot(),
                         .shared_memory_network = meeting.port(),
                         .chose_address = !settings.address,
                         .segments = terms.segments != 0,
                         .relayed = true}};
    end.info.peer_mac.emplace().fill(std::byte{0xff});  // The owner writes the next hop's.
    if (terms.vlan >= 0) end.info.vlan = static_cast<std::uint16_t>(terms.vlan);
    end.queues.push_back(std::move(client));
    return end;
}

}  // namespace spindrift::shared
