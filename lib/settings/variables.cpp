#include "settings/variables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace spindrift::settings {
namespace {

constexpr std::string_view kPrefix = "SPINDRIFT_";
constexpr std::string_view kProviderPrefix = "FI_SPINDRIFT_";  // where a user of libfabric would expect our variables

std::string variable_of(std::string_view name) {
    std::string variable{kPrefix};
    for (const char letter : name) variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    return variable;
}

bool is_among(std::string_view word, std::string_view list) { return std::ranges::count(split(list, " "), word) != 0; }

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

}  // namespace

const Setting* setting_of_variable(std::string_view variable) {
    return variable.starts_with(kPrefix) ? find_setting(variable.substr(kPrefix.size())) : nullptr;
}

bool protects(const Setting& setting) { return setting.group == "Security" || is_among(setting.name, "config job"); }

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

}  // namespace spindrift::settings
