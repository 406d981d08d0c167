#pragma once

#include <bitset>

#include "base/bytes.hpp"
#include "base/random.hpp"
#include "tests/soak/host.hpp"

namespace spindrift::soak {

// One random step after another from one host to another, on memory that no other lane uses, so that every byte of
// it is known after each step. Whatever breaks a promise throws a Violation.
class Lane {
public:
    // A plain send takes any plain receive, so at most one lane to each host may have `sends`.
    Lane(std::uint16_t number, Host& from, Host& to, bool sends, std::uint64_t seed, Totals& totals);

    // The lane that a completion belongs to.
    static std::uint16_t owner_of(const Completion& done);

    void advance(Time now, bool may_start);
    void take(const Completion& done, const Host& at);
    bool idle() const { return !under_way_; }

    // Call before a host shuts down, and after its last completion has been taken.
    void before_restart(const Host& host);
    bool awaits(const Host& host) const;
    void after_shut_down(const Host& host);

private:
    enum class Step : std::uint8_t { write, scattered_write, notify, read, atomic, fence, send, message };
    enum Part : std::uint8_t { kRequest, kReceive, kNotification, kSweep, kParts };

    void start(Time now);
    void choose_range(std::size_t longest);
    Op describe_request();
    Op describe_atomic();
    Op describe_receive();
    void post(Host& host, Op operation, Part part);
    void meddle();

    void check_request(const Completion& done);
    void check_arrival(const Completion& done, Part part);
    void fail(const Completion& done, Part part);
    void abandon();
    void finish();
    void compare(Bytes found, Bytes expected, std::size_t from, std::size_t to, std::string_view what) const;

    bool two_sided() const { return step_ == Step::send || step_ == Step::message; }
    std::uint64_t id(Part part) const;
    MutableBytes payload() { return MutableBytes{local_}.subspan(offset_, length_); }
    void require(bool holds, std::string_view otherwise) const;

    std::uint16_t number_;
    Host& from_;
    Host& to_;
    bool sends_;
    Random random_;
    Totals& totals_;

    // Between steps all three are equal. A step's data has the same offset in each.
    std::vector<std::byte> local_, remote_, expected_;
    Region region_;
    std::optional<Remote> imported_;  // nothing if the region must be exposed anew

    std::uint64_t sequence_ = 0;
    std::uint64_t last_abandoned_ = 0;
    std::vector<std::uint64_t> orphans_;  // tags of abandoned messages, which may be waiting at the target
    Time orphaned_at_{};

    bool under_way_ = false;
    Step step_ = Step::write;
    Time began_{};
    std::uint64_t failures_before_ = 0;
    std::size_t offset_ = 0;
    std::size_t length_ = 0;
    std::array<spindrift_piece, 2> pieces_{};
    std::optional<std::uint64_t> old_value_;  // that an atomic must fetch
    Peer sender_ = 0;                         // as the target knows it
    std::bitset<kParts> awaited_;
    unsigned turns_to_meddle_ = 0;  // then a late receive is posted, or the request is cancelled
    bool cancelled_ = false;
};

}  // namespace spindrift::soak
