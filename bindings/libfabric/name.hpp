#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string>

namespace spindrift::libfabric {

// An endpoint's name is a socket address: Spindrift's IP address, and a port that stands for a message queue.
class Name {
public:
    // Endpoints that ask for no service take ports from here up, above those that the kernel hands out.
    static constexpr std::uint16_t kFirstAutomaticPort = 61440;

    Name() = default;
    static Name wildcard(int family);
    static std::optional<Name> from_bytes(const void* bytes, std::size_t size);
    static std::optional<Name> from_numeric(const std::string& host);
    // As fi_getinfo takes them; either may be null. Throws Failure.
    static Name resolve(const char* node, const char* service, int family, std::uint64_t flags);

    static std::size_t size_of(int family) { return family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }
    int family() const { return v4_.sin_family; }
    std::size_t size() const { return size_of(family()); }
    const sockaddr* bytes() const { return reinterpret_cast<const sockaddr*>(&v6_); }
    // Copies what fits, and gives the full size in its place. False if that was not all.
    bool copy_to(void* to, std::size_t& size) const;

    std::string host() const;
    std::string text() const;  // as FI_ADDR_STR spells it
    bool is_wildcard() const;
    bool is_loopback() const;
    Name next_host() const;

    std::uint16_t port() const { return ntohs(v4_.sin_port); }
    void set_port(std::uint16_t port) { v4_.sin_port = htons(port); }
    bool has_service() const { return port() != 0 && port() < kFirstAutomaticPort; }
    std::uint16_t queue() const;

    // A name that an endpoint gave says in its spare bytes which life of which process it means, and where its address
    // holds. One that was made of a node and a service has neither, and means whoever is there.
    static constexpr unsigned kOriginBits = 24;
    static constexpr std::uint64_t kLifeMark = std::uint64_t{1} << 39;  // the top bit, which no IPv6 flow label has
    std::uint64_t life() const { return stamp() >> kOriginBits; }
    std::uint32_t origin() const { return stamp() & ((1U << kOriginBits) - 1); }
    void set_life(std::uint64_t life, std::uint32_t origin);

private:
    std::uint64_t stamp() const;

    union {
        sockaddr_in6 v6_{};
        sockaddr_in v4_;
    };
};

}  // namespace spindrift::libfabric
