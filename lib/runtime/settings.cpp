#include "runtime/settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/toml_file.hpp"
#include "runtime/log.hpp"

namespace spindrift::runtime {
namespace {

constexpr std::string_view kVariablePrefix = "SPINDRIFT_";

struct Assignment {
    const Setting* setting;
    std::string value;
    std::string where;
};
using Assignments = std::vector<Assignment>;

const Setting* find_setting(std::string_view name) {
    const auto table = setting_table();
    const auto found = std::ranges::find(table, normal_name(name), &Setting::name);
    return found == table.end() ? nullptr : &*found;
}

std::string_view nearest_setting(std::string_view name) {
    std::vector<std::string_view> names;
    for (const Setting& setting : setting_table()) names.push_back(setting.name);
    return nearest_name(name, names);
}

const Setting* require_setting(std::string_view name, std::string_view place) {
    if (const Setting* setting = find_setting(name)) return setting;
    throw InputError{fmt::format("{}'{}' is not a setting; did you mean '{}'?", place, name, nearest_setting(name))};
}

std::string variable_of(std::string_view name) {
    std::string variable{kVariablePrefix};
    for (const char letter : name) variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    return variable;
}

// Scripts keep variables of their own under this prefix, so only what looks like a slip is an error.
void report_unknown_variable(std::string_view variable) {
    const std::string name = normal_name(variable.substr(kVariablePrefix.size(), 100));
    const std::string_view nearest = nearest_setting(name);
    if (edit_distance(name, nearest) <= std::min<std::size_t>(2, name.size() / 3)) {
        throw InputError{fmt::format("{} is not a setting; did you mean {}?", variable, variable_of(nearest))};
    }
    log_warning(fmt::format("{} is not a setting, and has no effect", variable));
}

Assignments from_environment() {
    Assignments found;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::size_t equals = text.find('=');
        if (!text.starts_with(kVariablePrefix) || equals >= text.size() - 1) continue;  // empty means unset
        const std::string_view variable = text.substr(0, equals);
        if (const Setting* setting = find_setting(variable.substr(kVariablePrefix.size()))) {
            found.push_back({setting, std::string{text.substr(equals + 1)}, std::string{variable}});
        } else {
            report_unknown_variable(variable);
        }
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
        found.push_back({setting, std::move(entry.value), where});
    }
    return found;
}

void assign(const Assignments& assignments, Settings& settings) {
    for (const auto& [setting, value, where] : assignments) {
        try {
            setting->apply(settings, value);
            settings.chosen[std::string{setting->name}] = value;
        } catch (const InputError& error) {
            throw InputError{fmt::format("{}: {}", where, error.what())};
        }
    }
}

}  // namespace

Settings load_settings(const GivenSettings& given, Settings defaults) {
    Assignments assignments = from_environment();
    for (const auto& [name, value] : given) assignments.push_back({require_setting(name, ""), value, name});

    std::string file;
    for (const Assignment& assignment : assignments) {
        if (assignment.setting->name == "config") file = assignment.value;
    }
    if (!file.empty()) assign(from_file(file), defaults);
    assign(assignments, defaults);
    return defaults;
}

}  // namespace spindrift::runtime
