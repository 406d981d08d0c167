#include "base/toml_file.hpp"

#include <fmt/core.h>
#include <iconv.h>
#include <toml++/toml.h>

#include <cstdio>
#include <map>
#include <memory>
#include <set>
#include <system_error>

#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift {
namespace {

constexpr std::size_t kLargestFile = 1 << 20;

std::string read_file(const std::string& path) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file{std::fopen(path.c_str(), "rbe"), std::fclose};
    std::string text(kLargestFile + 1, '\0');
    if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
    if (!file || std::ferror(file.get()) != 0) {
        throw InputError{fmt::format("cannot read {}: {}", path, std::generic_category().message(errno))};
    }
    if (text.size() > kLargestFile) throw InputError{fmt::format("{} is over 1 MiB: is it a TOML file?", path)};
    return text;
}

std::string from_utf16(std::string text, const std::string& path) {
    std::string converted(text.size() * 2, '\0');
    char* in = text.data();
    char* out = converted.data();
    std::size_t in_left = text.size();
    std::size_t out_left = converted.size();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(converter) != -1) {
        iconv(converter, &in, &in_left, &out, &out_left);
        iconv_close(converter);
    }
    if (in_left != 0) throw InputError{fmt::format("{} is not valid UTF-16: save it as UTF-8", path)};
    converted.resize(converted.size() - out_left);
    return converted;
}

std::string read_text(const std::string& path) {
    std::string text = read_file(path);
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) text = from_utf16(std::move(text), path);
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
    }
    return text;
}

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
            for (const auto& item : *array) entry.value += (entry.value.empty() ? "" : ",") + scalar_text(item, entry.where);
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
        flatten(toml::parse(read_text(path)), "", path, by_line);
    } catch (const toml::parse_error& error) {
        throw InputError{fmt::format(R"({}:{}: {}. Each line is key = value, with text and units in quotes: base-rtt = "50us")",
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
