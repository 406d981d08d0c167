#include "drivers/shared/meeting.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "port/port.hpp"
#include "wire/endpoints.hpp"

namespace spindrift::shared {
namespace {

constexpr std::size_t kLongestName = 16;
constexpr std::uint32_t kRingSize = 1 << 20;  // An overflow towards a client is loss.

}  // namespace

std::optional<Terms> read_terms(Bytes packet) {
    static_assert(std::is_trivially_copyable_v<Terms>);
    Terms terms;
    if (packet.size() != sizeof terms) return std::nullopt;
    std::memcpy(&terms, packet.data(), sizeof terms);
    const bool sound = terms.version == Terms::kVersion && terms.mtu <= wire::kMaxRingPacket - port::kLinkHeaderBytes &&
                       terms.prefix_length <= 8 * terms.address.bytes().size() && terms.vlan < 4095;
    return sound ? std::optional{terms} : std::nullopt;
}

void require_udp_encapsulation(const settings::Settings& settings) {
    const char* const cause = "a shared port tells its processes apart by their UDP ports";
    if (settings.engine.profile == engine::Profile::local)
        throw InputError{fmt::format("profile: {}, and profile local has none: set profile to ip", cause)};
    if (settings.engine.format.form != wire::Form::udp)
        throw InputError{fmt::format("encapsulation: {}: set encapsulation to udp", cause)};
}

Meeting::Meeting(std::string_view name) : name_{name.empty() ? kDefaultName : name} {
    const auto is_plain = [](unsigned char each) { return std::isalnum(each) != 0 || each == '-' || each == '_'; };
    if (name_.size() <= kLongestName && std::ranges::all_of(name_, is_plain)) return;
    throw InputError{
        fmt::format("'{}' cannot name a shared port: use at most {} letters, digits, '-' and '_'", name, kLongestName)};
}

std::string Meeting::port() const { return name_ == kDefaultName ? "shared" : "shared:" + name_; }

shm::Socket Meeting::lease(const shm::Address& place) const {
    shm::Socket held = shm::listen_at("lease:" + name_, place);
    if (held || errno == EADDRINUSE) return held;
    throw InputError{fmt::format("port {}: cannot open a Unix socket: {}. Check `ulimit -n`", port(), error_text())};
}

shm::Config Meeting::links_at(const shm::Address& place) const {
    return {.scope = "port:" + name_,
            .self = {place},
            .ring_size = kRingSize,
            .admit = [is_owner = place == kOwner](const shm::Identity& peer) {
                if (!is_owner) return peer.address == kOwner;
                return peer.address.ip == kOwner.ip && slot_at(peer.address) < wire::kSlots;
            }};
}

}  // namespace spindrift::shared
