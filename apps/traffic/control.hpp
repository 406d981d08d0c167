// How a client and `perf serve` agree on their work, over Spindrift's own send and receive:
//
//   client: sends `hello`                        server: exposes a region, sends `offer`
//   client: does the work
//   client: writes nothing, with notification    server: revokes the region, sends `report`
//
// The client's last word is a notification so that it cannot be mixed up with the messages of `perf send`.
#pragma once

#include <optional>
#include <vector>

#include "apps/traffic/work.hpp"
#include "base/address.hpp"
#include "spindrift/spindrift.hpp"

namespace spindrift::apps {

enum class Refusal : std::uint8_t { none, memory, clients, raw };

// What each end saw of verified sends. The two agree if every message arrived exactly once.
struct SendTotals {
    std::uint64_t messages = 0;
    std::uint64_t window_sum = 0;

    void add(std::uint32_t window) {
        ++messages;
        window_sum += window;
    }
    friend bool operator==(const SendTotals&, const SendTotals&) = default;
};

struct Control {
    enum class Kind : std::uint8_t { hello, offer, report };
    static constexpr std::size_t kSize = 104;
    using Wire = std::array<std::byte, kSize>;

    Kind kind = Kind::hello;
    std::uint64_t session = 0;  // chosen by the client
    Work work;

    // In an offer.
    Refusal refusal = Refusal::none;
    RegionHandle region{};
    MacAddress mac{};  // for `raw`, which has no neighbour table

    // In a report.
    SendTotals received;
    std::uint64_t mismatches = 0;

    Wire encode() const;
    static std::optional<Control> decode(Bytes message);  // nothing unless every field is in range
};

// Gives the number accepted. Throws if the rest were refused for a reason that waiting does not cure.
std::size_t post_some(Endpoint& endpoint, std::span<const Op> operations);

// Operations that wait for room in an endpoint's queue.
class Outbox {
public:
    void add(const Op& operation) { waiting_.push_back(operation); }
    bool empty() const { return waiting_.empty(); }
    void flush(Endpoint& endpoint) {
        if (!empty()) waiting_.erase(waiting_.begin(), waiting_.begin() + post_some(endpoint, waiting_));
    }

private:
    std::vector<Op> waiting_;
};

inline Op with_context(Op operation, std::uint64_t context) {
    operation.context = context;
    return operation;
}

}  // namespace spindrift::apps
