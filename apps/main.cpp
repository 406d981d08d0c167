#include <array>
#include <csignal>

#include "apps/commands.hpp"

int main(int count, char** arguments) {
    using namespace spindrift::apps;
    std::signal(SIGXFSZ, SIG_IGN);  // a write past `ulimit -f` then fails, with an error that names its file
#define SPINDRIFT_ROW(name, make, summary) CommandInfo{name, summary, make},
    constexpr std::array kCommands{SPINDRIFT_COMMANDS(SPINDRIFT_ROW)};
#undef SPINDRIFT_ROW
    return run_command_line(kCommands, {arguments + 1, arguments + count});
}
