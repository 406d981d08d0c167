#include "settings/settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/toml_file.hpp"

namespace spindrift::settings {
namespace {

struct Assignment {
    const Setting* setting;
    std::string value;
    std::string where;
    std::string file;  // that it stands in, if any
};
using Assignments = std::vector<Assignment>;

const Setting* require_setting(std::string_view name, std::string_view place) {
    if (const Setting* setting = find_setting(name)) return setting;
    std::vector<std::string_view> names;
    for (const Setting& setting : setting_table()) names.push_back(setting.name);
    throw InputError{"{}'{}' is not a setting; did you mean '{}'?", place, name, nearest_name(name, names)};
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
        throw InputError{"{}: {}", where, error.what()};
    }
}

const Assignment* last_of(const Assignments& assignments, std::string_view name) {
    const auto found = std::find_if(assignments.rbegin(), assignments.rend(),
                                    [name](const Assignment& each) { return each.setting->name == name; });
    return found == assignments.rend() ? nullptr : &*found;
}

constexpr std::string_view kPrefix = "SPINDRIFT_";
constexpr std::string_view kProviderPrefix = "FI_SPINDRIFT_";  // where a user of libfabric would expect our variables

std::string variable_of(std::string_view name) {
    std::string variable{kPrefix};
    for (const char letter : name) variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    return variable;
}

bool is_among(std::string_view word, std::string_view list) { return std::ranges::count(split(list, " "), word) != 0; }

// Whether an empty value is an error. For other settings it stands for a variable that is not set.
bool protects(const Setting& setting) { return setting.group == "Security" || is_among(setting.name, "config job"); }

// The protective setting that a name such as key-path or encrypt asks for, or nothing.
std::string_view protection_meant_by(std::string_view name) {
    const auto has = [words = split(name, "-")](std::string_view list) {
        return std::ranges::any_of(words, [list](std::string_view word) { return is_among(word, list); });
    };
    if (has("key keys keyfile keypath keyring psk secret password passphrase secure security auth tss tls cipher") ||
        name.find("crypt") != std::string_view::npos) {
        return "key-file";
    }
    if (has("allowlist whitelist acl") || is_among(name, "allow allowed") ||
        (has("allow allowed trusted") && has("peer peers host hosts ip ips address addresses list from"))) {
        return "allow-peers";
    }
    const std::size_t dash = std::min(name.find('-'), name.size());
    const bool names_a_file = dash == name.size() || is_among(name.substr(dash), "-file -path");
    return names_a_file && is_among(name.substr(0, dash), "config configfile configuration conf cfg settings toml")
               ? "config"
               : "";
}

bool is_in_force(std::string_view protection, const Settings& settings) {
    if (protection == "key-file") return !settings.key_file.empty();
    if (protection == "allow-peers") return !settings.engine.security.allowed_peers.empty();
    return settings.chosen.contains("config");
}

bool takes(const Setting& setting, std::string_view value) {
    try {
        Settings trial;
        setting.apply(trial, value);
        return !value.empty();
    } catch (const InputError&) {
        return false;
    }
}

// SPINDRIFT_SRC=/opt/src is one letter from crc, but its value shows that it is no slip of the hand.
bool is_slip_for(const Setting& setting, std::string_view name, std::string_view value) {
    const bool customary = is_among(name, "path jobs gcc");  // whose values paths, job and cc would take
    return !customary && edit_distance(name, setting.name) <= std::min<std::size_t>(2, name.size() / 3) &&
           (takes(setting, value) || (protects(setting) && setting.name != "job"));
}

// For a variable that is not a setting. Throws InputError if it was probably meant to be one, given the settings that
// are in force. Scripts keep variables of their own under our prefix, so any other only draws a warning.
void check_stray_variable(std::string_view variable, std::string_view value, const Settings& settings) {
    if (!variable.starts_with(kPrefix) && !variable.starts_with(kProviderPrefix)) return;
    const std::string name = normal_name(variable.substr(variable.find(kPrefix) + kPrefix.size(), 100));
    for (const Setting& setting : setting_table()) {
        if (!variable.starts_with(kPrefix) || !is_slip_for(setting, name, value)) continue;
        throw InputError{"{} is not a setting; did you mean {}?", variable, variable_of(setting.name)};
    }
    const std::string_view meant = protection_meant_by(name);
    if (!meant.empty() && !is_in_force(meant, settings)) {
        throw InputError{"{0} is not a setting, and protects nothing: set {1}, or unset {0}", variable,
                         variable_of(meant)};
    }
    if (!value.empty()) log_warning(fmt::format("{} is not a setting, and has no effect", variable));
}

}  // namespace

const Setting* find_setting(std::string_view name) {
    const auto table = setting_table();
    const auto found = std::ranges::find(table, normal_name(name), &Setting::name);
    return found == table.end() ? nullptr : &*found;
}

Settings load_settings(const GivenSettings& given, Settings defaults) {
    Assignments assignments;
    GivenSettings strays;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const char* const equals = std::strchr(*entry, '=');
        if (equals == nullptr) continue;
        const std::string variable(*entry, equals - *entry);
        const std::string value{equals + 1};
        const Setting* setting =
            variable.starts_with(kPrefix) ? find_setting(variable.substr(kPrefix.size())) : nullptr;
        if (setting == nullptr) {
            strays.emplace_back(variable, value);
        } else if (!value.empty() || protects(*setting)) {
            assignments.push_back({setting, value, variable});
        }
    }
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
    for (const auto& [variable, value] : strays) check_stray_variable(variable, value, defaults);
    return defaults;
}

}  // namespace spindrift::settings
