#pragma once

#include <fmt/core.h>

#include "base/random.hpp"
#include "collective/run.hpp"

namespace spindrift::collective {

// How a group starts. The ranks meet and compare their options. If these name a reducer, each rank asks it for a
// seat, and they vote: the network reduces only if every rank was given one.
class Formation {
public:
    Formation(Channel& channel, std::uint64_t life, Time now)
        : channel_{channel},
          meetings_{channel, sizeof(Meeting)},
          votes_{channel, sizeof(Seat)},
          application_{0, life, channel.ranks(), channel.rank(), channel.members.traffic_class},
          chunk_bytes_{SPINDRIFT_EAGER_LIMIT} {
        const Membership& members = channel.members;
        const Meeting own{mix_bits(mix_bits(members.roster + kVersion) + channel.ranks()) + members.traffic_class,
                          members.rank, members.payload_mtu,
                          mix_bits(mix_bits(life + members.id) + nanoseconds_of(now))};
        meetings_.start(own_tag(Topic::meet, members.id),
                        [&](std::uint32_t, std::byte* at) { return store(at, own).size(); });
    }

    std::optional<Failure> advance(Time now) {
        if (phase_ == Phase::meeting && meetings_.heard_all()) {
            if (auto failure = read_meetings()) return failure;
            phase_ = Phase::formed;
            if (channel_.members.reducer) join(now);
        }
        if (phase_ == Phase::joining && (answer_ || now >= deadline_)) vote();
        if (phase_ == Phase::voting && votes_.heard_all()) count_votes();
        return std::nullopt;
    }

    void take_seat(std::uint64_t value) { answer_ = Seat::parse(value); }
    void lose_reducer() { deadline_ = {}; }

    // Gives the seat up, if one was asked for.
    void leave() {
        if (!std::exchange(applied_, false)) return;
        // An endpoint that closes waits for what was injected, which is of no use if nobody is there.
        channel_.post(Role::join, send_to(*channel_.members.reducer, own_tag(Topic::leave, channel_.members.id), {},
                                          application_.key, answer_ ? SPINDRIFT_INJECT : 0));
    }

    Time deadline() const { return phase_ == Phase::joining ? deadline_ : kNever; }

    bool formed() const { return phase_ == Phase::formed; }
    Uplink* uplink() { return uplink_ ? &*uplink_ : nullptr; }

    std::string describe() const {
        if (!formed()) return "the ranks have not all met yet";
        if (!uplink_) return fmt::format("{}, so the hosts reduce", why_not_);
        return fmt::format("the network reduces, with {} slots of {} bytes", uplink_->seat.slots,
                           uplink_->seat.chunk_bytes);
    }

private:
    enum class Phase : std::uint8_t { meeting, joining, voting, formed };
    static constexpr std::uint64_t kLargestElement = 8;
    static constexpr std::uint64_t kLeastChunk = 64;

    static bool is_usable(const Seat& seat) {
        return seat.cid <= IncInfo::kCidMask && seat.slots != 0 && seat.slots <= kMaxSlots &&
               seat.chunk_bytes >= kLeastChunk;
    }

    std::optional<Failure> read_meetings() {
        const std::uint64_t roster = load<Meeting>(meetings_.from(channel_.rank())).roster;
        for (std::uint32_t rank = 0; rank < channel_.ranks(); ++rank) {
            const auto meeting = load<Meeting>(meetings_.from(rank));
            if (meeting.roster != roster || meeting.rank != rank) {
                return Failure{
                    SPINDRIFT_RANKS_DISAGREE,
                    fmt::format(
                        "rank {} opened the group with other addresses, reducer or traffic class, or another version",
                        rank)};
            }
            application_.key = mix_bits(application_.key + meeting.nonce);
            chunk_bytes_ = std::min(chunk_bytes_, meeting.payload_mtu);
        }
        return std::nullopt;
    }

    void join(Time now) {
        const Membership& members = channel_.members;
        channel_.post(Role::seat, receive_from(*members.reducer, own_tag(Topic::seat, members.id), {}, 0));
        channel_.post(Role::join, send_to(*members.reducer, own_tag(Topic::join, members.id),
                                          store(request_.data(), application_)));
        applied_ = true;
        deadline_ = now + std::min(members.reducer_timeout, kNever - now);
        phase_ = Phase::joining;
    }

    void vote() {
        Seat seat = answer_.value_or(Seat{});
        seat.chunk_bytes = std::min(seat.chunk_bytes, chunk_bytes_) / kLargestElement * kLargestElement;
        why_not_ = !answer_          ? "the reducer did not answer"
                   : is_usable(seat) ? "another rank got no seat at the reducer"
                                     : "the reducer has no room for this group";

        votes_.start(own_tag(Topic::vote, channel_.members.id),
                     [&](std::uint32_t, std::byte* at) { return store(at, seat).size(); });
        phase_ = Phase::voting;
    }

    void count_votes() {
        phase_ = Phase::formed;
        const auto seat = load<Seat>(votes_.from(channel_.rank()));
        bool unanimous = is_usable(seat);
        channel_.for_each_other([&](std::uint32_t rank) { unanimous &= load<Seat>(votes_.from(rank)) == seat; });
        if (!unanimous) return leave();
        uplink_ = Uplink{*channel_.members.reducer, seat};
        channel_.post(Role::notice,
                      receive_from(uplink_->peer, own_tag(Topic::notice, static_cast<std::uint32_t>(seat.cid)), {}, 0));
    }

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
