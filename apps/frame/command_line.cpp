// The only file that includes CLI11, which takes long to compile.
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "apps/frame/command.hpp"
#include "apps/frame/setting_flags.hpp"
#include "apps/frame/table.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

using Words = std::vector<std::string>;

void print_commands(std::FILE* stream, std::span<const CommandInfo> commands, std::string_view prefix) {
    Table table;
    for (const CommandInfo& command : commands) {
        if (command.name.starts_with(prefix)) table.add({"", std::string{command.name}, std::string{command.summary}});
    }
    fmt::print(stream,
               "Spindrift: Ultra Ethernet Transport in software.\n\n"
               "Usage: spindrift COMMAND [FLAGS]\n"
               "       spindrift COMMAND EAL-ARGUMENTS -- [FLAGS]\n\n{}\n"
               "`spindrift COMMAND --help` lists a command's flags.\n",
               table.to_string());
}

bool is_flag(std::string_view word) { return word.starts_with('-'); }
bool asks_for_help(std::string_view word) { return word == "--help" || word == "-h" || word == "help"; }

// Removes the command's name from the front of `words`. A name of two words beats one that is only its first.
const CommandInfo& take_command(std::span<const CommandInfo> commands, Words& words) {
    const std::string one = words[0];
    const std::string two = words.size() > 1 ? one + ' ' + words[1] : one;
    for (const std::string& name : {two, one}) {
        const auto found = std::ranges::find(commands, name, &CommandInfo::name);
        if (found == commands.end()) continue;
        words.erase(words.begin(), words.begin() + (name == one ? 1 : 2));
        return *found;
    }
    std::vector<std::string_view> names;
    std::vector<std::string_view> in_group;
    for (const CommandInfo& command : commands) {
        (command.name.starts_with(one + ' ') ? in_group : names).push_back(command.name);
    }
    const std::string& given = in_group.empty() ? one : two;
    throw InputError{fmt::format("there is no command '{}'. Did you mean '{}'? `spindrift --help` lists them all.",
                                 given, nearest_name(given, in_group.empty() ? names : in_group))};
}

// As in testpmd, the flags before a bare "--" are for DPDK's EAL.
Words take_eal_arguments(Words& words) {
    const auto divider = std::ranges::find(words, "--");
    if (divider == words.end()) return {};
    const auto first = std::ranges::find_if(words, is_flag);
    Words taken{first, divider};
    words.erase(first, divider + 1);
    return taken;
}

std::string_view long_name(const Flags::Flag& flag) {
    return std::string_view{flag.name}.substr(flag.name.rfind(',') + 1);
}

void add_flag(CLI::App& parser, const Flags::Flag& flag) {
    const auto read = [&flag](const CLI::results_t& values) {
        try {
            for (const std::string& value : values) flag.read(value);
        } catch (const InputError& error) {
            throw InputError{fmt::format("{}: {}", long_name(flag), error.what())};
        }
        return true;
    };
    CLI::Option* option = nullptr;
    if (flag.value_name.empty()) {
        option = parser.add_flag_callback(
            flag.name, [&flag] { flag.read(""); }, flag.help);
    } else {
        const bool positional = !is_flag(flag.name);
        const std::string help = flag.help + (flag.default_text.empty() ? "" : " [" + flag.default_text + ']');
        option = parser.add_option(flag.name, read, help)->type_name(positional ? "" : flag.value_name);
        option->multi_option_policy(flag.repeats ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::TakeLast);
        if (positional) option->multi_option_policy(CLI::MultiOptionPolicy::Throw);
        if (positional && flag.repeats) option->expected(1, -1)->allow_extra_args()->take_all();
    }
    option->required(flag.required);
    if (!flag.group.empty()) option->group(flag.group);
}

void add_implied_values(Words& words, const Flags& flags) {
    for (std::size_t i = 0; i < words.size(); ++i) {
        const auto flag = std::ranges::find(flags.all(), words[i], &Flags::Flag::name);
        const bool value_follows = i + 1 < words.size() && !is_flag(words[i + 1]);
        if (flag != flags.all().end() && !flag->implied.empty() && !value_follows) words[i] += '=' + flag->implied;
    }
}

