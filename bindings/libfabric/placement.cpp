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
    if (!whole || stat("/proc/self/ns/net", &network) != 0) return 0;
    return std::hash<std::string_view>{}({boot.data(), boot.size()}) ^ network.st_ino;
}

// Equal for processes that can reach each other's addresses: zero on a network, and otherwise the mark of a host or
// of one process.
std::uint32_t origin_of(const spindrift_node_info& node, std::uint64_t life) {
    const bool is_in_process = node.ends == 2;
    if (!is_in_process && std::strstr(node.description, "(this host only)") == nullptr) return 0;
    constexpr std::uint32_t kMarks = (1U << Name::kOriginBits) - 1;
    return static_cast<std::uint32_t>(1 + (is_in_process ? life : identity_of_loopback()) % kMarks);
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

std::optional<Placement::Wish> Placement::wish_of(const fi_info& info) const {
    if (has_port("memif")) return Wish{address_of_process()};
    if (!automatic_) return std::nullopt;
    const std::optional<Name> source = name_in(info.src_addr, info.src_addrlen);
    if (source && !source->is_wildcard() && !source->is_loopback()) return Wish{source->host()};

    const std::optional<Name> destination = name_in(info.dest_addr, info.dest_addrlen);
    if (destination && !destination->is_loopback()) {
        const std::optional<Name> route = source_towards(*destination);
        if (route && route->host() != destination->host()) return Wish{route->host()};
    }
    if (source && source->has_service()) return Wish{address_of_service(source->port()), true};
    return std::nullopt;
}

void Placement::settle(const std::string& address, const spindrift_node_info& node) {
    std::uint64_t life = 0;
    if (getentropy(&life, sizeof life) != 0) throw Failure{errno, "cannot draw a name: {}", std::strerror(errno)};
    life = life % Name::kLifeMark | Name::kLifeMark;
    name_ = Name::from_numeric(address).value();
    name_.set_life(life, origin_of(node, life));
}

std::string Placement::address_of(const Name& name) const {
    if (name.is_wildcard()) throw Failure{FI_EINVAL, "{} names no host", name.text()};
    if (name.life() == 0) {
        const bool is_service = automatic_ && name.has_service() && name.host().starts_with("127.0.");
        return is_service ? address_of_service(name.port()) : name.host();
    }
    constexpr std::string_view kAdvice =
        "Between hosts, each process needs a different SPINDRIFT_ADDRESS, which on the udp port must be one of its own "
        "host's network addresses";
    if (name.origin() != name_.origin()) {
        throw Failure{
            FI_EHOSTUNREACH,
            "{} cannot be reached from {}: one of these addresses holds only within its own host or process. {}",
            name.text(), name_.host(), kAdvice};
    }
    if (name.host() == name_.host() && name.life() != name_.life()) {
        throw Failure{FI_EHOSTUNREACH, "{} names another process, or one that has ended, at this process's address. {}",
                      name.text(), kAdvice};
    }
    return name.host();
}

}  // namespace spindrift::libfabric
