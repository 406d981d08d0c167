#include "object.hpp"

namespace spindrift::libfabric {

void log(fi_log_level level, std::string_view line) {
    if (fi_log_enabled(&provider, level, FI_LOG_CORE) == 0) return;
    fi_log(&provider, level, FI_LOG_CORE, kProviderName, 0, "%.*s\n", static_cast<int>(line.size()), line.data());
}

int report_exception() noexcept {
    try {
        throw;
    } catch (const Failure& failure) {
        log(FI_LOG_WARN, failure.what());
        return -failure.code();
    } catch (const std::bad_alloc&) {
        return -FI_ENOMEM;
    } catch (const std::exception& error) {
        log(FI_LOG_WARN, error.what());
        return -FI_EOTHER;
    }
}

void require_flags_within(std::uint64_t flags, std::uint64_t known, std::string_view call) {
    if ((flags & ~known) != 0) throw Failure{FI_EBADFLAGS, "{} does not take the flags {:#x}", call, flags & ~known};
}

}  // namespace spindrift::libfabric
