#include <array>

#include "apps/commands.hpp"

int main(int count, char** arguments) {
    using namespace spindrift::apps;
#define SPINDRIFT_ROW(name, make, summary) CommandInfo{name, summary, make},
    constexpr std::array kCommands{SPINDRIFT_COMMANDS(SPINDRIFT_ROW)};
#undef SPINDRIFT_ROW
    return run_command_line(kCommands, {arguments + 1, arguments + count});
}
