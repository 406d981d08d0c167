#include "apps/frame/readable.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <initializer_list>

#include "base/text.hpp"

namespace spindrift::apps {
namespace {

std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
    if (!std::isfinite(value)) return "-";
    if (value == 0) return "0";
    const auto* unit = units.begin();
    for (; std::abs(value) >= step - 0.5 && unit + 1 != units.end(); ++unit) value /= step;
    const std::string digits = std::abs(value) >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
    return std::string{trimmed(fmt::format("{} {}", digits, *unit))};
}

// The bytes of the first character, or zero if it is not one to show.
std::size_t printable_length(std::string_view text) {
    const auto first = static_cast<unsigned char>(text[0]);
    const auto length = static_cast<std::size_t>(std::countl_one(first));
    if (length == 0) return first >= ' ' && first != 0x7f ? 1 : 0;
    if (length == 1 || length > 4 || length > text.size()) return 0;
    char32_t code = first & 0x7fU >> length;
    for (const char next : text.substr(1, length - 1)) {
        if ((next & 0xc0) != 0x80) return 0;
        code = code << 6 | (next & 0x3fU);
    }
    const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;  // below 0xa0 are more controls
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    const bool turns_text_round = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code >= least && code <= 0x10ffff && !surrogate && !turns_text_round ? length : 0;
}

}  // namespace

std::string readable_count(double count) { return scaled(count, 1000, {"", "k", "M", "G", "T"}); }
std::string readable_time(double nanoseconds) { return scaled(nanoseconds, 1000, {"ns", "us", "ms", "s"}); }
std::string readable_round_trip(double nanoseconds) { return readable_time(nanoseconds == 0 ? NAN : nanoseconds); }
std::string readable_bytes(double bytes) { return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"}); }
std::string readable_share(double share) { return scaled(std::round(share * 1e4) / 100, 1000, {"%"}); }

std::string readable_bit_rate(double bits_per_second) {
    return scaled(bits_per_second, 1000, {"b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"});
}

std::string printable(std::string_view text) {
    std::string shown;
    while (!text.empty()) {
        const std::size_t length = printable_length(text);
        shown += length > 0 ? text.substr(0, length) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
        text.remove_prefix(length > 0 ? length : 1);
    }
    return shown;
}

}  // namespace spindrift::apps
