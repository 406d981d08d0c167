#pragma once

#include <optional>
#include <vector>

#include "base/error.hpp"
#include "engine/engine.hpp"
#include "fabric/dimensions.hpp"

namespace spindrift::fabric {

// The dimensions of a fabric that carries the engine's frames.
Dimensions measure(const Fabric& fabric);

Time engine_time(Picoseconds time);
Picoseconds model_time(Time deadline);
IpAddress address_of(std::uint32_t host);
std::uint32_t host_at(const IpAddress& address);
inline constexpr std::uint32_t kReducer = kMaxHosts;  // what host_at() gives for the address of a switch that reduces

template <typename T>
T granted(const std::optional<T>& resource) {
    if (resource) return *resource;
    throw InputError{"a host has more flows or peers than an engine can hold; spread them over more hosts"};
}

// The model's real engines. Each host's has the host's number. Those of a switch that reduces follow, one to a port.
class Engines {
public:
    // What an engine is made for.
    struct Needs {
        std::uint32_t operations = 0;
        std::uint32_t contexts = 0;  // pairs of a peer and a class
        bool has_group = false;
        bool sends_cnps = false;  // for a peer whose controller is not its own
    };

    Engines(const Scenario& scenario, const Dimensions& dimensions);

    // Gives its number. Once every host has one, it is for the switch's port to that host.
    std::uint32_t add(std::uint32_t host, const Needs& needs);
    engine::Engine& operator[](std::uint32_t index) { return engines_[index]; }
    std::span<const engine::Engine> all() const { return engines_; }
    std::uint32_t host_of(std::uint32_t index) const { return hosts_[index]; }
    // With its parameters as an operator would set them for this fabric.
    cc::ProgramPtr told_of_fabric(const cc::ProgramPtr& controller) const;

    // An engine that has got work from another's turn needs one of its own.
    void stir(std::uint32_t index) { stirred_.push_back(index); }
    std::optional<std::uint32_t> take_stirred() {
        if (stirred_.empty()) return std::nullopt;
        const std::uint32_t index = stirred_.back();
        stirred_.pop_back();
        return index;
    }

private:
    const Scenario& scenario_;
    const Dimensions& dimensions_;
    engine::Config config_;
    std::vector<engine::Engine> engines_;
    std::vector<std::uint32_t> hosts_;
    std::vector<std::uint32_t> stirred_;
};

}  // namespace spindrift::fabric
