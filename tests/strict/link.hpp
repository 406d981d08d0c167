#pragma once

#include <gtest/gtest.h>

#include <map>

#include "base/timers.hpp"
#include "engine/engine.hpp"
#include "tests/strict/peer.hpp"

// Spindrift's engine and the strict peer, on a virtual clock.
namespace spindrift::test {

using namespace std::chrono_literals;

enum class Keys : std::uint8_t { none, direct, cluster, cluster_with_source_ids };

struct LinkOptions {
    bool ordered = false;  // the peer's endpoint
    double loss = 0;
    Keys keys = Keys::none;
    std::uint32_t seed = 1;
    bool names_index = true;  // otherwise the peer has index 0, and Spindrift finds out what it is
    std::function<void(engine::Config&)> change;
};

class StrictLink {
public:
    static constexpr Duration kLatency = 5us;
    static constexpr Duration kRoundTrip = 2 * kLatency;
    static constexpr std::uint16_t kQueue = 15;

    explicit StrictLink(const LinkOptions& options = {});
    ~StrictLink();  // fails the test if Spindrift has broken a rule

    Time now() const { return now_; }
    strict::Time peer_now() const { return nanoseconds_of(now_); }
    const Counters& counters() const { return engine.counters(); }
    std::uint64_t expose(strict::Bytes& memory, unsigned rights = SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE);

    // Spindrift's operations go to the peer, and the peer's to Spindrift.
    void post(std::vector<spindrift_op> operations);
    void post(strict::Operation operation);
    void post(const strict::Receive& receive) { peer.post_receive(receive, peer_now()); }
    // Each takes the oldest completion of its end, and throws if none comes.
    spindrift_completion await();
    strict::Completion await_peer();
    spindrift_completion perform(const spindrift_op& operation);
    strict::Completion peer_performs(const strict::Operation& operation);

    bool run_until(const std::function<bool()>& done, Duration limit = 60s);
    void run_for(Duration duration);

    double loss;
    std::function<bool(strict::Bytes& frame, bool from_spindrift)> filter;  // false drops the frame
    engine::Engine engine;
    strict::Peer peer;
    spindrift_peer peer_id;
    std::vector<spindrift_completion> completions;
    std::vector<strict::Completion> peer_completions;

private:
    void carry(strict::Bytes frame, bool from_spindrift);
    void turn();

    Random random_;
    Time now_ = time_at(1'000'000);
    std::multimap<Time, std::pair<bool, strict::Bytes>> in_transit_;
};

strict::Bytes noise(std::size_t size, std::uint64_t seed = 1);
spindrift_op transfer(unsigned verb, strict::Bytes& buffer, std::uint64_t key = 0, unsigned flags = 0);
std::uint64_t word_in(const strict::Bytes& memory, std::size_t offset = 0);
strict::Packet packet_in(const strict::Bytes& frame);  // of one with a CRC

}  // namespace spindrift::test
