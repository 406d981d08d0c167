#include "apps/sim/text_input.hpp"

#include <csv.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"

namespace spindrift::apps::sim {
namespace {

constexpr std::size_t kLargestFile = 128 << 20;
constexpr std::size_t kMostCells = 16384;  // the width of a spreadsheet

std::string tidied(std::string cell) {
    for (const std::string_view space : {"\xc2\xa0", "\xe2\x80\xaf"}) {  // no-break spaces
        for (auto at = cell.find(space); at != std::string::npos; at = cell.find(space, at)) {
            cell.replace(at, space.size(), 1, ' ');
        }
    }
    return std::string{trimmed(cell)};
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

}  // namespace

std::string read_text(const std::string& path) { return to_utf8(read_file(path, kLargestFile)); }

std::string to_utf8(std::string_view bytes) {
    const auto size = static_cast<std::int32_t>(bytes.size());
    UErrorCode status = U_ZERO_ERROR;
    std::int32_t mark = 0;
    const char* const charset = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
    std::string text;
    icu::UnicodeString{bytes.data() + mark, size - mark, charset != nullptr ? charset : "UTF-8"}.toUTF8String(text);
    return text;
}

void for_each_line(std::string_view text, const std::function<void(std::size_t, std::string_view)>& visit) {
    for (std::size_t number = 1; !text.empty(); ++number) {
        const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
        text.remove_prefix(line.size());
        text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
        try {
            const std::string content = tidied(std::string{line.substr(0, line.find_first_of("#\x1a"))});
            if (!content.empty()) visit(number, content);
        } catch (const InputError& error) {
            throw LineError{number, "{}", error.what()};
        }
    }
}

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

}  // namespace spindrift::apps::sim
