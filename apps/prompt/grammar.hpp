#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace spindrift::apps {

// The commands of a prompt. Letter case and extra blanks do not matter, and a '#' starts a comment.
class Grammar {
public:
    struct Rule {
        // Keywords in lower case, and last perhaps a word in capitals that stands for the rest of the line.
        std::string pattern;
        std::string help;
        std::function<void(const std::string& argument)> action;
        std::vector<std::string> suggestions{};  // for the argument
    };

    void add(Rule rule) { rules_.push_back(std::move(rule)); }

    // Runs the line's rule; a blank line has none. Throws InputError with a hint if no rule fits.
    void execute(std::string_view line) const;
    // The words that the last, unfinished word of the line may become.
    std::vector<std::string> completions(std::string_view line) const;
    std::string help() const;

private:
    std::string hint(std::span<const std::string_view> words) const;

    std::vector<Rule> rules_;
};

}  // namespace spindrift::apps
