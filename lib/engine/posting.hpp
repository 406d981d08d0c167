#pragma once

#include "engine/engine.hpp"
#include "engine/pdc_map.hpp"

namespace spindrift::engine {

// Takes on operations: the application's, and the internal operations that messages need.
class Posting {
public:
    Posting(const Config& config, ses::Sublayer& ses, Peers& peers, PdcMap& map, const Security* security)
        : most_operations_{config.limits.operations},
          payload_mtu_{config.payload_mtu},
          ses_{ses},
          peers_{peers},
          map_{map},
          security_{security} {}

    Posted post(std::span<const spindrift_op> operations, Poster poster, Time now);
    void refuse(const spindrift_op& request, spindrift_status status, Time now);
    void shut() { shut_ = true; }
    bool is_shut() const { return shut_; }

    // Due last in whatever may have queued or ended an operation, or given rise to an internal one.
    [[gnu::always_inline]] void catch_up(Time now) {
        if (ses_.messages.has_internal() || ses_.initiator.has_ended_internal() || ses_.initiator.has_woken_backlog())
            [[unlikely]]
            start_pending(now);
        map_.reschedule_woken(now);
    }

    // For a call that does not know the time, or that cannot have PDCs come and go.
    void catch_up_soon() { due_ = Time{}; }
    Time next_deadline() const { return due_; }
    void expire(Time now) {
        if (std::exchange(due_, kNever) != kNever) map_.carry_out_fates(now);
        catch_up(now);
    }

private:
    bool is_stopped() const { return security_ != nullptr && security_->is_stopped(); }
    // Each takes the first and those after it that are alike, while there is `room`.
    Posted post_receives(std::span<const spindrift_op> requests, std::uint32_t size, std::int64_t room, Time now);
    Posted post_requests(std::span<const spindrift_op> requests, std::uint32_t size, std::int64_t room, Time now);
    bool reserve_admits(const ses::Ordering* ordering, std::int64_t room) const;
    void start_pending(Time now);
    bool post_internal(Time now);
    void end_internal(const ses::Initiator::EndedInternal& internal, Time now);

    const std::uint32_t most_operations_;
    const std::uint32_t payload_mtu_;
    Time due_ = kNever;
    bool shut_ = false;
    ses::Sublayer& ses_;
    Peers& peers_;
    PdcMap& map_;
    const Security* security_;  // null without keys
};

}  // namespace spindrift::engine
