#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "apps/frame/command.hpp"

namespace spindrift::apps::manual {

// A flag or a positional argument, as the manual page and the shells need to know it.
struct Argument {
    std::vector<std::string> names;  // such as -o and --output; none for a positional argument
    std::string value;               // such as SIZE; empty for a switch
    std::string help;
    std::string fallback;
    std::string group;
    bool value_optional = false;
    bool repeats = false;

    // What a shell may offer for the value.
    std::vector<std::string> words;
    enum class Path : std::uint8_t { none, file, folder } path = Path::none;
};

struct Subcommand {
    std::string name;
    std::string summary;
    std::vector<Argument> positionals;
    std::vector<Argument> flags;  // without the settings
    bool takes_settings = false;
};

struct Reference {
    std::vector<Subcommand> commands;
    std::vector<Argument> settings;
};

Reference describe(std::span<const CommandInfo> commands);

void print_man_page(const Reference& reference, std::string_view version, std::string_view data_folder);
void print_bash_completion(const Reference& reference);
void print_zsh_completion(const Reference& reference);

}  // namespace spindrift::apps::manual
