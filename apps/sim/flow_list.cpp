#include "apps/flow_list.hpp"

#include <csv.h>
#include <fmt/core.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

using namespace fabric;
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

std::string to_utf8(std::string_view file) {
    const auto size = static_cast<std::int32_t>(file.size());
    UErrorCode status = U_ZERO_ERROR;
    std::int32_t mark = 0;
    const char* const charset = ucnv_detectUnicodeSignature(file.data(), size, &mark, &status);
    std::string text;
    icu::UnicodeString{file.data() + mark, size - mark, charset != nullptr ? charset : "UTF-8"}.toUTF8String(text);
    return text;
}

std::string tidied(std::string cell) {
    for (const std::string_view space : {"\xc2\xa0", "\xe2\x80\xaf"}) {  // no-break spaces
        for (auto at = cell.find(space); at != std::string::npos; at = cell.find(space, at)) {
            cell.replace(at, space.size(), 1, ' ');
        }
    }
    return std::string{trimmed(cell)};
}

struct Record {
    Row cells;  // without the empty ones at the end
    std::string_view text;
    bool ended = false;
};

// The record that starts the text. It has not `ended` if a quoted cell is left open, or text follows its closing mark.
Record first_record(std::string_view text, char separator) {
    csv_parser parser{};
    csv_init(&parser, 0);
    const std::unique_ptr<csv_parser, decltype(&csv_free)> owner{&parser, csv_free};
    csv_set_delim(&parser, separator);
    const auto on_cell = [](void* cell, std::size_t size, void* record) {
        static_cast<Record*>(record)->cells.push_back(tidied({static_cast<const char*>(cell), size}));
    };
    const auto on_end = [](int, void* record) { static_cast<Record*>(record)->ended = true; };

    Record record;
    std::size_t at = 0;
    for (; at <= text.size() && !record.ended; ++at) {
        // A lenient parser would run a badly quoted cell on over the rows below, and a strict one refuses 5" disk.
        csv_set_opts(&parser, CSV_REPALL_NL | (parser.quoted != 0 ? CSV_STRICT : 0));
        if (csv_parse(&parser, at < text.size() ? &text[at] : "\n", 1, on_cell, on_end, &record) != 1) break;
        if (record.cells.size() > kMostCells) throw InputError{fmt::format("it has over {} cells", kMostCells)};
        // Columns may be lined up with any number of spaces.
        if (separator == ' ' && !record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
    }
    record.text = text.substr(0, at);
    while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
    return record;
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

std::optional<Layout> as_header(std::string_view line) {
    for (const char separator : {',', ';', '\t', '|', ' '}) {
        const Row cells = first_record(line, separator).cells;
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

bool holds_flow(const Record& record, const Layout& layout) {
    const Row& cells = record.cells;
    if (cells.empty() || is_comment(cells, layout) || cells[0] == "\x1a") return false;
    const std::size_t source = *layout.place[kSource];
    const bool repeats_header = source < cells.size() && !is_digit(cells[source][0]) && as_header(record.text);
    return !repeats_header;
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

std::string_view verb_name(Verb verb) { return kVerbs[static_cast<std::size_t>(verb)]; }

Verb parse_verb(std::string_view text) {
    const auto* found = std::ranges::find(kVerbs, letters_of(text), letters_of);
    if (found != kVerbs.end()) return static_cast<Verb>(found - kVerbs.begin());
    throw InputError{fmt::format("'{}' is not write, read, send, add, fetch-add, swap or cswap", text)};
}

std::vector<Flow> parse_flow_list(std::string_view file, std::string_view name, std::uint32_t hosts) {
    constexpr std::size_t kMostTitleLines = 1000;
    const std::string text = to_utf8(file);
    std::string_view rest = text;
    std::size_t line = 1;
    std::optional<Layout> layout;
    std::vector<Flow> flows;
    try {
        while (!rest.empty() && (layout || line <= kMostTitleLines)) {
            // Titles and comments are free text, so a badly quoted word in one is no error.
            std::string_view taken = rest.substr(0, rest.find_first_of("\r\n"));
            if (!layout) {
                layout = as_header(taken);
            } else if (Record record = first_record(rest, layout->separator); record.ended) {
                taken = record.text.substr(0, record.text.find_last_not_of("\r\n") + 1);
                if (holds_flow(record, *layout)) {
                    if (flows.size() == kMaxFlows)
                        throw InputError{fmt::format("over the limit of {} flows", kMaxFlows)};
                    validate(flows.emplace_back(read_row(std::move(record.cells), *layout)), hosts);
                }
            } else if (record.text.size() > taken.size() || record.cells.empty() ||
                       !is_comment(record.cells, *layout)) {
                throw InputError{
                    R"(a quotation mark is not closed at the end of its cell; inside a quoted cell, write "")"};
            }
            line += 1 + std::ranges::count(taken, '\n');
            rest.remove_prefix(taken.size());
            rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest.size()));
        }
    } catch (const InputError& error) {
        throw InputError{fmt::format("{}, line {}: {}", name, line, error.what())};
    }
    if (!layout) throw InputError{fmt::format("{} has no header; start it with the line src,dst,bytes,start_us", name)};
    if (flows.empty())
        throw InputError{fmt::format("{} has a header but no flows; add a row such as 0,1,4096,0", name)};
    return flows;
}

}  // namespace spindrift::apps
