#include "cc/program.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <limits>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cc/ebpf/load.hpp"

#define BUILTIN(symbol, name) extern "C" const spindrift_cc_builtin symbol;
#include "builtins.inc"
#undef BUILTIN

namespace spindrift::cc {
namespace {

constexpr std::string_view kDefaultController = "surge";
constexpr std::string_view kDefaultPathPolicy = "drift";

enum class Kind : std::uint8_t { controller, path_policy, either };

bool is(Kind kind, const Program& program) {
    return kind == Kind::either || (kind == Kind::path_policy) == (program.path != nullptr);
}

std::string_view name_of(Kind kind) {
    if (kind == Kind::either) return "program";
    return kind == Kind::controller ? "congestion controller" : "path policy";
}

// A loaded object's strings need not end within their arrays.
std::string text_of(std::span<const char> field) { return {field.data(), strnlen(field.data(), field.size())}; }

bool same_name(std::string_view a, std::string_view b) { return normal_name(a) == normal_name(b); }

bool exists(std::string_view path) { return access(std::string{path}.c_str(), F_OK) == 0; }

ProgramPtr make_builtin(std::string name, const spindrift_cc_builtin& builtin) {
    Program program = describe(std::move(name), builtin.description);
    program.sender = *builtin.sender;
    program.receiver = *builtin.receiver;
    program.path = *builtin.path;
    return std::make_shared<const Program>(std::move(program));
}

ProgramPtr find(Kind kind, std::string_view name) {
    std::vector<std::string_view> names;
    for (const ProgramPtr& builtin : builtins()) {
        if (same_name(builtin->name, name)) return builtin;
        if (is(kind, *builtin)) names.emplace_back(builtin->name);
    }
    if (name.find_first_of("/.") != std::string_view::npos || exists(name)) return ebpf::load(std::string{name});
    throw InputError{"no {} is called '{}'; did you mean '{}'? Choose from {}, or give the path of an eBPF object",
                     name_of(kind), name, nearest_name(name, names), fmt::join(names, ", ")};
}

std::int64_t parse_value(std::string_view name, std::string_view text) {
    if (const auto value = whole_number<std::int64_t>(text)) return *value;
    if (normal_name(name).ends_with("-ns")) return parse_duration(text).count();
    if (text.empty() || std::isalpha(static_cast<unsigned char>(text.back())) == 0) {
        throw InputError{"'{}' is not a whole number of 64 bits", text};
    }
    return static_cast<std::int64_t>(parse_size(text, std::numeric_limits<std::int64_t>::max()));
}

void set_parameter(Program& program, std::string_view assignment) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) throw InputError{"'{}' is not of the form parameter=value", assignment};
    const std::string_view name = trimmed(assignment.substr(0, equals));

    std::vector<std::string_view> names{program.parameter_names.begin(), program.parameter_names.end()};
    const auto found =
        std::ranges::find_if(names, [&](std::string_view known) { return !known.empty() && same_name(known, name); });
    if (found == names.end()) {
        std::erase(names, "");
        if (names.empty()) throw InputError{"it has no parameters, so '{}' cannot be set", name};
        throw InputError{"it has no parameter '{}'; did you mean '{}'? It has {}", name, nearest_name(name, names),
                         fmt::join(names, ", ")};
    }

    const auto index = static_cast<std::size_t>(found - names.begin());
    const std::int64_t value = parse_value(*found, trimmed(assignment.substr(equals + 1)));
    const auto [least, most] = program.parameter_ranges[index];
    if (value < least || value > most) throw InputError{"{} must be from {} to {}, not {}", name, least, most, value};
    program.parameters[index] = value;
}

ProgramPtr choose(Kind kind, std::string_view choice) {
    // A colon may also be part of a file's path.
    std::size_t colon = choice.rfind(':');
    if (colon != std::string_view::npos && (choice.find('/', colon) != std::string_view::npos || exists(choice))) {
        colon = std::string_view::npos;
    }
    std::string_view name = trimmed(choice.substr(0, colon));
    if ((name.empty() || same_name(name, "default")) && kind != Kind::either) {
        name = kind == Kind::controller ? kDefaultController : kDefaultPathPolicy;
    }

    ProgramPtr program = find(kind, name);
    if (!is(kind, *program)) {
        throw InputError{kind == Kind::controller
                             ? fmt::format("{} is a path policy, not a congestion controller; give it as 'paths'", name)
                             : fmt::format("{} is a congestion controller, not a path policy; give it as 'cc'", name)};
    }
    if (colon == std::string_view::npos) return program;
    const auto changed = std::make_shared<Program>(*program);
    try {
        for (const std::string_view assignment : split(choice.substr(colon + 1), ","))
            set_parameter(*changed, assignment);
    } catch (const InputError& error) {
        throw InputError{"{}: {}", program->name, error.what()};
    }
    return changed;
}

}  // namespace

Program describe(std::string name, const spindrift_cc_description& description) {
    Program program{.name = std::move(name),
                    .summary = text_of(description.summary),
                    .wants_cnps = description.wants_cnps != 0,
                    .wants_csig = description.wants_csig != 0};
    for (const spindrift_cc_parameter& parameter : description.parameters) {
        const bool unlimited = parameter.min == 0 && parameter.max == 0;
        program.parameters[program.parameter_names.size()] = parameter.value;
        program.parameter_names.push_back(text_of(parameter.name));
        program.parameter_ranges.emplace_back(unlimited ? INT64_MIN : parameter.min,
                                              unlimited ? INT64_MAX : parameter.max);
    }
    for (const auto& label : description.exports) program.export_names.push_back(text_of(label));

    for (auto* names : {&program.parameter_names, &program.export_names}) {
        while (!names->empty() && names->back().empty()) names->pop_back();
    }
    program.parameter_ranges.resize(program.parameter_names.size());
    return program;
}

std::span<const ProgramPtr> builtins() {
#define BUILTIN(symbol, name) make_builtin(name, symbol),
    static const std::vector<ProgramPtr> programs{
#include "builtins.inc"
    };
#undef BUILTIN
    return programs;
}

ProgramPtr controller(std::string_view choice) { return choose(Kind::controller, choice); }
ProgramPtr path_policy(std::string_view choice) { return choose(Kind::path_policy, choice); }
ProgramPtr program(std::string_view choice) { return choose(Kind::either, choice); }

}  // namespace spindrift::cc
