#include "placement.hpp"

#include <fcntl.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "object.hpp"

namespace spindrift::libfabric {
namespace {

bool has_port(std::string_view kind) {
    return strncasecmp(variable("SPINDRIFT_PORT").value_or("udp").c_str(), kind.data(), kind.size()) == 0;
}

bool is_automatic() { return has_port("udp") && !variable("SPINDRIFT_ADDRESS") && !variable("SPINDRIFT_CONFIG"); }

// A memif link has two ends, which only have to differ. Containers can give both the same process id.
std::string address_of_process() {
    struct stat ids {};
    stat("/proc/self/ns/pid", &ids);
    constexpr std::uint64_t kSpread = 7919;
    const std::uint64_t number = static_cast<std::uint64_t>(getpid()) + kSpread * ids.st_ino;
    return fmt::format("198.{}.{}.{}/15", 18 + (number >> 16 & 1), number >> 8 & 0xff, number & 0xff);
}

// The same for all processes that share a loopback interface. Zero if the kernel does not tell.
std::uint64_t identity_of_loopback() {
    std::array<char, 36> boot{};
    const int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    const bool whole = read(file, boot.data(), boot.size()) == std::ssize(boot);
    close(file);
    struct stat network {};
    if (!whole || stat("/proc/thread-self/ns/net", &network) != 0) return 0;
    return std::hash<std::string_view>{}({boot.data(), boot.size()}) ^ network.st_ino;
}

Name::Origin origin_of(const spindrift_node_info& node, std::uint64_t life) {
    const auto mark = [](std::uint64_t identity) {
        return static_cast<std::uint32_t>(1 + identity % (Name::Origin::kMarks - 1));
    };
    const std::string_view description = node.description;
    if (node.ends == 2) return {mark(life), true};
    if (!description.starts_with("udp")) return {};
    return {mark(identity_of_loopback()), description.find("(this host only)") != std::string_view::npos};
}

// On one host, the kernel also carries frames between its loopback addresses and its network addresses.
bool can_meet(const Name& one, const Name& other) {
    const Name::Origin first = one.origin();
    const Name::Origin second = other.origin();
    if (!first.is_confined && !second.is_confined) return true;
    return first.mark == second.mark &&
           (first.is_confined == second.is_confined || one.is_loopback() || other.is_loopback());
}

// The address from which the kernel would reach this one. Connecting a datagram socket sends nothing.
std::optional<Name> source_towards(Name destination) {
    destination.set_port(Name::kFirstAutomaticPort);
    const int probe = socket(destination.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0) return std::nullopt;
    sockaddr_in6 source{};
    socklen_t size = sizeof source;
    const bool routed = connect(probe, destination.bytes(), static_cast<socklen_t>(destination.size())) == 0 &&
                        getsockname(probe, reinterpret_cast<sockaddr*>(&source), &size) == 0;
    close(probe);
    return routed ? Name::from_bytes(&source, size) : std::nullopt;
}

std::string address_of_service(std::uint16_t port) { return fmt::format("127.1.{}.{}", port / 256, port % 256); }

std::optional<Name> name_in(const void* bytes, std::size_t size) {
    return bytes != nullptr ? Name::from_bytes(bytes, size) : std::nullopt;
}

}  // namespace

std::optional<std::string> variable(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr && *value != 0 ? std::optional<std::string>{value} : std::nullopt;
}

Name configured_name() {
    const std::string address = variable("SPINDRIFT_ADDRESS").value_or("");
    return Name::from_numeric(address.substr(0, address.find('/'))).value_or(Name::wildcard(AF_INET));
}

Placement::Placement() : automatic_{is_automatic()} {}

Placement::Wish Placement::wish_of(const fi_info& info) const {
    if (has_port("memif")) return {.address = address_of_process()};
    if (!automatic_) return {.interface = "auto"};
    const std::optional<Name> source = name_in(info.src_addr, info.src_addrlen);
    if (source && !source->is_wildcard() && !source->is_loopback()) return {.address = source->host()};

    const std::optional<Name> destination = name_in(info.dest_addr, info.dest_addrlen);
    bool stays_here = (source && source->is_loopback()) || (destination && destination->is_loopback());
    if (destination && !destination->is_loopback() && !variable("SPINDRIFT_INTERFACE")) {
        const std::optional<Name> route = source_towards(*destination);
        // A server on this host may not have started yet, and it needs the first place at its address.
        stays_here = route && route->host() == destination->host() && destination->life() == 0;
        if (route && !stays_here) return {.address = route->host()};
    }
    if (source && source->has_service()) return {.address = address_of_service(source->port())};
    return {.interface = stays_here ? "" : "auto"};
}

void Placement::settle(const std::string& address, const spindrift_node_info& node) {
    std::uint64_t life = 0;
    if (getentropy(&life, sizeof life) != 0) throw Failure{errno, "cannot draw a name: {}", std::strerror(errno)};
    life = 1 + life % (Name::kLives - 1);
    const std::string place = address.substr(0, address.find('@'));
    const std::size_t hash = place.find('#');
    name_ = Name::from_numeric(place.substr(0, hash)).value();
    if (hash != std::string::npos) name_.set_endpoint(place.substr(hash + 1));
    name_.set_life(life, origin_of(node, life));
}

bool Placement::has_lost_service(const fi_info& info) const {
    const std::optional<Name> source = name_in(info.src_addr, info.src_addrlen);
    return source && source->has_service() && name_.endpoint() != 0;
}

// Without Spindrift's life, since a name with one and a name without may have to lead to the same peer.
std::string Placement::address_of(const Name& name) const {
    if (name.is_wildcard()) throw Failure{FI_EINVAL, "{} names no host", name.text()};
    if (name.life() == 0) {
        const bool is_service =
            automatic_ && name.has_service() && name.endpoint() == 0 && name.host().starts_with("127.0.");
        return is_service ? address_of_service(name.port()) : name.place();
    }
    if (!can_meet(name, name_)) {
        throw Failure{FI_EHOSTUNREACH,
                      "{} cannot be reached from {}: one of these addresses holds only within its own host or process. "
                      "Set SPINDRIFT_INTERFACE to the interface that joins the hosts, and give no SPINDRIFT_ADDRESS "
                      "that is not one of its own host's network addresses",
                      name.text(), name_.host()};
    }
    if (name.place() == name_.place() && name.life() != name_.life()) {
        throw Failure{FI_EHOSTUNREACH,
                      "{} names another process, or one that has ended, at this process's address. If two hosts have "
                      "this address, set SPINDRIFT_INTERFACE or SPINDRIFT_ADDRESS so that each uses its own",
                      name.text()};
    }
    return name.place();
}

}  // namespace spindrift::libfabric
