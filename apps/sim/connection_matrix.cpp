#include "apps/sim/connection_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "apps/sim/text_input.hpp"
#include "base/text.hpp"
#include "fabric/triggers.hpp"

namespace spindrift::apps::sim {
namespace {

using namespace fabric;

// A tenth of a second or a tenth of a microsecond: htsim's simulators and its generators disagree.
constexpr double kDoubtfulStart = 100'000;

// The words of one line, taken from the front.
class Words {
public:
    explicit Words(std::string_view line) : words_{split(line, " \t")} {}

    bool empty() const { return next_ == words_.size(); }
    bool number_follows() const { return !empty() && is_digit(words_[next_][0]); }
    std::string_view take() {
        if (empty()) throw InputError{"'{}' needs a value after it", words_.back()};
        return words_[next_++];
    }
    std::uint32_t take_count(std::uint32_t least, std::uint32_t most = UINT32_MAX) {
        return static_cast<std::uint32_t>(parse_count(take(), least, most));
    }

private:
    std::vector<std::string_view> words_;
    std::size_t next_ = 0;
};

class Reader {
public:
    Reader(const MatrixOptions& options, Fabric& fabric) : options_{options}, fabric_{fabric} {}

    void add(std::size_t number, std::string_view line) {
        line_ = number;
        const std::string lower = lower_case(line);
        Words words{lower};
        const std::string_view first = words.take();
        if (lower.find("->") != std::string::npos) return add_flow(first, words);
        if (first == "trigger") return add_trigger(words);
        if (first == "failure") return add_failure(words);
        if (std::ranges::any_of(counts_, [](const Count& count) { return count.found > 0; }))
            throw InputError{"'{}' starts no flow, trigger or failure", first};
        if (first == "nodes") return set_nodes(words.take_count(2, kMaxHosts));
        if (Count* count = std::ranges::find(counts_, first, &Count::name); count != counts_.end()) {
            count->declared = words.take_count(0, kMaxFlows);
            count->line = line_;
        }
    }

    FlowList finish() {
        for (const auto& [name, declared, found, line] : counts_) {
            if (declared != found)
                throw LineError{line, "the header declares {} {}, and the file has {}", declared, name, found};
        }
        if (list_.flows.empty()) throw InputError{"it has no flows, such as 0->1 start 0 size 4096"};
        for (auto& [id, use] : triggers_) {
            count_causes(id, use);
            list_.triggers.push_back(std::move(use.trigger));
        }
        if (const std::optional<std::uint32_t> flow = flow_in_cycle(list_.triggers, list_.flows.size()))
            throw LineError{lines_[*flow], "this flow waits for itself, in a cycle of triggers, and could never start"};
        return std::move(list_);
    }

private:
    enum Counted : std::uint8_t { kFlows, kTriggers, kFailures };
    struct Count {
        std::string_view name;
        std::size_t declared = 0, found = 0, line = 0;
    };
    struct TriggerUse {
        std::size_t line;  // of its declaration, or else of its first use
        std::string kind;
        std::uint32_t count = 0;
        Trigger trigger;
    };

    void tally(Counted what) {
        Count& count = counts_[what];
        if (++count.found > kMaxFlows) throw InputError{"over the limit of {} {}", kMaxFlows, count.name};
        if (count.line == 0) count.line = line_;
    }

    void set_nodes(std::uint32_t nodes) {
        if (options_.sets_hosts) fabric_.hosts = nodes;
        if (nodes != fabric_.hosts)
            throw InputError{"it is for {} nodes, and the fabric has {} hosts", nodes, fabric_.hosts};
    }

    TriggerUse& trigger(std::uint32_t id) { return triggers_.try_emplace(id, TriggerUse{line_}).first->second; }

    Picoseconds start_of(std::string_view text) const {
        const double value = parse_number(text, 0, 1e18);
        if (!options_.start_unit && value >= kDoubtfulStart) {
            throw InputError{
                "the unit of start {} is in doubt: htsim's UEC simulator reads microseconds, and its generators write "
                "picoseconds. Give --start-unit us or --start-unit ps",
                text};
        }
        const auto start = value * std::chrono::duration<double, std::pico>{
                                       options_.start_unit.value_or(std::chrono::microseconds{1})};
        if (start > kLatestTime) throw InputError{"start {} is past the model's limit of 1h", text};
        return std::chrono::round<Picoseconds>(start);
    }

