#pragma once

#include <fmt/core.h>

#include <stdexcept>

#include "interface.hpp"

namespace spindrift::nccl {

// NCCL gets the result, and its log the text.
struct Failure : std::runtime_error {
    template <typename... Arguments>
    Failure(Result kind, fmt::format_string<Arguments...> format, Arguments&&... arguments)
        : std::runtime_error{fmt::format(format, std::forward<Arguments>(arguments)...)}, result{kind} {}

    Result result;
};

}  // namespace spindrift::nccl
