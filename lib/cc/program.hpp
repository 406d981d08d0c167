#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "spindrift/cc.h"

namespace spindrift::cc {

// A congestion controller or a path policy, built in or loaded. The engine cannot tell which.
struct Program {
    std::string name;
    std::string summary;
    std::uint64_t (*sender)(spindrift_cc_sender*) = nullptr;
    std::uint64_t (*receiver)(spindrift_cc_receiver*) = nullptr;
    std::uint64_t (*path)(spindrift_cc_path*) = nullptr;
    bool wants_cnps = false;  // an endpoint that runs it answers marks with CNPs
    bool wants_csig = false;

    std::array<std::int64_t, SPINDRIFT_CC_PARAMETERS> parameters{};
    std::vector<std::string> parameter_names;
    std::vector<std::pair<std::int64_t, std::int64_t>> parameter_ranges;  // least and most, by parameter_names
    std::vector<std::string> export_names;
    std::shared_ptr<const void> code;  // keeps a loaded program's machine code mapped
};

using ProgramPtr = std::shared_ptr<const Program>;

// Each takes a built-in's name or the path of an eBPF object, optionally followed by ":parameter=value,...".
// An empty choice gives the default. They throw InputError.
ProgramPtr controller(std::string_view choice = {});
ProgramPtr path_policy(std::string_view choice = {});
ProgramPtr program(std::string_view choice);  // of either kind

// A program without hooks, named and with its parameters at their defaults.
Program describe(std::string name, const spindrift_cc_description& description);

// Every built-in controller and path policy, with its default parameters.
std::span<const ProgramPtr> builtins();

}  // namespace spindrift::cc
