#include "apps/manual/reference.hpp"

#include <cctype>

#include "apps/frame/setting_flags.hpp"
#include "base/text.hpp"
#include "cc/program.hpp"

namespace spindrift::apps::manual {
namespace {

// A value is named by its alternatives, as in auto|on|off or NAME|FILE. Those in lower case stand for themselves.
void add_offers(Argument& argument) {
    for (const std::string_view word : split(argument.value, "|")) {
        if (std::islower(static_cast<unsigned char>(word.front())) != 0) argument.words.emplace_back(word);
        if (word.starts_with("FILE") || word == "PATH" || word == "PROGRAM") argument.path = Argument::Path::file;
        if (word == "DIR" || word == "FOLDER") argument.path = Argument::Path::folder;
    }
}

void add_programs(Argument& argument, bool path_policies) {
    argument.path = Argument::Path::file;
    for (const cc::ProgramPtr& program : cc::builtins()) {
        if ((program->path != nullptr) == path_policies) argument.words.push_back(program->name);
    }
}

Argument describe(const Flags::Flag& flag) {
    Argument argument{.value = flag.value_name,
                      .help = flag.help,
                      .fallback = flag.default_text,
                      .group = flag.group,
                      .value_optional = !flag.implied.empty(),
                      .repeats = flag.repeats,
                      .words = {flag.choices.begin(), flag.choices.end()}};
    add_offers(argument);
    if (flag.name == "--cc" || flag.name == "--paths") add_programs(argument, flag.name == "--paths");
    if (flag.name.starts_with('-')) {
        for (const std::string_view name : split(flag.name, ",")) argument.names.emplace_back(name);
    } else {
        argument.value = flag.name;
    }
    return argument;
}

Subcommand describe(const CommandInfo& info) {
    const std::unique_ptr<Command> command = info.make();
    Flags flags;
    command->declare(flags);
    Subcommand described{
        .name = std::string{info.name}, .summary = std::string{info.summary}, .takes_settings = flags.takes_settings()};
    for (const Flags::Flag& flag : flags.all()) {
        (flag.name.starts_with('-') ? described.flags : described.positionals).push_back(describe(flag));
    }
    return described;
}

}  // namespace

Reference describe(std::span<const CommandInfo> commands) {
    Reference reference;
    for (const CommandInfo& info : commands) reference.commands.push_back(describe(info));

    Flags settings;
    Invocation unused;
    add_setting_flags(settings, unused);
    for (const Flags::Flag& flag : settings.all()) reference.settings.push_back(describe(flag));
    return reference;
}

}  // namespace spindrift::apps::manual
