#include "name.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <charconv>
#include <cstring>
#include <tuple>

#include "object.hpp"
#include "spindrift/messages.h"

namespace spindrift::libfabric {
namespace {

constexpr std::string_view kSchemeEnd = "://";
constexpr std::string_view kEndpointQuery = "?endpoint=";

// The spare bytes are two words. The first has a bit that no IPv6 flow label has, and then the life. The second has
// the endpoint number, whose low three bits are zero for the first endpoint of a process, and then the origin.
constexpr std::uint32_t kIsStamped = Name::kLives;
constexpr unsigned kEndpointStep = 8;
constexpr unsigned kEndpoints = 4096;
constexpr unsigned kEndpointShift = 23;
constexpr std::uint32_t kIsConfined = Name::Origin::kMarks;

// Splits "fi_sockaddr_in://10.0.0.1:7000" or "fi_sockaddr_in6://[fd00::1]:7000".
std::pair<std::string, std::string> split_url(std::string_view url) {
    url.remove_prefix(url.find(kSchemeEnd) + kSchemeEnd.size());
    url = url.substr(0, url.find_first_of("/?"));
    const std::size_t colon = url.find(':', url.starts_with('[') ? url.find(']') : 0);
    std::string_view host = url.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    return {std::string{host}, colon == std::string_view::npos ? "" : std::string{url.substr(colon + 1)}};
}

// getaddrinfo would wrap such a number around.
bool is_beyond_ports(std::string_view service) {
    std::uint16_t port = 0;
    return std::from_chars(service.begin(), service.end(), port).ec == std::errc::result_out_of_range;
}

}  // namespace

Name Name::wildcard(int family) {
    Name name;
    name.v4_.sin_family = static_cast<sa_family_t>(family);
    return name;
}

std::optional<Name> Name::from_bytes(const void* bytes, std::size_t size) {
    Name name;
    std::memcpy(&name.v6_, bytes, std::min(size, sizeof name.v6_));
    if ((name.family() != AF_INET && name.family() != AF_INET6) || size < name.size()) return std::nullopt;
    return name;
}

std::optional<Name> Name::from_numeric(const std::string& host) {
    Name name = wildcard(host.find(':') == std::string::npos ? AF_INET : AF_INET6);
    void* const address = name.family() == AF_INET ? static_cast<void*>(&name.v4_.sin_addr) : &name.v6_.sin6_addr;
    return inet_pton(name.family(), host.c_str(), address) == 1 ? std::optional{name} : std::nullopt;
}

Name Name::resolve(const char* node, const char* service, int family, std::uint64_t flags) {
    std::string host = node != nullptr ? node : "";
    std::string port = service != nullptr ? service : "";
    std::string endpoint;
    if (host.find(kSchemeEnd) != std::string::npos) {
        if (const std::size_t query = host.find(kEndpointQuery); query != std::string::npos)
            endpoint = host.substr(query + kEndpointQuery.size());
        std::tie(host, port) = split_url(node);
    }
    if (is_beyond_ports(port)) throw Failure{FI_ENODATA, "service '{}' is not a port from 0 to 65535", port};

    const addrinfo wanted{
        .ai_flags = ((flags & FI_SOURCE) != 0 ? AI_PASSIVE : 0) | ((flags & FI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
        .ai_family = family};
    addrinfo* found = nullptr;
    const int error =
        getaddrinfo(host.empty() ? nullptr : host.c_str(), port.empty() ? "0" : port.c_str(), &wanted, &found);
    if (error != 0) {
        throw Failure{FI_ENODATA,
                      "node '{}' and service '{}' give no IPv{} address: {}",
                      host,
                      port,
                      family == AF_INET ? 4 : 6,
                      gai_strerror(error)};
    }
    std::optional<Name> name = from_bytes(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    if (!endpoint.empty()) name.value().set_endpoint(endpoint);
    return name.value();
}

bool Name::copy_to(void* to, std::size_t& size) const {
    if (size != 0) std::memcpy(to, bytes(), std::min(size, this->size()));
    return std::exchange(size, this->size()) >= this->size();
}

std::string Name::host() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    const void* const address = family() == AF_INET ? static_cast<const void*>(&v4_.sin_addr) : &v6_.sin6_addr;
    inet_ntop(family(), address, text.data(), text.size());
    return text.data();
}

std::string Name::text() const {
    const std::string query = endpoint() != 0 ? fmt::format("{}{}", kEndpointQuery, endpoint()) : "";
    return family() == AF_INET ? fmt::format("fi_sockaddr_in://{}:{}{}", host(), port(), query)
                               : fmt::format("fi_sockaddr_in6://[{}]:{}{}", host(), port(), query);
}

std::string Name::place() const { return fmt::format("{}#{}", host(), endpoint()); }

bool Name::is_wildcard() const {
    return family() == AF_INET ? v4_.sin_addr.s_addr == 0 : IN6_IS_ADDR_UNSPECIFIED(&v6_.sin6_addr);
}

bool Name::is_loopback() const { return family() == AF_INET && ntohl(v4_.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET; }

Name Name::next_host() const {
    Name next = *this;
    std::uint32_t& last = family() == AF_INET ? next.v4_.sin_addr.s_addr : next.v6_.sin6_addr.s6_addr32[3];
    last = htonl(ntohl(last) + 1);
    return next;
}

std::uint16_t Name::queue() const { return port() % SPINDRIFT_QUEUES; }

void Name::set_endpoint(std::string_view number) {
    std::uint16_t endpoint = 0;
    const auto [end, error] = std::from_chars(number.begin(), number.end(), endpoint);
    if (error != std::errc{} || end != number.end() || endpoint >= kEndpoints || endpoint % kEndpointStep != 0)
        throw Failure{FI_ENODATA, "no process has endpoint '{}': pass on the text of fi_av_straddr unchanged", number};
    set_stamp({life(), endpoint, origin()});
}

Name::Stamp Name::stamp() const {
    std::array<std::uint32_t, 2> halves{v6_.sin6_flowinfo, v6_.sin6_scope_id};
    if (family() == AF_INET) std::memcpy(halves.data(), v4_.sin_zero, sizeof halves);
    const std::uint32_t first = ntohl(halves[0]);
    const std::uint32_t second = ntohl(halves[1]);
    if ((first & kIsStamped) == 0) return {};
    return {first & ~kIsStamped,
            static_cast<std::uint16_t>((second >> kEndpointShift) * kEndpointStep),
            {second % Origin::kMarks, (second & kIsConfined) != 0}};
}

void Name::set_stamp(const Stamp& stamp) {
    const std::array halves{htonl(kIsStamped | static_cast<std::uint32_t>(stamp.life)),
                            htonl(stamp.endpoint / kEndpointStep << kEndpointShift |
                                  (stamp.origin.is_confined ? kIsConfined : 0) | stamp.origin.mark)};
    if (family() == AF_INET) {
        std::memcpy(v4_.sin_zero, halves.data(), sizeof halves);
    } else {
        v6_.sin6_flowinfo = halves[0];
        v6_.sin6_scope_id = halves[1];
    }
}

}  // namespace spindrift::libfabric
