#include "tss/counter_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <array>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "tss/keygen.hpp"

namespace spindrift::tss {

// The file holds the first free value, in decimal. A new one starts at random, in case an earlier one was lost.
std::uint64_t reserve_counters(const std::string& path) {
    const auto unusable = [&] {
        return InputError{"cannot record nonces in {}: {}. Set counter-file to a file that lasts as long as the key",
                          path, error_text()};
    };
    const Descriptor file{::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600)};
    std::array<char, 64> text{};
    const ssize_t size =
        file && ::flock(file.get(), LOCK_EX) == 0 ? ::pread(file.get(), text.data(), text.size(), 0) : -1;
    if (size < 0) throw unusable();

    const std::optional<std::uint64_t> first =
        size == 0 ? draw_secret() >> (65 - kCounterBits)
                  : whole_number<std::uint64_t>(trimmed({text.data(), static_cast<std::size_t>(size)}));
    if (!first || *first > (std::uint64_t{1} << kCounterBits) - kReservedCounters) {
        throw InputError{"the counter file {} is {}: replace the key, and then remove that file", path,
                         first ? "used up" : "damaged"};
    }
    const std::string next = fmt::format("{:<{}}\n", *first + kReservedCounters, text.size() - 1);
    const bool recorded =
        ::pwrite(file.get(), next.data(), next.size(), 0) == std::ssize(next) && ::fsync(file.get()) == 0;
    if (!recorded) throw unusable();
    ::flock(file.get(), LOCK_UN);  // a child that was forked meanwhile would keep it
    return *first;
}

}  // namespace spindrift::tss
