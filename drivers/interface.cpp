#include "drivers/interface.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/error.hpp"

namespace spindrift::drivers {
namespace {

constexpr unsigned kMostBridges = 64;

Descriptor control_socket() { return Descriptor{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)}; }

bool control(const Descriptor& socket, const std::string& name, unsigned long command, ifreq& request) {
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    return ioctl(socket.get(), command, &request) == 0;
}

// All zero if the driver does not know the question.
template <typename Answer>
Answer ask_ethtool(const Descriptor& socket, const std::string& name, std::uint32_t question) {
    Answer answer{.cmd = question};
    ifreq request{};
    request.ifr_data = reinterpret_cast<char*>(&answer);
    return control(socket, name, SIOCETHTOOL, request) ? answer : Answer{};
}

// Like an interface's name, an abstract socket's holds in one network namespace. It dies with its process.
CloseOnForkDescriptor try_claim(std::string_view name) {
    sockaddr_un abstract{.sun_family = AF_UNIX};
    fmt::format_to_n(&abstract.sun_path[1], sizeof abstract.sun_path - 1, "{}", name);
    CloseOnForkDescriptor claim{[] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }};
    if (bind(claim.get(), reinterpret_cast<const sockaddr*>(&abstract), sizeof abstract) != 0) return {};
    return claim;
}

void remove_bridge(const std::string& name) {
    const Descriptor socket = control_socket();
    ifreq down{};
    if (control(socket, name, SIOCSIFFLAGS, down)) ioctl(socket.get(), SIOCBRDELBR, name.c_str());
}

// Spares the link the kernel's router solicitations. They would only be counted as foreign, so failure is harmless.
bool disable_ipv6(const std::string& name) {
    const std::string path = fmt::format("/proc/sys/net/ipv6/conf/{}/disable_ipv6", name);
    const Descriptor file{open(path.c_str(), O_WRONLY | O_CLOEXEC)};
    return file && write(file.get(), "1", 1) == 1;
}

}  // namespace

Interface::Interface(std::string name) : name_{std::move(name)}, socket_{control_socket()} {
    if (name_.size() >= IFNAMSIZ || if_nametoindex(name_.c_str()) == 0) {
        throw InputError{fmt::format("there is no interface '{}': `ip link` lists them", name_)};
    }
}

ifreq Interface::ask(unsigned long command, const char* purpose, ifreq request) const {
    if (control(socket_, name_, command, request)) return request;
    throw InputError{fmt::format("cannot {} interface {}: {}", purpose, name_, error_text())};
}

std::uint32_t Interface::mtu() const { return ask(SIOCGIFMTU, "read the MTU of").ifr_mtu; }

MacAddress Interface::mac() const {
    const ifreq answer = ask(SIOCGIFHWADDR, "read the address of");
    MacAddress mac{};
    std::memcpy(mac.data(), answer.ifr_hwaddr.sa_data, mac.size());
    return mac;
}

std::string Interface::driver() const { return ask_ethtool<ethtool_drvinfo>(socket_, name_, ETHTOOL_GDRVINFO).driver; }

std::uint32_t Interface::receive_queues() const {
    const auto channels = ask_ethtool<ethtool_channels>(socket_, name_, ETHTOOL_GCHANNELS);
    return std::max(1U, channels.combined_count + channels.rx_count);
}

CloseOnForkDescriptor Interface::claim(const IpAddress& address, std::optional<std::uint16_t> vlan) const {
    CloseOnForkDescriptor held =
        try_claim(fmt::format("spindrift {} {} {}", name_, vlan.value_or(0), address.to_string()));
    if (held) return held;
    throw InputError{
        fmt::format("address: {} is in use by another process on {}: choose another", address.to_string(), name_)};
}

bool Interface::running() const noexcept {
    ifreq request{};
    return control(socket_, name_, SIOCGIFFLAGS, request) && (request.ifr_flags & IFF_RUNNING) != 0;
}

void Interface::require_up() const {
    if ((ask(SIOCGIFFLAGS, "read the state of").ifr_flags & IFF_UP) != 0) return;
    throw InputError{fmt::format("interface {0} is down: run `ip link set {0} up`", name_)};
}

CloseOnForkDescriptor Interface::hold_promiscuous() const {
    // Without a protocol it receives nothing.
    CloseOnForkDescriptor holder{[] { return socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0); }};
    const packet_mreq request{.mr_ifindex = static_cast<int>(if_nametoindex(name_.c_str())),
                              .mr_type = PACKET_MR_PROMISC};
    if (holder && setsockopt(holder.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request) == 0)
        return holder;
    throw InputError{
        fmt::format("cannot make {} promiscuous, as `vlan` and the forwarding header need: {}", name_, error_text())};
}

void Interface::set_up(bool up) const {
    ifreq request = ask(SIOCGIFFLAGS, "read the state of");
    request.ifr_flags = static_cast<short>(up ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP);
    ask(SIOCSIFFLAGS, "change the state of", request);
}

void Interface::set_queue_length(int frames) const {
    ifreq request{};
    request.ifr_qlen = frames;
    ask(SIOCSIFTXQLEN, "set the queue length of", request);
}

void Interface::add_to_bridge(const Interface& member) const {
    ifreq request{};
    request.ifr_ifindex = static_cast<int>(if_nametoindex(member.name().c_str()));
    ask(SIOCBRADDIF, "add a port to", request);
}

Bridge::Bridge(const Interface& one, const Interface& other) {
    // A bridge of ours whose name nobody claims has outlived its process.
    for (unsigned number = 0; number < kMostBridges; ++number) {
        const std::string name = fmt::format("spindrift-br{}", number);
        if (claim_ && if_nametoindex(name.c_str()) == 0) continue;
        CloseOnForkDescriptor claim = try_claim(name);
        if (!claim) continue;
        remove_bridge(name);
        if (claim_) continue;
        name_ = name;
        claim_ = std::move(claim);
    }
    if (!claim_) throw InputError{fmt::format("{} TAP pairs are open already: close one", kMostBridges)};
    if (ioctl(control_socket().get(), SIOCBRADDBR, name_.c_str()) != 0) {
        throw InputError{fmt::format("cannot make a bridge to join the TAP pair: {}; try port ring", error_text())};
    }
    try {
        const Interface bridge{name_};
        disable_ipv6(name_);
        for (const Interface* member : {&one, &other}) {
            disable_ipv6(member->name());
            bridge.add_to_bridge(*member);
        }
        bridge.set_up(true);
    } catch (const InputError&) {
        remove_bridge(name_);
        throw;
    }
}

Bridge::~Bridge() { remove_bridge(name_); }

bool has_capability(unsigned capability) {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    syscall(SYS_capget, &header, sets.data());
    return (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

void require_capability(unsigned capability, std::string_view capability_name, std::string_view port) {
    if (has_capability(capability)) return;
    throw InputError{
        fmt::format("port {} needs {}: run as root, or choose port ring, udp or memif", port, capability_name)};
}

}  // namespace spindrift::drivers
