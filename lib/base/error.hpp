#pragma once

#include <stdexcept>

namespace spindrift {

// A fault in what the user gave or in how the machine is set up. The text names the cause and the fix.
// Thrown at set-up only; the tool exits 2 on it.
class InputError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace spindrift
