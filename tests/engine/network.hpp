#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "engine/engine.hpp"
#include "wire/fragment.hpp"
#include "wire/packet.hpp"

// Real engines on a virtual clock, joined by a link that tests can bend.
namespace spindrift::test {

using namespace std::chrono_literals;
using Buffer = std::vector<std::byte>;

struct Faults {
    double loss = 0;
    double duplicate = 0;
    double reorder = 0;
    double corrupt = 0;
    double mark = 0;
    double trim = 0;
};

struct Frame {
    Buffer bytes;
    std::size_t from = 0;
    Duration delay{0};  // beyond the link's

    wire::Envelope envelope() const;
    wire::Packet packet() const;
    bool is_request() const;  // a SES request or read data
    bool is_ack() const;
    bool is_control(wire::ControlType type) const;
    void mark();
    void trim();
    void reseal();  // after a test has changed a field
};

struct Host {
    explicit Host(const engine::Config& config) : engine{config} {}

    engine::Engine engine;
    std::vector<spindrift_completion> completions;
    bool dead = false;     // frames for it are lost
    bool reaps = true;     // whether its application polls completions
    Time stalled_until{};  // it is not polled, and frames wait for it
    Time stale = kNever;   // the time with which it then takes them, as if it had stalled in mid-turn
    Time port_free{};
    std::deque<std::pair<Time, Buffer>> waiting;

    const Counters& counters() const { return engine.counters(); }
};

class Network {
public:
    static constexpr Duration kLatency = 2us;

    explicit Network(const engine::Config& config = small_config(), std::size_t hosts = 2);
    static engine::Config small_config();
    static IpAddress address_of(std::size_t host, bool v6 = false);

    Host& operator[](std::size_t host) { return hosts_.at(host); }
    Time now() const { return now_; }
    spindrift_peer peer(std::size_t from, std::size_t to);
    void restart(std::size_t host, const std::function<void(engine::Config&)>& change = {});

    // These act for host 0 towards host 1, unless told otherwise.
    std::uint64_t expose(Buffer& memory, unsigned rights = SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE,
                         std::size_t host = 1);
    void post(spindrift_op operation, std::size_t from = 0, std::size_t to = 1);
    spindrift_completion await(std::size_t host = 0);  // takes the oldest completion; throws if none comes
    spindrift_completion perform(const spindrift_op& operation);

    // Joins hosts 0 and 1 by fresh rings, or parts them. A ring that is scribbled on may break, which also parts them.
    void share_memory(bool shared);
    void scribble(std::size_t towards, std::size_t offset, std::uint8_t bits);

    void inject(const Frame& frame);
    void run_for(Duration duration);
    bool run_until(const std::function<bool()>& done, Duration limit = 60s);
    // Runs until nothing is left to happen, and gives whether every pool is then full again.
    bool drains();

    Faults faults;
    std::function<bool(Frame&)> filter;  // sees every frame that is sent; false drops it

private:
    struct Ring {
        std::vector<std::uint64_t> words = std::vector<std::uint64_t>(256 * 1024 / 8);
        wire::RingWriter writer{std::as_writable_bytes(std::span{words})};
        wire::RingReader reader{std::as_writable_bytes(std::span{words})};
    };

    bool step(Time limit);
    void turn(std::size_t index);
    void carry(Frame frame);

    std::deque<Host> hosts_;
    std::multimap<Time, Buffer> in_transit_;
    std::vector<Ring> rings_;  // towards hosts 0 and 1, if they share memory
    Random random_;
    Time now_ = time_at(1'000'000);
};

Buffer pattern(std::size_t size, std::uint64_t seed = 1);

spindrift_op transfer(spindrift_verb verb, Buffer& buffer, std::uint64_t key = 0, std::uint64_t offset = 0);
spindrift_op scattered(spindrift_verb verb, std::vector<spindrift_piece>& pieces, std::uint64_t key = 0);
spindrift_op fetch_add(std::uint64_t key, std::uint64_t amount = 1);
std::uint64_t word_at(const Buffer& memory, std::size_t offset = 0);

// A filter that drops the first `count` frames that match.
std::function<bool(Frame&)> drop_first(std::function<bool(const Frame&)> matches, int count = 1);

}  // namespace spindrift::test