    void add_flow(std::string_view ends, Words& words) {
        tally(kFlows);
        const std::size_t arrow = ends.find("->");
        if (arrow == std::string_view::npos) throw InputError{"a flow starts with SRC->DST, without spaces"};
        const auto host = [](std::string_view text) {
            return static_cast<std::uint32_t>(parse_count(text, 0, UINT32_MAX));
        };
        const auto index = static_cast<std::uint32_t>(list_.flows.size());
        Flow flow{host(ends.substr(0, arrow)), host(ends.substr(arrow + 2))};
        std::string id;
        std::optional<std::string_view> start, size;
        bool waits = false, is_message = false;
        while (!words.empty()) {
            const std::string_view word = words.take();
            if (waits && (word == "start" || word == "trigger"))
                throw InputError{"a flow that waits for a trigger can have no {} after it", word};
            if (word == "id") {
                id = std::to_string(words.take_count(1));
            } else if (word == "size") {
                size = words.take();
            } else if (word == "start") {
                start = words.take();
            } else if (word == "trigger") {
                trigger(words.take_count(1)).trigger.waiters.push_back({index});
                waits = true;
            } else if (word == "send_done_trigger" || word == "recv_done_trigger") {
                trigger(words.take_count(1)).trigger.causes.push_back({index, word == "recv_done_trigger"});
            } else if (word == "msg") {
                is_message = true;
                if (words.number_follows()) words.take_count(1);
            } else if (word == "prio") {
                words.take_count(0);
            } else {
                throw InputError{"a flow has no '{}'", word};
            }
        }
        if (!size) throw InputError{"the flow has no size"};
        if (!start && !waits) throw InputError{"the flow has neither a start nor a trigger"};
        flow.bytes = parse_size(*size, kMaxFlowBytes);
        if (!waits) flow.start = start_of(*start);
        validate(flow, fabric_.hosts);
        if (const auto [first, is_new] = lines_by_id_.try_emplace(id, line_); !is_new && !id.empty() && !is_message)
            throw InputError{"line {} has the id {} too", first->second, id};
        list_.flows.push_back(flow);
        list_.ids.push_back(id);
        lines_.push_back(line_);
    }

    void add_trigger(Words& words) {
        tally(kTriggers);
        std::uint32_t id = 0, count = 0;
        std::vector<std::string_view> kinds;
        while (!words.empty()) {
            const std::string_view word = words.take();
            if (word == "id" || word == "count") {
                (word == "id" ? id : count) = words.take_count(1);
            } else if (word == "oneshot" || word == "multishot" || word == "barrier") {
                kinds.push_back(word);
            } else {
                throw InputError{"a trigger has no '{}'", word};
            }
        }
        if (id == 0 || kinds.size() != 1)
            throw InputError{"a trigger needs an id, and one of oneshot, multishot and barrier"};
        if ((kinds[0] == "barrier") != (count != 0))
            throw InputError{"a barrier needs a count, and no other trigger has one"};
        TriggerUse& use = trigger(id);
        if (!use.kind.empty()) throw InputError{"line {} declares trigger {} too", use.line, id};
        use = {line_, std::string{kinds[0]}, std::max(count, 1U), std::move(use.trigger)};
    }

    static void count_causes(std::uint32_t id, TriggerUse& use) {
        if (use.kind.empty()) throw LineError{use.line, "trigger {} is never declared", id};
        auto& [causes, waiters] = use.trigger;
        if (waiters.empty()) return;
        const bool one_by_one = use.kind == "multishot";
        for (std::uint32_t place = 0; place < waiters.size(); ++place)
            waiters[place].count = one_by_one ? place + 1 : use.count;
        const std::size_t needed = waiters.back().count;
        if (causes.size() == needed || (one_by_one && causes.size() > needed)) return;
        throw LineError{use.line,     "the {} trigger {} needs {} activation{}, and the flows give it {}",
                        use.kind,     id,
                        needed,       needed == 1 ? "" : "s",
                        causes.size()};
    }

    void add_failure(Words& words) {
        tally(kFailures);
        std::optional<std::uint32_t> spine, link;
        std::string_view type;
        while (!words.empty()) {
            const std::string_view word = words.take();
            if (word == "switch_type") {
                type = words.take();
            } else if (word == "switch_id" || word == "link_id") {
                (word == "link_id" ? link : spine) = words.take_count(0, kMaxLinks);
            } else {
                throw InputError{"a failure has no '{}'", word};
            }
        }
        if (type != "agg" || !spine || !link)
            throw InputError{
                "a failure needs switch_type AGG, a switch_id and a link_id; --link can fail any other link"};
        if (fabric_.cores == 0) throw InputError{"a failure is of a link to a core, and this fabric has no cores"};
        validate(fabric_);
        // This is htsim's numbering, although its switches are wired otherwise.
        const std::uint32_t core = *spine % fabric_.spines * fabric_.spines + *link;
        fabric_.changes.push_back({.spine = spine, .core = core, .member = 0, .loss = 1});
        validate(fabric_);
    }

    const MatrixOptions& options_;
    Fabric& fabric_;
    std::size_t line_ = 0;
    std::array<Count, 3> counts_{{{"connections"}, {"triggers"}, {"failures"}}};
    FlowList list_;
    std::vector<std::size_t> lines_;  // by flow
    std::map<std::string, std::size_t> lines_by_id_;
    std::map<std::uint32_t, TriggerUse> triggers_;
};

}  // namespace

FlowList parse_connection_matrix(std::string_view text, std::string_view name, const MatrixOptions& options,
                                 Fabric& fabric) {
    return naming_lines(name, [&] {
        Reader reader{options, fabric};
        for_each_line(text, [&](std::size_t number, std::string_view line) { reader.add(number, line); });
        return reader.finish();
    });
}

}  // namespace spindrift::apps::sim
