#include "apps/prompt/grammar.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "apps/frame/readable.hpp"
#include "apps/frame/table.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

using Words = std::vector<std::string_view>;

constexpr std::size_t kLongestLine = 4096;
constexpr std::size_t kLongestQuote = 60;

Words words_of(std::string_view line) {
    Words words = split(line, " \t\r\n");
    words.erase(std::ranges::find_if(words, [](std::string_view word) { return word.starts_with('#'); }), words.end());
    return words;
}

// As it stood in the line, blanks included.
std::string_view stretch_of(std::span<const std::string_view> words) {
    return words.empty() ? std::string_view{} : std::string_view{words.front().begin(), words.back().end()};
}

struct Pattern {
    explicit Pattern(const Grammar::Rule& rule) : keywords{split(rule.pattern, " ")} {
        takes_argument = lower_case(keywords.back()) != keywords.back();
        if (takes_argument) keywords.pop_back();
    }

    // How many words at the start are the keywords.
    std::size_t agreement(std::span<const std::string_view> words) const {
        return std::ranges::mismatch(keywords, words, {}, {}, normal_name).in1 - keywords.begin();
    }

    Words keywords;
    bool takes_argument;
};

}  // namespace

void Grammar::execute(std::string_view line) const {
    if (line.size() > kLongestLine) throw InputError{fmt::format("a line has at most {} bytes", kLongestLine)};
    const Words words = words_of(line);
    if (words.empty()) return;
    for (const Rule& rule : rules_) {
        const Pattern pattern{rule};
        if (pattern.agreement(words) < pattern.keywords.size()) continue;
        const std::string_view argument = stretch_of(std::span{words}.subspan(pattern.keywords.size()));
        if (pattern.takes_argument != argument.empty()) return rule.action(std::string{argument});
    }
    throw InputError{fmt::format("'{}' is not a command. {} Type help for the list.",
                                 printable(stretch_of(words).substr(0, kLongestQuote)), hint(words))};
}

std::string Grammar::hint(std::span<const std::string_view> words) const {
    const auto distance = [words](const Rule& rule) {
        const Pattern pattern{rule};
        std::size_t edits = 0;
        for (std::size_t i = 0; i < std::min(words.size(), pattern.keywords.size()); ++i) {
            edits += edit_distance(normal_name(words[i].substr(0, kLongestQuote)), pattern.keywords[i]);
        }
        const bool leaves_words_over = !pattern.takes_argument && words.size() > pattern.keywords.size();
        return std::pair{edits, leaves_words_over};
    };
    return fmt::format("Did you mean '{}'?", std::ranges::min_element(rules_, {}, distance)->pattern);
}

std::vector<std::string> Grammar::completions(std::string_view line) const {
    const std::size_t start = line.find_last_of(" \t") + 1;
    const Words finished = words_of(line.substr(0, start));
    const std::string begun = lower_case(line.substr(start));
    std::vector<std::string> found;
    const auto offer = [&](std::string_view word) {
        if (word.starts_with(begun) && std::ranges::count(found, word) == 0) found.emplace_back(word);
    };
    for (const Rule& rule : rules_) {
        const Pattern pattern{rule};
        if (pattern.agreement(finished) < finished.size()) continue;
        if (finished.size() < pattern.keywords.size()) {
            offer(pattern.keywords[finished.size()]);
        } else {
            std::ranges::for_each(rule.suggestions, offer);
        }
    }
    return found;
}

std::string Grammar::help() const {
    Table table;
    for (const Rule& rule : rules_) table.add({"", rule.pattern, rule.help});
    return table.to_string();
}

}  // namespace spindrift::apps
