#include "base/toml_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace spindrift {
namespace {

constexpr std::size_t kLargestFile = 1 << 20;
constexpr std::size_t kMostNames = 1000;
constexpr std::size_t kLongestKey = 500;  // with the names of its tables

// The length of the string, in any of TOML's four forms, that starts the text.
std::size_t quoted_length(std::string_view text) {
    const char quote = text[0];
    const std::string_view ending = text.substr(0, text.starts_with(std::string(3, quote)) ? 3 : 1);
    std::size_t at = ending.size();
    while (at < text.size() && !text.substr(at).starts_with(ending)) at += quote == '"' && text[at] == '\\' ? 2 : 1;
    return std::min(ending.size() == 1 ? at + 1 : text.find_first_not_of(quote, at), text.size());
}

// The parser recurses once for each part of a dotted key, without a limit, and is slow with very many tables.
void require_few_names(std::string_view text, const std::string& path) {
    for (std::size_t at = 0, names = 0; (at = text.find_first_of(R"(.=["'#)", at)) != std::string_view::npos;) {
        if (text[at] == '#') {
            at = text.find('\n', at);
        } else if (text[at] == '"' || text[at] == '\'') {
            at += quoted_length(text.substr(at));
        } else if (++at; ++names > kMostNames) {
            throw InputError{"{}:{}: over {} keys and tables, side by side or nested: is it the right file?", path,
                             1 + std::ranges::count(text.substr(0, at), '\n'), kMostNames};
        }
    }
}

std::string scalar_text(const toml::node& node, const std::string& where) {
    if (const auto* text = node.as_string()) return text->get();
    if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
    if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
    if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
    throw InputError{where + ": expected text, a number, true or false"};
}

using EntriesByLine = std::multimap<std::uint32_t, TomlEntry>;

// NOLINTNEXTLINE(misc-no-recursion): the length of a key bounds the depth
void flatten(const toml::table& table, const std::string& prefix, const std::string& path, EntriesByLine& entries) {
    for (const auto& [key, node] : table) {
        const std::uint32_t line = node.source().begin.line;
        TomlEntry entry{prefix + normal_name(key.str()), "", fmt::format("{}:{}", path, line)};
        if (entry.key.size() > kLongestKey) {
            throw InputError{"{}: a key is over {} characters long with its tables: is it the right file?", entry.where,
                             kLongestKey};
        }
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
    const std::string text = read_file(path, kLargestFile);
    require_few_names(text, path);
    EntriesByLine by_line;
    try {
        flatten(toml::parse(text), "", path, by_line);
    } catch (const toml::parse_error& error) {
        throw InputError{R"({}:{}: {}. Save the file as UTF-8, with LF or CRLF line ends. )"
                         R"(Each line is key = value, with text and units in quotes: base-rtt = "50us")",
                         path, error.source().begin.line, error.description()};
    }
    std::vector<TomlEntry> entries;
    std::set<std::string> seen;
    for (auto& [line, entry] : by_line) {
        if (!seen.insert(entry.key).second) {
            throw InputError{"{}: '{}' is set twice: remove one", entry.where, entry.key};
        }
        entries.push_back(std::move(entry));
    }
    return entries;
}

std::string file_named_in(const std::string& path, const std::string& name) {
    namespace fs = std::filesystem;
    const fs::path beside = fs::path{path}.parent_path() / name;
    std::error_code unreadable;  // whoever opens the file says so
    if (trimmed(name).empty() || !fs::exists(beside, unreadable)) return name;
    if (!fs::exists(name, unreadable) || fs::equivalent(name, beside, unreadable)) return beside;
    throw InputError{"'{}' could be {} or {}: give an absolute path", name, fs::absolute(name, unreadable).string(),
                     fs::absolute(beside, unreadable).string()};
}

}  // namespace spindrift
