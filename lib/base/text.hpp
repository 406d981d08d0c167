#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace spindrift {

// Values as people type them. Letter case and surrounding blanks do not matter. Each throws InputError with a text
// that quotes the value and shows a good one; the caller adds whose value it was.
std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most);
double parse_number(std::string_view text, double least, double most);
std::uint64_t parse_size(std::string_view text, std::uint64_t most);  // 4096, 4K, 4KiB, 1.5MiB: all powers of 1024
Duration parse_duration(std::string_view text);                       // 50us, 1.5s
double parse_probability(std::string_view text);                      // 0.05, 5%
bool parse_switch(std::string_view text);                             // on, true, yes, 1 and their opposites
std::size_t parse_choice(std::string_view text, std::span<const std::string_view> choices);  // gives the index

// Nothing unless all of the text is one number that fits.
template <typename Number>
std::optional<Number> whole_number(std::string_view text, int base = 10) {
    Number value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    return error == std::errc{} && end == text.end() ? std::optional{value} : std::nullopt;
}

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, std::string_view separators);  // trimmed, none empty
std::string normal_name(std::string_view name);  // Peer_Timeout becomes peer-timeout

// The shortest exact forms that the functions above read back.
std::string format_size(std::uint64_t bytes);
std::string format_duration(Duration duration);

// The name that takes the fewest edits to reach, for "did you mean". Empty if there are none.
std::string_view nearest_name(std::string_view wrong, std::span<const std::string_view> names);
// Levenshtein's distance, with a swap of neighbours as one edit.
std::size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace spindrift
