#include "base/toml_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"

namespace spindrift {
namespace {

constexpr std::size_t kLargestFile = 1 << 20;

std::string scalar_text(const toml::node& node, const std::string& where) {
    if (const auto* text = node.as_string()) return text->get();
    if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
    if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
    if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
    throw InputError{where + ": expected text, a number, true or false"};
}

using EntriesByLine = std::multimap<std::uint32_t, TomlEntry>;

// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
void flatten(const toml::table& table, const std::string& prefix, const std::string& path, EntriesByLine& entries) {
    for (const auto& [key, node] : table) {
        const std::uint32_t line = node.source().begin.line;
        TomlEntry entry{prefix + normal_name(key.str()), "", fmt::format("{}:{}", path, line)};
        if (const auto* inner = node.as_table()) {
            flatten(*inner, entry.key + ".", path, entries);
            continue;
        }
        if (const auto* array = node.as_array()) {
            for (const auto& item : *array)
                entry.value += (entry.value.empty() ? "" : ",") + scalar_text(item, entry.where);
        } else {
            entry.value = scalar_text(node, entry.where);
        }
        entries.emplace(line, std::move(entry));
    }
}

}  // namespace

std::vector<TomlEntry> read_toml(const std::string& path) {
    EntriesByLine by_line;
    try {
        flatten(toml::parse(read_text_file(path, kLargestFile)), "", path, by_line);
    } catch (const toml::parse_error& error) {
        throw InputError{
            fmt::format(R"({}:{}: {}. Each line is key = value, with text and units in quotes: base-rtt = "50us")",
                        path, error.source().begin.line, error.description())};
    }
    std::vector<TomlEntry> entries;
    std::set<std::string> seen;
    for (auto& [line, entry] : by_line) {
        if (!seen.insert(entry.key).second) {
            throw InputError{fmt::format("{}: '{}' is set twice: remove one", entry.where, entry.key)};
        }
        entries.push_back(std::move(entry));
    }
    return entries;
}

}  // namespace spindrift
