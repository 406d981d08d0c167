#pragma once

#include <string>
#include <string_view>

namespace spindrift::apps {

// Figures for a glance: three significant digits and a unit.
std::string readable_count(double count);             // 1.25 M
std::string readable_time(double nanoseconds);        // 12.5 us
std::string readable_round_trip(double nanoseconds);  // zero stands for one that is not yet measured
std::string readable_bytes(double bytes);             // 64 KiB
std::string readable_bit_rate(double bits_per_second);
std::string readable_share(double share);  // 0.125 is 12.5 %

// Someone else's text, made safe to show: control characters and bytes that are not UTF-8 become \xNN.
std::string printable(std::string_view text);

}  // namespace spindrift::apps
