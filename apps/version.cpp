#include <fmt/core.h>

#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"

namespace spindrift::apps {
namespace {

class Version final : public Command {
public:
    void declare(Flags& /*flags*/) override {}

    int run(const Invocation& invocation) override {
        if (invocation.json) {
            Json{}.set("version", SPINDRIFT_TOOL_VERSION).print();
        } else {
            fmt::print("spindrift {}\n", SPINDRIFT_TOOL_VERSION);
        }
        return kExitSuccess;
    }
};

}  // namespace

std::unique_ptr<Command> make_version() { return std::make_unique<Version>(); }

}  // namespace spindrift::apps
