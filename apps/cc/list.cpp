#include <fmt/core.h>

#include "apps/cc/describe.hpp"
#include "apps/frame/command.hpp"

namespace spindrift::apps {
namespace {

class List final : public Command {
public:
    void declare(Flags& /*flags*/) override {}

    int run(const Invocation& invocation) override {
        if (invocation.json) {
            Json programs = Json::array();
            for (const cc::ProgramPtr& program : cc::builtins()) programs.push(to_json(*program));
            Json{}.set("programs", programs).print();
            return kExitSuccess;
        }
        for (const bool paths : {false, true}) {
            fmt::print("{}\n\n", paths ? "\nPath policies: --paths NAME[:PARAMETER=VALUE,...]"
                                       : "Controllers: --cc NAME[:PARAMETER=VALUE,...]");
            for (const cc::ProgramPtr& program : cc::builtins()) {
                if ((program->path != nullptr) == paths) print_description(*program);
            }
        }
        fmt::print("\nA time, size or rate of 0 is worked out from the link.\n");
        return kExitSuccess;
    }
};

}  // namespace

std::unique_ptr<Command> make_cc_list() { return std::make_unique<List>(); }

}  // namespace spindrift::apps
