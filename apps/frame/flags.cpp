#include <fmt/core.h>

#include <algorithm>

#include "apps/frame/command.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {

Flags::Flag& Flags::custom(std::string name, std::string value_name, Reader read, std::string help) {
    Flag& flag = flags_.emplace_back();
    flag.required = !name.starts_with('-');
    flag.name = std::move(name);
    flag.value_name = std::move(value_name);
    flag.help = std::move(help);
    flag.read = std::move(read);
    return flag;
}

Flags::Flag& Flags::toggle(std::string name, bool& target, std::string help) {
    const auto read = [&target](const std::string& text) { target = text.empty() || parse_switch(text); };
    return custom(std::move(name), "", read, std::move(help));
}

Flags::Flag& Flags::text(std::string name, std::string& target, std::string value_name, std::string help) {
    const auto read = [&target](const std::string& text) {
        // An unset shell variable must not pass for a flag that was left out.
        if (text.empty()) throw InputError{"the value is empty"};
        target = text;
    };
    Flag& flag = custom(std::move(name), std::move(value_name), read, std::move(help));
    flag.default_text = target;
    return flag;
}

Flags::Flag& Flags::choice(std::string name, std::string& target, std::vector<std::string_view> choices,
                           const std::string& help) {
    std::string list;
    for (const std::string_view word : choices) list += fmt::format("{}{}", list.empty() ? "" : ", ", word);
    Flag& flag = text(std::move(name), target, "NAME", fmt::format("{}: {}", help, list));
    flag.choices = choices;
    flag.read = [&target, list, choices = std::move(choices)](const std::string& text) {
        if (std::ranges::find(choices, text) == choices.end()) {
            throw InputError{
                fmt::format("'{}' is not one of {}. Did you mean '{}'?", text, list, nearest_name(text, choices))};
        }
        target = text;
    };
    return flag;
}

Flags::Flag& Flags::number(std::string name, double& target, double least, double most, std::string help) {
    const auto read = [&target, least, most](const std::string& text) { target = parse_number(text, least, most); };
    Flag& flag = custom(std::move(name), "NUMBER", read, std::move(help));
    if (target >= least) flag.default_text = fmt::format("{}", target);
    return flag;
}

Flags::Flag& Flags::size(std::string name, std::uint64_t& target, std::uint64_t most, std::string help) {
    const auto read = [&target, most](const std::string& text) { target = parse_size(text, most); };
    Flag& flag = custom(std::move(name), "SIZE", read, std::move(help));
    flag.default_text = format_size(target);
    return flag;
}

Flags::Flag& Flags::time(std::string name, Duration& target, std::string help) {
    const auto read = [&target](const std::string& text) { target = parse_duration(text); };
    Flag& flag = custom(std::move(name), "TIME", read, std::move(help));
    flag.default_text = format_duration(target);
    return flag;
}

Flags::Flag& Flags::seconds(std::string name, Duration& target, std::string help) {
    using Seconds = std::chrono::duration<double>;
    const auto read = [&target](const std::string& text) {
        target = text.ends_with('s') || text.ends_with("min") || text.ends_with('h')
                     ? parse_duration(text)
                     : std::chrono::round<Duration>(Seconds{parse_number(text, 0, 1e9)});
        if (target == Duration{0})
            throw InputError{fmt::format("'{}' is too short; give a time above zero, such as 0.5", text)};
    };
    Flag& flag = custom(std::move(name), "SECONDS", read, std::move(help));
    if (target > Duration{0}) flag.default_text = fmt::format("{}", Seconds{target}.count());
    return flag;
}

Flags::Flag& Flags::whole_number(std::string name, std::function<void(std::uint64_t)> store, std::uint64_t fallback,
                                 std::uint64_t least, std::uint64_t most, std::string help) {
    auto read = [store = std::move(store), least, most](const std::string& text) {
        store(parse_count(text, least, most));
    };
    Flag& flag = custom(std::move(name), "N", std::move(read), std::move(help));
    if (fallback >= least) flag.default_text = std::to_string(fallback);
    return flag;
}

}  // namespace spindrift::apps
