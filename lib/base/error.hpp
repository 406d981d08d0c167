#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace spindrift {

// A fault in what the user gave or in how the machine is set up. The text names the cause and the fix.
// Thrown at set-up only; the tool exits 2 on it.
class InputError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
    template <typename First, typename... Rest>
    InputError(fmt::format_string<First, Rest...> text, First&& first, Rest&&... rest)
        : runtime_error{fmt::format(text, std::forward<First>(first), std::forward<Rest>(rest)...)} {}
};

}  // namespace spindrift
