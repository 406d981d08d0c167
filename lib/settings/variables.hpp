#pragma once

#include <string_view>

#include "settings/settings.hpp"

// What to make of the names of environment variables.
namespace spindrift::settings {

// Null if the variable is not a setting.
const Setting* setting_of_variable(std::string_view variable);

// Whether an empty value is an error. For other settings it stands for a variable that is not set.
bool protects(const Setting& setting);

// For a variable that is not a setting. Throws InputError if it was probably meant to be one, given the settings that
// are in force. Scripts keep variables of their own under our prefix, so any other only draws a warning.
void check_stray_variable(std::string_view variable, std::string_view value, const Settings& settings);

}  // namespace spindrift::settings
