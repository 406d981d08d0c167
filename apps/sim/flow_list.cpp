#include "apps/sim/flow_list.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "apps/sim/text_input.hpp"
#include "base/text.hpp"
#include "fabric/triggers.hpp"

namespace spindrift::apps::sim {
namespace {

using namespace fabric;

constexpr std::array<std::string_view, 7> kVerbs{"write", "read", "send", "add", "fetch-add", "swap", "cswap"};

enum Column : std::uint8_t { kSource, kDestination, kBytes, kStart, kClass, kVerb, kId, kAfter, kCc, kColumns };
constexpr std::array<std::string_view, kColumns> kColumnNames{"src",  "dst", "bytes", "start_us", "class",
                                                              "verb", "id",  "after", "cc"};
constexpr std::array<std::string_view, kColumns> kColumnAliases{
    "source", "destination", "size", "start_µs", "traffic_class", "op", "flow_id", "depends_on", "controller"};

struct Layout {
    char separator = ',';
    std::array<std::optional<std::size_t>, kColumns> place;
    std::size_t width = 0;

    std::string cell(const Row& cells, Column column) const { return place[column] ? cells[*place[column]] : ""; }
};

// "Start (us)", "START_US" and "start-us" are one name.
std::string letters_of(std::string_view name) {
    std::string letters = lower_case(name);
    std::erase_if(letters, [](char letter) { return std::string_view{" _-()[]#"}.find(letter) != std::string::npos; });
    return letters;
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
                if (layout.place[*column] && *column != kId)
                    complaint = fmt::format("the column {} appears twice", kColumnNames[*column]);
                layout.place[*column] = layout.place[*column].value_or(at);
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

// A column of numbers with gaps is saved as 1.0, 2.0 and so on by some tools.
std::string id_of(std::string_view cell) {
    if (cell.ends_with(".0") && is_digit(cell[0])) cell.remove_suffix(2);
    return std::string{cell};
}

class Reader {
public:
    Reader(const Layout& layout, std::uint32_t hosts) : layout_{layout}, hosts_{hosts} {}

    const Layout& layout() const { return layout_; }

    void add(Row cells, std::size_t line) {
        if (list_.flows.size() == kMaxFlows) throw InputError{"over the limit of {} flows", kMaxFlows};
        if (cells.size() > layout_.width) {
            throw InputError{"it has {} cells and the header {}; is there a stray '{}'?", cells.size(), layout_.width,
                             layout_.separator};
        }
        cells.resize(layout_.width);
        Flow& flow = list_.flows.emplace_back();
        for (const Column column : {kSource, kDestination, kBytes, kStart, kClass, kVerb}) {
            try {
                read_cell(flow, column, layout_.cell(cells, column), layout_.separator);
            } catch (const InputError& error) {
                throw InputError{"{}: {}", kColumnNames[column], error.what()};
            }
        }
        validate(flow, hosts_);
        lines_.push_back(line);
        list_.ids.push_back(id_of(layout_.cell(cells, kId)));
        if (const std::string after = layout_.cell(cells, kAfter); !after.empty() && after != "-")
            afters_.emplace_back(list_.flows.size() - 1, after);
        if (layout_.place[kCc]) choose_controller(flow, layout_.cell(cells, kCc));
    }

    FlowList finish() {
        if (list_.flows.empty()) throw InputError{"it has a header but no flows; add a row such as 0,1,4096,0"};
        if (afters_.empty()) return std::move(list_);
        index_ids();
        for (const auto& [flow, after] : afters_) {
            Trigger& trigger = list_.triggers.emplace_back();
            for (const std::string_view id :
                 flows_by_id_.contains(after) ? std::vector<std::string_view>{after} : split(after, " ,;|+&"))
                trigger.causes.push_back({flow_named(id_of(id), lines_[flow])});
            if (trigger.causes.empty()) throw LineError{lines_[flow], "after: '{}' names no flow", after};
            trigger.waiters = {{flow, static_cast<std::uint32_t>(trigger.causes.size())}};
        }
        if (const std::optional<std::uint32_t> flow = flow_in_cycle(list_.triggers, list_.flows.size()))
            throw LineError{lines_[*flow], "after: this flow waits for itself, in a cycle, and could never start"};
        return std::move(list_);
    }

private:
    void choose_controller(Flow& flow, const std::string& choice) {
        if (!choice.empty()) {
            auto& known = list_.controllers;
            const auto place =
                std::ranges::find(known, lower_case(choice), [](auto& each) { return lower_case(each.choice); }) -
                known.begin();
            if (place == UINT8_MAX) throw InputError{"cc: over the limit of {} controllers", UINT8_MAX};
            if (place == std::ssize(known)) known.push_back({choice, lines_.back()});
            flow.controller = static_cast<std::uint8_t>(place + 1);
        }
        const std::size_t first =
            first_between_.try_emplace({flow.sender(), flow.receiver()}, lines_.size() - 1).first->second;
        if (list_.flows[first].controller == flow.controller) return;
        throw InputError{"cc: line {} has another for host {} to host {}, and a host runs one controller for each peer",
                         lines_[first], flow.sender(), flow.receiver()};
    }

    void index_ids() {
        for (std::uint32_t flow = 0; flow < lines_.size(); ++flow) {
            const std::string id = layout_.place[kId] ? list_.ids[flow] : std::to_string(flow + 1);
            const auto [entry, is_new] = flows_by_id_.try_emplace(id, flow);
            if (!is_new && !id.empty())
                throw LineError{lines_[flow], "id: line {} has '{}' too", lines_[entry->second], id};
        }
    }

    std::uint32_t flow_named(const std::string& id, std::size_t line) const {
        if (const auto found = flows_by_id_.find(id); found != flows_by_id_.end()) return found->second;
        if (layout_.place[kId]) throw LineError{line, "after: no flow has the id '{}'", id};
        throw LineError{line, "after: there is no flow '{}'; without an id column, the flows count from 1 to {}", id,
                        lines_.size()};
    }

    const Layout layout_;
    const std::uint32_t hosts_;
    FlowList list_;
    std::vector<std::size_t> lines_;  // by flow
    std::vector<std::pair<std::uint32_t, std::string>> afters_;
    std::map<std::string, std::uint32_t> flows_by_id_;
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> first_between_;
};

std::optional<FlowList> read_rows(std::string_view rest, std::uint32_t hosts) {
    constexpr std::size_t kMostTitleLines = 1000;
    std::size_t line = 1;
    std::optional<Reader> reader;
    try {
        while (!rest.empty() && (reader || line <= kMostTitleLines)) {
            // Titles and comments are free text, so a badly quoted word in one is no error.
            std::string_view taken = rest.substr(0, rest.find_first_of("\r\n"));
            if (!reader) {
                if (const std::optional<Layout> layout = as_header(taken)) reader.emplace(*layout, hosts);
            } else if (Record record = first_record(rest, reader->layout().separator); record.ended) {
                taken = record.text.substr(0, record.text.find_last_not_of("\r\n") + 1);
                if (holds_flow(record, reader->layout())) reader->add(std::move(record.cells), line);
            } else if (record.text.size() > taken.size() || record.cells.empty() ||
                       !is_comment(record.cells, reader->layout())) {
                throw InputError{
                    R"(a quotation mark is not closed at the end of its cell; inside a quoted cell, write "")"};
            }
            line += 1 + std::ranges::count(taken, '\n');
            rest.remove_prefix(taken.size());
            rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest.size()));
        }
    } catch (const InputError& error) {
        throw LineError{line, "{}", error.what()};
    }
    return reader ? std::optional{reader->finish()} : std::nullopt;
}

}  // namespace

std::string_view verb_name(Verb verb) { return kVerbs[static_cast<std::size_t>(verb)]; }

Verb parse_verb(std::string_view text) {
    const auto* found = std::ranges::find(kVerbs, letters_of(text), letters_of);
    if (found != kVerbs.end()) return static_cast<Verb>(found - kVerbs.begin());
    throw InputError{fmt::format("'{}' is not write, read, send, add, fetch-add, swap or cswap", text)};
}

std::optional<FlowList> parse_flow_list(std::string_view text, std::string_view name, std::uint32_t hosts) {
    return naming_lines(name, [&] { return read_rows(text, hosts); });
}

}  // namespace spindrift::apps::sim
