// Run by the build: prints the manual page, or the completion script of a shell.
#include <fmt/core.h>

#include <array>

#include "apps/commands.hpp"
#include "apps/manual/reference.hpp"

int main(int count, char** arguments) {
    using namespace spindrift::apps;
#define SPINDRIFT_ROW(name, make, summary) CommandInfo{name, summary, make},
    const manual::Reference reference = manual::describe(std::array{SPINDRIFT_COMMANDS(SPINDRIFT_ROW)});
#undef SPINDRIFT_ROW
    const std::string_view kind = count == 4 ? arguments[1] : "";
    if (kind == "man") {
        print_man_page(reference, arguments[2], arguments[3]);
    } else if (kind == "bash") {
        print_bash_completion(reference);
    } else if (kind == "zsh") {
        print_zsh_completion(reference);
    } else {
        fmt::print(stderr, "Usage: write-manual man|bash|zsh VERSION DATA-FOLDER\n");
        return kExitBadInput;
    }
    return std::fflush(stdout) == 0 ? kExitSuccess : kExitRunFailed;
}