void refuse_leftovers(const Words& leftovers, const Flags& flags) {
    if (leftovers.empty()) return;
    const auto unknown = std::ranges::find_if(leftovers, is_flag);
    if (unknown == leftovers.end()) throw InputError{fmt::format("'{}' is one argument too many.", leftovers[0])};

    std::vector<std::string_view> names{"--help"};
    for (const Flags::Flag& flag : flags.all()) {
        if (is_flag(flag.name)) names.push_back(long_name(flag));
    }
    const std::string name = unknown->substr(0, unknown->find('='));
    const bool eal_like = name == "-l" || name == "-a" || name == "--vdev" || name == "--no-huge" || name == "--no-pci";
    throw InputError{fmt::format("there is no flag '{}'. Did you mean '{}'?{}", name, nearest_name(name, names),
                                 eal_like && flags.takes_settings() ? " DPDK's arguments go before a bare '--'." : "")};
}

int run_command(const CommandInfo& info, Words words, Words eal_arguments) {
    const std::unique_ptr<Command> command = info.make();
    Invocation invocation{.eal_arguments = std::move(eal_arguments)};
    Flags flags;
    command->declare(flags);
    flags.toggle("--json", invocation.json, "Print JSON, and nothing else, on standard output");
    if (flags.takes_settings()) {
        add_setting_flags(flags, invocation);
    } else if (!invocation.eal_arguments.empty()) {
        throw InputError{fmt::format("flags before '--' are for DPDK, which '{}' does not start.", info.name)};
    }

    CLI::App parser{std::string{info.summary}, fmt::format("spindrift {}", info.name)};
    parser.allow_extras();
    parser.get_formatter()->column_width(34);
    for (const Flags::Flag& flag : flags.all()) add_flag(parser, flag);
    if (flags.takes_settings()) {
        parser.footer("From --config on, each flag is also a TOML key and a variable, as in SPINDRIFT_PEER_TIMEOUT.");
    }
    add_implied_values(words, flags);
    std::ranges::reverse(words);  // the order that CLI11 takes
    try {
        parser.parse(std::move(words));
    } catch (const CLI::CallForHelp&) {
        fmt::print("{}", parser.help());
        return kExitSuccess;
    } catch (const std::runtime_error& error) {
        // A misspelt flag is the likelier cause, and whatever failed after it only an effect.
        refuse_leftovers(parser.remaining(), flags);
        throw InputError{error.what()};
    }
    refuse_leftovers(parser.remaining(), flags);
    return command->run(invocation);
}

int dispatch(std::span<const CommandInfo> commands, Words words) {
    Words eal_arguments = take_eal_arguments(words);
    if (words.empty()) {
        print_commands(stderr, commands, "");
        return kExitBadInput;
    }
    if (words[0] == "--version") words[0] = "version";
    if (asks_for_help(words[0])) {
        if (words.size() == 1) {
            print_commands(stdout, commands, "");
            return kExitSuccess;
        }
        words.erase(words.begin());
        words.emplace_back("--help");
    }
    // A word such as "cc", which only begins names, lists them.
    const std::string group = words[0] + ' ';
    const bool is_group =
        std::ranges::find(commands, words[0], &CommandInfo::name) == commands.end() &&
        std::ranges::any_of(commands, [&](const CommandInfo& command) { return command.name.starts_with(group); });
    if (is_group && (words.size() == 1 || asks_for_help(words[1]))) {
        print_commands(words.size() == 1 ? stderr : stdout, commands, group);
        return words.size() == 1 ? kExitBadInput : kExitSuccess;
    }
    const CommandInfo& info = take_command(commands, words);
    return run_command(info, std::move(words), std::move(eal_arguments));
}

}  // namespace

int run_command_line(std::span<const CommandInfo> commands, std::vector<std::string> arguments) {
    try {
        const int status = dispatch(commands, std::move(arguments));
        if (std::fflush(stdout) != 0) throw std::system_error{errno, std::generic_category(), "standard output"};
        return status;
    } catch (const std::exception& error) {
        std::fflush(stdout);
        fmt::print(stderr, "spindrift: {}\n", error.what());
        return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitRunFailed;
    }
}

}  // namespace spindrift::apps
