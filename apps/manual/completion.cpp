// Each script is a few tables, printed from the reference, and a fixed function that reads them.
#include <fmt/format.h>

#include <algorithm>

#include "apps/manual/reference.hpp"

namespace spindrift::apps::manual {
namespace {

constexpr std::string_view kBash = R"sh(
    # Bash splits --flag=value into three words.
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    local before=("${COMP_WORDS[@]:1:COMP_CWORD-1}") command=- name offers=
    for name in "${!flags[@]}"; do
        if [[ "${before[*]} " == "$name "* && ${#name} -gt ${#command} ]]; then command=$name; fi
        if [[ " $name" == "${before[*]:+ ${before[*]}} "* ]]; then
            name=${name#"${before[*]} "}
            offers+=" ${name%% *}"
        fi
    done
    if [[ $previous == -* && -n ${values["$command $previous"]+set} ]]; then
        offers=${values["$command $previous"]}
    elif [[ $current == -* ]]; then
        offers="--help ${flags[$command]-}"
    else
        offers+=" ${values[$command]-}"
    fi

    local paths=()
    if [[ $offers == *@* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t paths < <(compgen -A "${offers##*@}" -- "$current")
    fi
    mapfile -t COMPREPLY < <(compgen -W "${offers%@*}" -- "$current")
    COMPREPLY+=("${paths[@]}")
}
complete -F _spindrift spindrift
)sh";

constexpr std::string_view kZsh = R"sh(
local before="${words[2,CURRENT-1]}" command= name
local -a next
for name in ${(k)summaries}; do
    [[ "$before " == "$name "* && $#name -gt $#command ]] && command=$name
    if [[ " $name" == "${before:+ $before} "* ]]; then
        local rest=${name#"$before "}
        if [[ $rest != *' '* ]]; then
            next+=("$rest:$summaries[$name]")
        elif (( ! $+summaries[${rest%% *}] )); then
            next+=("${rest%% *}")
        fi
    fi
done
local result=1
(( $#next )) && _describe command next && result=0
[[ -n $command ]] || return result

local -a taken=(${=command})
shift $#taken words
(( CURRENT -= $#taken ))
_arguments "${(@f)arguments[$command]}" && result=0
return result
)sh";

std::string escaped(std::string_view text, std::string_view special, std::string_view before) {
    std::string result;
    for (const char letter : text) {
        if (special.find(letter) != std::string_view::npos) result += before;
        result += letter;
    }
    return result;
}

std::string quote(std::string_view text) { return '\'' + escaped(text, "'", "'\\'") + '\''; }

std::vector<Argument> flags_of(const Subcommand& command, const Reference& reference) {
    std::vector<Argument> flags = command.flags;
    flags.push_back({.names = {"--json"}, .help = "Print JSON"});
    if (!command.takes_settings) return flags;
    for (const Argument& setting : reference.settings) {
        const bool replaced = std::ranges::count(command.flags, setting.names, &Argument::names) != 0;
        if (!replaced) flags.push_back(setting);
    }
    return flags;
}

// The words, and then one of compgen's actions after an '@'.
std::string bash_offers(const Argument& argument) {
    const std::string_view action = argument.path == Argument::Path::file     ? "@file"
                                    : argument.path == Argument::Path::folder ? "@directory"
                                                                              : "";
    return quote(fmt::format("{}{}", fmt::join(argument.words, " "), action));
}

std::string zsh_value(const Argument& argument) {
    if (argument.value.empty()) return "";
    const std::string words = fmt::format("({})", fmt::join(argument.words, " "));
    std::string action = argument.words.empty() ? " " : words;
    if (argument.path != Argument::Path::none) {
        const std::string_view files = argument.path == Argument::Path::file ? "_files" : "_files -/";
        action = argument.words.empty() ? std::string{files}
                                        : fmt::format(R"(_alternative "names:name:{}" "files:file:{}")", words, files);
    }
    return fmt::format("{}:{}:{}", argument.value_optional ? ":" : "", escaped(argument.value, ":", "\\"), action);
}

}  // namespace

void print_bash_completion(const Reference& reference) {
    fmt::print("# Completion for spindrift(1), written by its build.\n_spindrift() {{\n    local -A flags values\n");
    for (const Subcommand& command : reference.commands) {
        std::vector<std::string> names;
        for (const Argument& flag : flags_of(command, reference)) {
            for (const std::string& name : flag.names) {
                names.push_back(name);
                if (flag.value.empty() || flag.value_optional) continue;
                fmt::print("    values[{}]={}\n", quote(command.name + ' ' + name), bash_offers(flag));
            }
        }
        for (const Argument& positional : command.positionals) {
            fmt::print("    values[{}]={}\n", quote(command.name), bash_offers(positional));
        }
        fmt::print("    flags[{}]={}\n", quote(command.name), quote(fmt::format("{}", fmt::join(names, " "))));
    }
    fmt::print("{}", kBash);
}

void print_zsh_completion(const Reference& reference) {
    fmt::print("#compdef spindrift\n# Completion for spindrift(1), written by its build.\n");
    fmt::print("local -A summaries arguments\n");
    for (const Subcommand& command : reference.commands) {
        std::string specs = "--help[List the flags]";
        for (const Argument& flag : flags_of(command, reference)) {
            for (const std::string& name : flag.names) {
                const bool joins = !flag.value.empty() && name.starts_with("--");
                specs += fmt::format("\n{}{}{}[{}]{}", flag.repeats ? "*" : "", name, joins ? "=" : "",
                                     escaped(flag.help, "[]\\", "\\"), zsh_value(flag));
            }
        }
        for (const Argument& positional : command.positionals) specs += '\n' + zsh_value(positional);
        fmt::print("summaries+=({0} {1})\narguments+=({0} {2})\n", quote(command.name), quote(command.summary),
                   quote(specs));
    }
    fmt::print("{}", kZsh);
}

}  // namespace spindrift::apps::manual
