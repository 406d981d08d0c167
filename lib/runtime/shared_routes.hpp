#pragma once

#include "engine/engine.hpp"
#include "port/port.hpp"
#include "runtime/idler.hpp"
#include "shm/links.hpp"

namespace spindrift::runtime {

// Joins an engine to its links in shared memory. A peer's first packets take the network while its link is being made,
// and so do all that follow if the link ends.
class SharedRoutes {
public:
    // Only ends of one `network` meet, and only if they agree on the format of their frames.
    SharedRoutes(std::string_view network, const engine::Config& config);

    void seek(const engine::PeerAddress& peer, Time now);

    // Gives how many packets the engine took.
    std::size_t receive(engine::Engine& engine, Time now) {
        if (const std::span<const shm::Change> changes = links_.poll(now); !changes.empty())
            follow(changes, engine, now);
        std::size_t count = 0;
        // All rings together get about one burst, in turn, or many busy ones would starve the network and our sending.
        const auto& links = links_.attached();
        for (std::size_t left = links.size(); left != 0 && count < port::kBurst; --left) {
            if (++last_read_ >= links.size()) last_read_ = 0;
            shm::Link& link = *links[last_read_];
            if (!link.reader.empty()) count += engine.receive(link.peer.address.ip, link.reader, arrived_, now);
        }
        last_arrived_ = arrived_;
        if (count < port::kBurst) arrived_ = now;
        return count;
    }
    Time arrived() const { return last_arrived_; }                 // the earliest that those packets can have
    bool take_change() { return std::exchange(changed_, false); }  // whether a link has come or gone
    void flush() const {
        for (shm::Link* link : links_.attached()) link->flush();
    }

    // Asking the kernel for frames takes longer than a round trip through a ring, so a quiet network is asked seldom.
    bool is_network_due(Time now) {
        if (now < network_due_) return false;
        const bool is_quiet = !links_.attached().empty() && now - network_used_ > kQuietAfter;
        network_due_ = is_quiet ? now + kQuietInterval : Time{};
        return true;
    }
    void note_network_used(Time now) {
        network_used_ = now;
        network_due_ = {};
    }

    // A peer's last answers may have taken the network, so its end counts only once that has been emptied.
    bool has_gone() const { return !gone_.empty(); }
    // After a short burst. One alone proves nothing, since another endpoint may have been reading the same queue.
    bool is_network_empty(Time now) { return ++short_bursts_ >= kShortBursts && now - gone_at_ >= kQuietAfter; }
    void report_gone(engine::Engine& engine, Time now);

    int descriptor() const { return links_.descriptor(); }
    void prepare_to_sleep(SleepPlan& plan);

private:
    static constexpr Duration kQuietAfter = std::chrono::milliseconds{1};
    static constexpr Duration kQuietInterval = std::chrono::microseconds{10};
    static constexpr std::uint64_t kShortBursts = 4;
    void follow(std::span<const shm::Change> changes, engine::Engine& engine, Time now);

    const engine::PeerAddress self_;
    shm::Links links_;
    bool changed_ = false;
    Time arrived_{};
    Time last_arrived_{};
    Time network_due_{};
    Time network_used_{};
    std::vector<engine::PeerAddress> gone_;
    Time gone_at_{};                  // the latest of those
    std::uint64_t short_bursts_ = 0;  // since then
    std::size_t last_read_ = 0;
};

}  // namespace spindrift::runtime
