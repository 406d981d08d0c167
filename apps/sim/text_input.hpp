#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

// What the readers of the model's files have in common.
namespace spindrift::apps::sim {

// The text of a file in UTF-8 or, with a byte order mark, in another Unicode encoding. Throws InputError.
std::string read_text(const std::string& path);
std::string to_utf8(std::string_view bytes);

// A fault that knows its line, which need not be the one that is being read.
struct LineError : InputError {
    template <typename... Arguments>
    LineError(std::size_t number, fmt::format_string<Arguments...> text, Arguments&&... arguments)
        : InputError{fmt::format(text, std::forward<Arguments>(arguments)...)}, line{number} {}

    std::size_t line;
};

// Puts the file's name and the line before the text of any InputError.
template <typename Read>
auto naming_lines(std::string_view name, Read read) {
    try {
        return read();
    } catch (const LineError& error) {
        throw InputError{"{}, line {}: {}", name, error.line, error.what()};
    } catch (const InputError& error) {
        throw InputError{"{}: {}", name, error.what()};
    }
}

// Visits the lines that hold more than a comment, without it. An InputError from `visit` becomes a LineError.
void for_each_line(std::string_view text, const std::function<void(std::size_t number, std::string_view line)>& visit);

using Row = std::vector<std::string>;

struct Record {
    Row cells;  // without the empty ones at the end
    std::string_view text;
    bool ended = false;
};

// The CSV record that starts the text. It has not `ended` if a quoted cell is left open, or text follows its closing
// mark.
Record first_record(std::string_view text, char separator);

// Rewrites 2,000,000, 2.000.000, 2 000 000, 1.234,5 and 0,5 as C writes them. Throws InputError if it is ambiguous.
std::string plain_number(std::string cell, bool whole, char separator);

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

}  // namespace spindrift::apps::sim
