#include "apps/cc/describe.hpp"

#include <fmt/core.h>

namespace spindrift::apps {

Json to_json(const cc::Program& program) {
    Json parameters;
    for (std::size_t i = 0; i < program.parameter_names.size(); ++i) {
        if (program.parameter_names[i].empty()) continue;
        const auto [least, most] = program.parameter_ranges[i];
        parameters.set(program.parameter_names[i],
                       Json{}.set("value", program.parameters[i]).set("min", least).set("max", most));
    }
    Json exports = Json::array();
    for (const std::string& name : program.export_names) {
        if (!name.empty()) exports.push(name);
    }
    return Json{}
        .set("name", program.name)
        .set("setting", program.path != nullptr ? "paths" : "cc")
        .set("default", &program == cc::controller().get() || &program == cc::path_policy().get())
        .set("summary", program.summary)
        .set("parameters", parameters)
        .set("exports", exports);
}

void print_description(const cc::Program& program) {
    const Json description = to_json(program);
    fmt::print("{}{}: {}\n", program.name, description["default"].boolean() ? " (default)" : "", program.summary);
    for (std::size_t i = 0; i < program.parameter_names.size(); ++i) {
        if (program.parameter_names[i].empty()) continue;
        const auto [least, most] = program.parameter_ranges[i];
        fmt::print("    {}={}{}\n", program.parameter_names[i], program.parameters[i],
                   least == INT64_MIN ? "" : fmt::format("  ({} to {})", least, most));
    }
    std::string exports;
    for (const Json& name : description["exports"].items()) exports += ' ' + name.text();
    if (!exports.empty()) fmt::print("    exports:{}\n", exports);
}

}  // namespace spindrift::apps
