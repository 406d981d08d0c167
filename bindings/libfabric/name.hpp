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

    // Where an address holds.
    struct Origin {
        static constexpr std::uint32_t kMarks = 1 << 22;
        std::uint32_t mark = 0;    // of a host or a process; zero if only a network leads there
        bool is_confined = false;  // to that host or process
    };

    // A name that an endpoint gave says in its spare bytes which life of which process it means, and where its address
    // holds. One that was made of a node and a service has neither, and means whoever is there.
    static constexpr std::uint64_t kLives = std::uint64_t{1} << 31;
    std::uint64_t life() const { return stamp().life; }
    Origin origin() const { return stamp().origin; }
    void set_life(std::uint64_t life, Origin origin) { set_stamp({life, endpoint(), origin}); }
    // Spindrift's number for the process's first endpoint, which tells the processes at one address apart.
    std::uint16_t endpoint() const { return stamp().endpoint; }
    void set_endpoint(std::string_view number);  // throws Failure
    std::string place() const;                   // as Spindrift spells the address and the number

private:
    struct Stamp {
        std::uint64_t life = 0;
        std::uint16_t endpoint = 0;
        Origin origin;
    };
    Stamp stamp() const;
    void set_stamp(const Stamp& stamp);

    union {
        sockaddr_in6 v6_{};
        sockaddr_in v4_;
    };
};

}  // namespace spindrift::libfabric
