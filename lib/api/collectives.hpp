#pragma once

#include <deque>
#include <list>

#include "api/endpoint_verbs.hpp"
#include "api/stand_in.hpp"
#include "collective/groups.hpp"
#include "settings/settings.hpp"

struct spindrift_group;

namespace spindrift::api {

// Runs an endpoint's groups inside the application's polls or on a thread between them, and keeps their operations'
// completions from the application.
class Collectives {
public:
    Collectives(runtime::Endpoint& endpoint, settings::Progress progress);

    spindrift_group* open(collective::Membership members);
    void close(spindrift_group& handle);
    void close();  // every group, before the endpoint closes
    bool post(collective::Group& group, const spindrift_collective& collective);
    const char* describe(spindrift_group& handle);

    // In place of the endpoint's own.
    engine::Posted post(std::span<const spindrift_op> operations);
    std::size_t poll(std::span<spindrift_completion> completions);
    std::size_t wait(std::span<spindrift_completion> completions, Duration& left, std::uint32_t seen);
    std::size_t cancel(std::uint64_t context);
    // Takes what a call that began before the first group has taken from the endpoint.
    void adopt(std::span<const spindrift_completion> arrived);

private:
    struct Kept {
        spindrift_completion completion;
        std::uint64_t place;  // among those taken
    };

    void note_poll();
    bool needs_stand_in() const;
    bool poll_for_application();
    bool intrudes(const spindrift_op& op);
    void sort(std::span<const spindrift_completion> arrived);
    void note_withheld() { verbs_.set_withheld(kept_.empty() ? 0 : taken_ - kept_.front().place); }
    std::size_t deliver(std::span<spindrift_completion> completions);

    runtime::Endpoint& endpoint_;
    const settings::Progress progress_;
    Clock clock_;
    std::mutex mutex_;
    collective::EndpointVerbs verbs_;
    collective::Groups groups_;
    std::list<spindrift_group> handles_;
    bool sleeping_ = false;    // a thread may be in a wait that no post would end
    std::uint64_t taken_ = 0;  // completions, from the endpoint
    std::deque<Kept> kept_;    // the application's own, until it has room for them
    unsigned waiters_ = 0;     // threads that wait without the mutex
    bool polled_ = false;      // by the application, since the first group
    std::optional<StandIn> stand_in_;
};

}  // namespace spindrift::api

struct spindrift_group {
    spindrift::api::Collectives& owner;
    spindrift::collective::Group& group;
    std::string description;
    pid_t process = getpid();  // a forked child must not close it
};
