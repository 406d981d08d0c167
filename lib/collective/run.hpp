#pragma once

#include <variant>

#include "collective/direct.hpp"
#include "collective/ring.hpp"

namespace spindrift::collective {

// A group's place at its reducer. A rank may be as many chunks ahead of the results as there are slots.
struct Uplink {
    spindrift_peer peer;
    Seat seat;
    std::uint64_t sent = 0;
    std::uint64_t answered = 0;
};

// One collective under way; the object is used again for later ones.
//
// On the hosts, every rank first says hello to every other. That shows whether they agree, and carries either the data
// or the keys to it. With keys, an algorithm moves the bulk, and then every rank tells every other that it is done.
// In the network, a rank only sends its chunks and takes the results.
class Run {
public:
    explicit Run(Channel& channel);

    // The task's algorithm is an available one.
    std::optional<Failure> start(const Task& task, std::uint64_t sequence, const Uplink* uplink);
    std::optional<Failure> advance();
    bool send_chunks(Uplink& uplink);  // gives whether all are sent, so that the next collective may
    void take_result(std::uint32_t bytes) { unanswered_bytes_ -= bytes; }
    bool finished() const { return phase_ == Phase::ending && chunks_sent_ == chunks_ && work_.channel.pending() == 0; }
    bool has_whole_result() const { return unanswered_bytes_ == 0; }
    void revoke();

private:
    enum class Phase : std::uint8_t { greeting, moving, ending };

    bool is_small() const;
    std::optional<Failure> expose();
    std::size_t write_hello(std::uint32_t rank, std::byte* at) const;
    std::optional<Failure> read_hellos();
    void finish_small();

    Workspace work_;
    Round round_;
    Phase phase_ = Phase::ending;
    Hello hello_{};
    std::array<std::optional<std::uint64_t>, 2> keys_;
    std::variant<std::monostate, Direct, Ring> algorithm_;
    std::uint64_t chunks_ = 0;
    std::uint64_t chunks_sent_ = 0;
    std::uint64_t unanswered_bytes_ = 0;
};

}  // namespace spindrift::collective
