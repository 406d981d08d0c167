#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"
#include "fabric/traffic.hpp"

namespace spindrift::fabric {
namespace {

using Row = std::vector<std::string>;

constexpr std::array<std::string_view, 7> kVerbs{"write", "read", "send", "add", "fetch-add", "swap", "cswap"};

constexpr std::size_t kMostCells = 16384;  // the width of a spreadsheet

enum Column : std::uint8_t { kSource, kDestination, kBytes, kStart, kClass, kVerb, kColumns };
constexpr std::array<std::string_view, kColumns> kColumnNames{"src", "dst", "bytes", "start_us", "class", "verb"};
constexpr std::array<std::string_view, kColumns> kColumnAliases{"source",   "destination",   "size",
                                                                "start_µs", "traffic_class", "op"};

struct Layout {
    char separator = ',';
    std::array<std::optional<std::size_t>, kColumns> place;
    std::size_t width = 0;
};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// "Start (us)", "START_US" and "start-us" are one name.
std::string letters_of(std::string_view name) {
    std::string letters = lower_case(name);
    std::erase_if(letters, [](char letter) { return std::string_view{" _-()[]#"}.find(letter) != std::string::npos; });
    return letters;
}

// A record ends at LF, CRLF or CR, unless that is inside a quoted cell.
class Records {
public:
    explicit Records(std::string_view text) : rest_{text} {}

    std::size_t line() const { return line_; }

