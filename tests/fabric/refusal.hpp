#pragma once

#include <gtest/gtest.h>

#include "base/error.hpp"

namespace spindrift::fabric {

template <typename Action>
void expect_refusal(Action action, std::string_view part) {
    try {
        action();
        ADD_FAILURE() << "accepted; expected: " << part;
    } catch (const InputError& error) {
        EXPECT_NE(std::string_view{error.what()}.find(part), std::string_view::npos) << error.what();
    }
}

}  // namespace spindrift::fabric
