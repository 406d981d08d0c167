#pragma once

#include <deque>
#include <functional>
#include <map>

#include "base/random.hpp"
#include "port/port.hpp"

namespace spindrift::model {

// A switch on the virtual clock. It knows a host by the last byte of its address.
class Network {
public:
    static constexpr Duration kLatency = std::chrono::microseconds{2};

    struct Faults {
        double loss = 0, duplicate = 0, reorder = 0, corrupt = 0;
        double replay = 0;  // that a frame brings an old one with it
    };
    struct Frame {
        Time arrives;
        std::uint8_t to;
        std::vector<std::byte> bytes;
    };
    // Where a host plugs in.
    struct Socket {
        bool plugged = false;
        bool cut = false;
        std::size_t burst = port::kBurst;
        std::size_t largest = SIZE_MAX;    // frame that reaches it
        std::function<void()> on_receive;  // lets the world go on while a call loops on the clock
        std::deque<Frame> frames;
    };

    explicit Network(std::uint64_t seed) : random_{seed} {}

    port::Link plug(std::uint8_t address);
    Socket& socket(std::uint8_t address) { return sockets_[address]; }

    Time now() const { return now_; }
    // Takes ever longer steps while nothing happens, since only the library knows when its timers are due.
    void advance(Duration longest);
    void stir() { stirred_ = now_; }

    Faults faults;

private:
    class Port;

    void send(Bytes bytes);
    void deliver(std::uint8_t to, Bytes bytes);

    Random random_;
    Time now_ = time_at(1'000'000'000);
    Time stirred_ = now_;
    std::array<Socket, 256> sockets_;
    std::multimap<Time, Frame> delayed_;
    std::vector<Frame> recorded_;
    std::vector<std::vector<std::byte>> spare_;
};

}  // namespace spindrift::model