    std::optional<std::string_view> next(bool heed_quotes) {
        if (rest_.empty()) return std::nullopt;
        line_ = next_line_++;
        bool quoted = false;
        std::size_t end = 0;
        for (; end < rest_.size() && (quoted || (rest_[end] != '\n' && rest_[end] != '\r')); ++end) {
            const bool opens_cell = end == 0 || std::string_view{",;\t| \""}.find(rest_[end - 1]) != std::string::npos;
            if (heed_quotes && rest_[end] == '"' && (quoted || opens_cell)) quoted = !quoted;
            if (rest_[end] == '\n') ++next_line_;
        }
        if (quoted) throw InputError{"a quotation mark is never closed"};
        const std::string_view record = rest_.substr(0, end);
        rest_.remove_prefix(std::min(rest_.size(), end + (rest_.substr(end).starts_with("\r\n") ? 2 : 1)));
        return record;
    }

private:
    std::string_view rest_;
    std::size_t line_ = 0;
    std::size_t next_line_ = 1;
};

std::string tidied(std::string cell) {
    for (const std::string_view space : {"\xc2\xa0", "\xe2\x80\xaf"}) {  // no-break spaces
        for (auto at = cell.find(space); at != std::string::npos; at = cell.find(space, at)) {
            cell.replace(at, space.size(), 1, ' ');
        }
    }
    return std::string{trimmed(cell)};
}

Row cells_of(std::string_view record, char separator) {
    Row cells(1);
    bool quoted = false;
    for (const char letter : record) {
        if (letter == '"' && (quoted || trimmed(cells.back()).empty())) {
            quoted = !quoted;
        } else if (letter != separator || quoted) {
            cells.back() += letter;
        } else if (separator != ' ' || !cells.back().empty()) {
            if (cells.size() == kMostCells) throw InputError{fmt::format("it has over {} cells", kMostCells)};
            cells.emplace_back();
        }
    }
    for (std::string& cell : cells) cell = tidied(std::move(cell));
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    return cells;
}

std::optional<Column> column_named(std::string_view cell) {
    const std::string letters = letters_of(cell);
    for (std::uint8_t column = 0; column < kColumns; ++column) {
        if (letters == letters_of(kColumnNames[column]) || letters == letters_of(kColumnAliases[column])) {
            return static_cast<Column>(column);
        }
    }
    return std::nullopt;
}

std::optional<Layout> as_header(std::string_view record) {
    for (const char separator : {',', ';', '\t', '|', ' '}) {
        const Row cells = cells_of(record, separator);
        Layout layout{.separator = separator, .width = cells.size()};
        std::string complaint;
        for (std::size_t at = 0; at < cells.size(); ++at) {
            if (const std::optional<Column> column = column_named(cells[at])) {
                if (layout.place[*column])
                    complaint = fmt::format("the column {} appears twice", kColumnNames[*column]);
                layout.place[*column] = at;
            } else if (letters_of(cells[at]).starts_with("start")) {
                // Other columns are the user's own, but passing over this one would start every flow at zero.
                complaint =
                    fmt::format("'{}' is not a known column; give start times in microseconds as start_us", cells[at]);
            }
        }
        if (!layout.place[kSource] || !layout.place[kDestination] || !layout.place[kBytes]) continue;
        if (!complaint.empty()) throw InputError{complaint};
        return layout;
    }
    return std::nullopt;
}

// A formula that fails leaves #N/A, #REF! or the like in its cell, and a column that is too narrow leaves ####.
bool is_formula_error(const std::string& cell) {
    constexpr std::array<std::string_view, 10> kErrors{"#n/a",  "#ref!",  "#value!", "#div/0!", "#name?",
                                                       "#num!", "#null!", "#spill!", "#calc!",  "#error!"};
    return std::ranges::count(kErrors, lower_case(cell)) != 0;
}

// Other languages have other words for those errors, all in capitals. Only the rest of the row tells them from a
// remark.
bool is_comment(const Row& cells, const Layout& layout) {
    const std::string& first = cells[0];
    if (!first.starts_with('#') || is_formula_error(first)) return false;
    const bool one_word_in_capitals = first.size() > 1 && !is_digit(first[1]) &&
                                      first.find_first_of(" abcdefghijklmnopqrstuvwxyz") == std::string::npos;
    const auto holds_data = [&](Column column) {
        const std::size_t place = *layout.place[column];
        return place < cells.size() && (is_digit(cells[place][0]) || cells[place].starts_with('#'));
    };
    return !(one_word_in_capitals && holds_data(kSource) && holds_data(kDestination) && holds_data(kBytes));
}

// Whether the text is digits in groups of three, as in 2,000,000.
bool is_grouped(std::string_view text, char mark) {
    const std::size_t first = text.find(mark);
    if (first == 0 || first > 3 || text[0] == '0' || (text.size() - first) % 4 != 0) return false;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (at >= first && (at - first) % 4 == 0 ? text[at] != mark : !is_digit(text[at])) return false;
    }
    return true;
}

// Rewrites 2,000,000, 2.000.000, 2 000 000, 1.234,5 and 0,5 as C writes them.
std::string plain_number(std::string cell, bool whole, char separator) {
    if (cell.starts_with('+')) cell.erase(0, 1);
    for (const char mark : {',', '.', ' ', '\''}) {
        const std::size_t fraction = mark == ','   ? cell.find('.')
                                     : mark == '.' ? cell.find(',')
                                                   : cell.find_first_of(".,");
        const std::string_view digits = std::string_view{cell}.substr(0, fraction);
        if (!is_grouped(digits, mark)) continue;
        const bool could_be_fraction =
            (mark == ',' || mark == '.') && fraction == std::string::npos && std::ranges::count(digits, mark) == 1;
        if (could_be_fraction && mark == '.' && separator != ';') break;
        if (could_be_fraction && (!whole || digits.ends_with("000")) && (mark == '.' || separator != ',')) {
            throw InputError{
                fmt::format("'{}' could hold a decimal mark or a thousands separator; write it without the separator, "
                            "or with another number of decimals",
                            cell)};
        }
        std::erase(cell, mark);
        break;
    }
    std::ranges::replace(cell, ',', '.');
    return cell;
}

std::uint32_t whole_number(const std::string& cell, char separator) {
    const double value = parse_number(plain_number(cell, true, separator), 0, 0xffff'ffff);
    if (value != std::floor(value)) throw InputError{fmt::format("'{}' is not a whole number", cell)};
    return static_cast<std::uint32_t>(value);
}

void read_cell(Flow& flow, Column column, const std::string& cell, char separator) {
    if (cell.empty()) {
        if (column <= kBytes) throw InputError{"the cell is empty"};
        return;
    }
    if (cell.starts_with('#')) throw InputError{fmt::format("'{}' is a spreadsheet's error: mend the formula", cell)};
    if (cell.starts_with('-') && cell.find_first_of("123456789") != std::string::npos) {
        throw InputError{fmt::format("'{}' is negative; it must be zero or more", cell)};
    }
    switch (column) {
        case kSource: flow.source = whole_number(cell, separator); break;
        case kDestination: flow.destination = whole_number(cell, separator); break;
        case kBytes: flow.bytes = parse_size(plain_number(cell, true, separator), kMaxFlowBytes); break;
        case kStart: {
            const double start = parse_number(plain_number(cell, false, separator), 0, in_microseconds(kLatestTime));
            flow.start = Picoseconds{std::llround(start * 1e6)};
            break;
        }
        case kClass:
            flow.traffic_class = static_cast<std::uint8_t>(
                parse_count(std::to_string(whole_number(cell, separator)), 0, SPINDRIFT_TRAFFIC_CLASSES - 1));
            break;
        default: flow.verb = parse_verb(cell);
    }
}

Flow read_row(Row cells, const Layout& layout) {
    if (cells.size() > layout.width) {
        throw InputError{fmt::format("it has {} cells and the header {}; is there a stray '{}'?", cells.size(),
                                     layout.width, layout.separator)};
    }
    cells.resize(layout.width);
    Flow flow;
    for (std::uint8_t column = 0; column < kColumns; ++column) {
        const std::optional<std::size_t> place = layout.place[column];
        try {
            if (place) read_cell(flow, static_cast<Column>(column), cells[*place], layout.separator);
        } catch (const InputError& error) {
            throw InputError{fmt::format("{}: {}", kColumnNames[column], error.what())};
        }
    }
    return flow;
}

}  // namespace

std::string_view name_of(Verb verb) { return kVerbs[static_cast<std::size_t>(verb)]; }

Verb parse_verb(std::string_view text) {
    const auto* found = std::ranges::find(kVerbs, letters_of(text), letters_of);
    if (found != kVerbs.end()) return static_cast<Verb>(found - kVerbs.begin());
    throw InputError{fmt::format("'{}' is not write, read, send, add, fetch-add, swap or cswap", text)};
}

std::vector<Flow> parse_flow_list(std::string_view text, std::string_view name, std::uint32_t hosts) {
    constexpr std::size_t kMostTitleLines = 1000;
    Records records{text};
    std::optional<Layout> layout;
    std::vector<Flow> flows;
    try {
        while (const auto record = records.next(layout.has_value())) {
            if (!layout) {
                if (records.line() > kMostTitleLines) break;
                layout = as_header(*record);
                continue;
            }
            Row cells = cells_of(*record, layout->separator);
            const bool repeats_header = cells.size() > *layout->place[kSource] &&
                                        !is_digit(cells[*layout->place[kSource]][0]) && as_header(*record);
            if (cells.empty() || is_comment(cells, *layout) || cells[0] == "\x1a" || repeats_header) continue;
            if (flows.size() == kMaxFlows) throw InputError{fmt::format("over the limit of {} flows", kMaxFlows)};
            validate(flows.emplace_back(read_row(std::move(cells), *layout)), hosts);
        }
    } catch (const InputError& error) {
        throw InputError{fmt::format("{}, line {}: {}", name, records.line(), error.what())};
    }
    if (!layout) throw InputError{fmt::format("{} has no header; start it with the line src,dst,bytes,start_us", name)};
    if (flows.empty())
        throw InputError{fmt::format("{} has a header but no flows; add a row such as 0,1,4096,0", name)};
    return flows;
}

}  // namespace spindrift::fabric
