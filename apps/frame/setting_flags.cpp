#include "apps/frame/setting_flags.hpp"

namespace spindrift::apps {

void add_setting_flags(Flags& flags, Invocation& invocation) {
    const auto read = [&invocation](const std::string& text) { invocation.settings.emplace_back("config", text); };
    flags.custom("--config", "FILE", read, "A TOML file of settings").is_setting = true;
}

}  // namespace spindrift::apps
