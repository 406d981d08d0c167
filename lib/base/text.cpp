#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.hpp"

namespace spindrift {
namespace {

struct Unit {
    std::string_view name;
    std::uint64_t scale;
};

constexpr std::array<Unit, 5> kSizeUnits{
    {{"TiB", 1ULL << 40}, {"GiB", 1U << 30}, {"MiB", 1U << 20}, {"KiB", 1U << 10}, {"", 1}}};
constexpr std::array<Unit, 6> kTimeUnits{{{"h", 3'600'000'000'000},
                                          {"min", 60'000'000'000},
                                          {"s", 1'000'000'000},
                                          {"ms", 1'000'000},
                                          {"us", 1'000},
                                          {"ns", 1}}};

struct Quantity {
    double amount;
    std::string unit;
};

std::optional<Quantity> split_quantity(std::string_view text) {
    text = trimmed(text);
    double amount = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), amount);
    if (error != std::errc{} || !std::isfinite(amount)) return std::nullopt;
    return Quantity{amount, lower_case(trimmed({end, text.end()}))};
}

std::string in_largest_unit(std::uint64_t amount, std::span<const Unit> units) {
    const auto exact = std::ranges::find_if(units, [&](const Unit& unit) { return amount % unit.scale == 0; });
    return amount == 0 ? "0" : fmt::format("{}{}", amount / exact->scale, exact->name);
}

}  // namespace

std::string lower_case(std::string_view text) {
    std::string lower{text};
    for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    return lower;
}

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
    const auto value = whole_number<std::uint64_t>(trimmed(text));
    if (value && *value >= least && *value <= most) return *value;
    throw InputError{"'{}' is not a whole number from {} to {}", text, least, most};
}

double parse_number(std::string_view text, double least, double most) {
    const std::optional<Quantity> quantity = split_quantity(text);
    if (!quantity || !quantity->unit.empty() || quantity->amount < least || quantity->amount > most) {
        throw InputError{"'{}' is not a number from {} to {}", text, least, most};
    }
    return quantity->amount;
}

std::uint64_t parse_size(std::string_view text, std::uint64_t most) {
    if (const std::optional<Quantity> quantity = split_quantity(text)) {
        for (const Unit& unit : kSizeUnits) {
            const std::string letter = lower_case(unit.name.substr(0, 1));
            const std::string& given = quantity->unit;
            if (given != lower_case(unit.name) && given != letter && given != letter + 'b') continue;
            const double bytes = quantity->amount * static_cast<double>(unit.scale);
            if (bytes < 0 || bytes != std::floor(bytes)) break;
            if (bytes >= 0x1p64 || static_cast<std::uint64_t>(bytes) > most) {
                throw InputError{"'{}' is over the limit of {} bytes", text, most};
            }
            return static_cast<std::uint64_t>(bytes);
        }
    }
    throw InputError{"'{}' is not a size such as 4096, 4K, 4KiB or 1MiB", text};
}

Duration parse_duration(std::string_view text) {
    constexpr double kLongest = 1e18;  // leaves room to add it to any clock reading
    if (const std::optional<Quantity> quantity = split_quantity(text)) {
        if (quantity->amount == 0 && quantity->unit.empty()) return Duration::zero();
        for (const Unit& unit : kTimeUnits) {
            if (unit.name != (quantity->unit == "µs" ? "us" : quantity->unit)) continue;
            const double nanoseconds = quantity->amount * static_cast<double>(unit.scale);
            if (nanoseconds >= 0 && nanoseconds <= kLongest) return Duration{std::llround(nanoseconds)};
        }
    }
    throw InputError{"'{}' is not a time such as 500ns, 50us, 10ms or 2s", text};
}

double parse_probability(std::string_view text) {
    const std::optional<Quantity> quantity = split_quantity(text);
    if (quantity && (quantity->unit.empty() || quantity->unit == "%")) {
        const double chance = quantity->unit.empty() ? quantity->amount : quantity->amount / 100;
        if (chance >= 0 && chance <= 1) return chance;
    }
    throw InputError{"'{}' is not a probability from 0 to 1, such as 0.05 or 5%", text};
}

bool parse_switch(std::string_view text) {
    constexpr std::array<std::string_view, 8> kWords{"off", "on", "false", "true", "no", "yes", "0", "1"};
    return parse_choice(text, kWords) % 2 == 1;
}

std::size_t parse_choice(std::string_view text, std::span<const std::string_view> choices) {
    const auto found = std::ranges::find(choices, normal_name(text), normal_name);
    if (found != choices.end()) return found - choices.begin();
    std::string all;
    for (const std::string_view choice : choices) all.append(all.empty() ? "" : ", ").append(choice);
    throw InputError{"'{}' is not one of {}; did you mean '{}'?", text, all, nearest_name(text, choices)};
}

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view kBlanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> parts;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find_first_of(separators), text.size());
        if (const auto part = trimmed(text.substr(0, end)); !part.empty()) parts.push_back(part);
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return parts;
}

std::string normal_name(std::string_view name) {
    std::string normal = lower_case(trimmed(name));
    std::ranges::replace(normal, '_', '-');
    return normal;
}

std::string format_size(std::uint64_t bytes) { return in_largest_unit(bytes, kSizeUnits); }

std::string format_duration(Duration duration) { return in_largest_unit(duration.count(), kTimeUnits); }

std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
    for (std::size_t i = 0; i <= a.size(); ++i) {
        for (std::size_t j = 0; j <= b.size(); ++j) {
            std::size_t& best = cost[i][j] = std::max(i, j);
            if (i == 0 || j == 0) continue;
            best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                best = std::min(best, cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost.back().back();
}

std::string_view nearest_name(std::string_view wrong, std::span<const std::string_view> names) {
    constexpr std::size_t kLongestCompared = 100;
    const std::string typed = lower_case(wrong.substr(0, kLongestCompared));
    // A name that was cut short, or run on, is as near as one with a single slip.
    const auto distance = [&](std::string_view name) {
        const std::string lower = lower_case(name);
        const std::size_t edits = edit_distance(typed, lower);
        const bool shares_stem =
            std::min(typed.size(), lower.size()) >= 4 && (lower.starts_with(typed) || typed.starts_with(lower));
        return std::pair{shares_stem ? std::min<std::size_t>(edits, 1) : edits, edits};
    };
    return names.empty() ? std::string_view{} : *std::ranges::min_element(names, {}, distance);
}

}  // namespace spindrift
