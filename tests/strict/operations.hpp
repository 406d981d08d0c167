#pragma once

#include "options.hpp"

// What a test posts to the peer, and what it gets back.
namespace strict {

constexpr uint64_t idempotent_key = uint64_t{1} << 63, optimized_key = uint64_t{1} << 62,
                   assigned_key = uint64_t{1} << 48;

struct Destination {
    Address address;
    uint16_t pid_on_fep = 0, index = 15;
    bool hpc_profile = true;  // RUDI needs it
};

enum class Verb { send, tagged_send, write, read, sum, fetch_sum, cswap, fetch_cswap };

// A wish. An operation that RUDI or UUD cannot carry goes on the endpoint's RUD or ROD, without an error.
enum class Mode { reliable, rudi, uud };

struct Operation {
    Verb verb{};
    Destination to;
    Bytes data;           // Sends and writes
    uint32_t length = 0;  // Reads
    uint64_t key = 0, offset = 0, tag = 0;
    std::optional<uint64_t> immediate;
    uint64_t operand = 0, compare = 0;
    Mode mode = Mode::reliable;
    // Joins the destination's open synchronised group. A write with immediate data, `sum` or `cswap` ends it.
    bool grouped = false;
};

struct Region {
    size_t size = 0;
    bool readable = true, writable = true, idempotent = false;
    std::optional<uint64_t> user_key;  // Otherwise the peer assigns one
};

struct Receive {
    uint32_t capacity = 0;
    std::optional<uint64_t> tag;  // Matched exactly. Without one, it takes untagged sends and datagrams.
};

struct Completion {
    enum class Kind { operation, receive, notification };
    Kind kind{};
    uint64_t id = 0;  // From post() or post_receive()
    Code code = Code::ok;
    std::string failure;  // With UNDELIVERABLE, when no response gave the code
    uint32_t length = 0;
    Bytes data;            // Read or received
    uint64_t fetched = 0;  // An atomic's old value
    std::optional<uint64_t> immediate;
    uint32_t from = 0, initiator = 0;  // Receives and notifications: the IP address and `ses.initiator`
};

}  // namespace strict
