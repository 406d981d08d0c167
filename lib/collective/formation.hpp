#pragma once

#include "collective/run.hpp"

namespace spindrift::collective {

// How a group starts. The ranks meet and compare their options. If these name a reducer, each rank asks it for a
// seat, and they vote: the network reduces only if every rank was given one.
class Formation {
public:
    Formation(Channel& channel, std::uint64_t life, Time now);

    std::optional<Failure> advance(Time now);
    void take_seat(std::uint64_t value) { answer_ = Seat::parse(value); }
    void lose_reducer() { deadline_ = {}; }
    void leave();  // gives the seat up, if one was asked for
    Time deadline() const { return phase_ == Phase::joining ? deadline_ : kNever; }

    bool formed() const { return phase_ == Phase::formed; }
    Uplink* uplink() { return uplink_ ? &*uplink_ : nullptr; }
    std::string describe() const;

private:
    enum class Phase : std::uint8_t { meeting, joining, voting, formed };

    std::optional<Failure> read_meetings();
    void join(Time now);
    void vote();
    void count_votes();

    Channel& channel_;
    Round meetings_;
    Round votes_;
    Phase phase_ = Phase::meeting;
    Application application_;
    std::uint64_t chunk_bytes_;
    Time deadline_ = kNever;
    bool applied_ = false;

    std::array<std::byte, sizeof(Application)> request_{};
    std::optional<Seat> answer_;
    std::optional<Uplink> uplink_;
    std::string_view why_not_ = "the group has no reducer";
};

}  // namespace spindrift::collective
