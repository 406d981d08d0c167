#pragma once

#include <optional>
#include <vector>

#include "base/error.hpp"
#include "engine/engine.hpp"
#include "fabric/dimensions.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::fabric {

// The dimensions of a fabric that carries the engine's frames.
Dimensions measure(const Fabric& fabric);

Time engine_time(Picoseconds time);
IpAddress address_of(std::uint32_t host);
std::uint32_t host_at(const IpAddress& address);

template <typename T>
T granted(const std::optional<T>& resource) {
    if (resource) return *resource;
    throw InputError{"a host has more flows or peers than an engine can hold; spread them over more hosts"};
}

// How far the application has come, in flows or in ranks.
struct Tally {
    std::size_t all;
    Picoseconds patience;    // for data to arrive anywhere, while some are under way
    std::string_view stall;  // the reason to give when that has run out
    std::size_t started = 0, ended = 0;
    Picoseconds last_start{0};
};

// The model's hosts: a real engine each. A derived class is the application on top of them.
// A switch that reduces has an engine on each port too. That of host h's port has the number `hosts + h`.
class Hosts {
public:
    static constexpr std::uint32_t kReducer = kMaxHosts;  // what host_at() gives for the address that those share

    virtual ~Hosts() = default;

    engine::Engine& engine_of(std::uint32_t host) { return engines_[host]; }
    const std::vector<engine::Engine>& engines() const { return engines_; }

    // Runs timers and starts what is due.
    virtual void wake(std::uint32_t host, Picoseconds now) { engines_[host].expire(engine_time(now)); }
    virtual void reap(std::uint32_t host, Picoseconds now) = 0;  // takes completions
    virtual Picoseconds next_wake(std::uint32_t host) const = 0;
    // An engine that was given work by reap(), and so needs serving again.
    std::optional<std::uint32_t> take_stirred() {
        if (stirred_.empty()) return std::nullopt;
        const std::uint32_t host = stirred_.back();
        stirred_.pop_back();
        return host;
    }
    const Tally& tally() const { return tally_; }

protected:
    Hosts(const Scenario& scenario, const Dimensions& dimensions, const Tally& tally);

    // For so many operations at once, to so many pairs of a peer and a class.
    void add_engine(std::uint32_t operations, std::uint32_t contexts);
    Picoseconds model_time(Time deadline) const;

    const Scenario& scenario_;
    Tally tally_;
    std::vector<engine::Engine> engines_;
    std::vector<std::uint32_t> stirred_;

private:
    engine::Config config_;
    std::uint64_t pipe_packets_;
};

// Runs the network until the application on the hosts has ended, or else gives the reason why it has not. Fills in what
// the links, switches and engines saw, and a trace if `traced`, for which it needs the result's ideal. `report` is as
// for simulate().
std::string_view run_network(const Scenario& scenario, const Dimensions& dimensions, Hosts& hosts, bool traced,
                             const std::function<bool(const Progress&)>& report, Result& result);

}  // namespace spindrift::fabric
