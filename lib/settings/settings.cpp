#include "settings/settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/toml_file.hpp"
#include "settings/variables.hpp"

namespace spindrift::settings {
namespace {

struct Assignment {
    const Setting* setting;
    std::string value;
    std::string where;
    std::string file;  // that it stands in, if any
};
using Assignments = std::vector<Assignment>;

std::string_view nearest_setting(std::string_view name) {
    std::vector<std::string_view> names;
    for (const Setting& setting : setting_table()) names.push_back(setting.name);
    return nearest_name(name, names);
}

const Setting* require_setting(std::string_view name, std::string_view place) {
    if (const Setting* setting = find_setting(name)) return setting;
    throw InputError{fmt::format("{}'{}' is not a setting; did you mean '{}'?", place, name, nearest_setting(name))};
}

std::vector<std::pair<std::string_view, std::string_view>> environment() {
    std::vector<std::pair<std::string_view, std::string_view>> variables;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::size_t equals = text.find('=');
        if (equals != std::string_view::npos) variables.emplace_back(text.substr(0, equals), text.substr(equals + 1));
    }
    return variables;
}

Assignments from_environment() {
    Assignments found;
    for (const auto& [variable, value] : environment()) {
        const Setting* setting = setting_of_variable(variable);
        if (setting == nullptr || (value.empty() && !protects(*setting))) continue;
        found.push_back({setting, std::string{value}, std::string{variable}});
    }
    return found;
}

Assignments from_file(const std::string& path) {
    Assignments found;
    std::set<const Setting*> seen;
    for (TomlEntry& entry : read_toml(path)) {
        // Tables only group the keys, however the user likes.
        const Setting* setting = require_setting(entry.key.substr(entry.key.rfind('.') + 1), entry.where + ": ");
        const std::string where = fmt::format("{}: {}", entry.where, setting->name);
        if (setting->name == "config") throw InputError{where + ": one file cannot name another; merge them"};
        if (!seen.insert(setting).second) throw InputError{where + " is set twice: remove one"};
        found.push_back({setting, std::move(entry.value), where, path});
    }
    return found;
}

void assign(const Assignment& assignment, Settings& settings) {
    const auto& [setting, value, where, file] = assignment;
    try {
        setting->apply(settings, setting->name == "key-file" && !file.empty() ? file_named_in(file, value) : value);
        settings.chosen[std::string{setting->name}] = value;
    } catch (const InputError& error) {
        throw InputError{fmt::format("{}: {}", where, error.what())};
    }
}

const Assignment* last_of(const Assignments& assignments, std::string_view name) {
    const auto found = std::find_if(assignments.rbegin(), assignments.rend(),
                                    [name](const Assignment& each) { return each.setting->name == name; });
    return found == assignments.rend() ? nullptr : &*found;
}

}  // namespace

const Setting* find_setting(std::string_view name) {
    const auto table = setting_table();
    const auto found = std::ranges::find(table, normal_name(name), &Setting::name);
    return found == table.end() ? nullptr : &*found;
}

Settings load_settings(const GivenSettings& given, Settings defaults) {
    Assignments assignments = from_environment();
    for (const auto& [name, value] : given) assignments.push_back({require_setting(name, ""), value, name});

    if (const Assignment* config = last_of(assignments, "config")) {
        assign(*config, defaults);
        for (const Assignment& assignment : from_file(config->value)) {
            // A key file that is not going to be read need not be found.
            if (assignment.setting->name == "key-file" && last_of(assignments, "key-file") != nullptr) continue;
            assign(assignment, defaults);
        }
    }
    for (const Assignment& assignment : assignments) assign(assignment, defaults);
    for (const auto& [variable, value] : environment()) {
        if (setting_of_variable(variable) == nullptr) check_stray_variable(variable, value, defaults);
    }
    return defaults;
}

}  // namespace spindrift::settings
