#include "apps/frame/setting_flags.hpp"

#include <algorithm>

#include "settings/settings.hpp"

namespace spindrift::apps {

void add_setting_flags(Flags& flags, Invocation& invocation) {
    if (!invocation.eal_arguments.empty()) {
        invocation.settings.emplace_back("eal", settings::join_arguments(invocation.eal_arguments));
    }
    for (const settings::Setting& setting : settings::setting_table()) {
        const std::string name = "--" + std::string{setting.name};
        // A subcommand's own flag of the same name takes the setting's place.
        if (std::ranges::find(flags.all(), name, &Flags::Flag::name) != flags.all().end()) continue;
        const auto read = [&invocation, &setting](const std::string& text) {
            settings::Settings trial;  // so that an error names the flag
            setting.apply(trial, text);
            invocation.settings.emplace_back(setting.name, text);
        };
        Flags::Flag& flag = flags.custom(name, std::string{setting.value}, read, std::string{setting.help});
        flag.group = setting.group;
        if (setting.fallback != "none") flag.default_text = setting.fallback;
        flag.implied = setting.value == "on|off" ? "on" : "";
    }
}

}  // namespace spindrift::apps
