#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {

using Sizes = std::vector<std::uint64_t>;

// "4K", a list such as "8,64,4K", or a range such as "8..1MiB", which doubles.
inline Sizes parse_sizes(std::string_view text, std::uint64_t most) {
    Sizes sizes;
    for (const std::string_view item : split(text, ",;")) {
        const std::size_t dots = item.find("..");
        const std::uint64_t first = parse_size(item.substr(0, dots), most);
        const std::uint64_t last = dots == item.npos ? first : parse_size(item.substr(dots + 2), most);
        if (last < first) throw InputError{fmt::format("'{}' runs backwards; put the smaller size first", item)};
        for (std::uint64_t size = first; size < last; size = std::max<std::uint64_t>(1, 2 * size))
            sizes.push_back(size);
        sizes.push_back(last);
    }
    if (sizes.empty()) throw InputError{fmt::format("'{}' is not a size such as 4096, 4K, 4KiB or 1MiB", text)};
    return sizes;
}

}  // namespace spindrift::apps
