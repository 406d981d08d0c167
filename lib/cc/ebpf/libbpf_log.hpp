#pragma once

#include <bpf/libbpf.h>

#include <array>
#include <cstring>
#include <mutex>
#include <string>

namespace spindrift::cc::ebpf {

// Keeps libbpf's last warning about this thread's work, and passes on whatever other threads make it say.
class LibbpfLog {
public:
    LibbpfLog() {
        warning_ = &text_;
        previous_ = libbpf_set_print(print);
    }
    ~LibbpfLog() {
        libbpf_set_print(previous_);
        warning_ = nullptr;
    }

    const std::string& last_warning() const { return text_; }

private:
    __attribute__((format(printf, 2, 0))) static int print(libbpf_print_level level, const char* format,
                                                           va_list arguments) {
        if (warning_ == nullptr) return previous_ != nullptr ? previous_(level, format, arguments) : 0;
        if (level != LIBBPF_WARN) return 0;
        std::array<char, 256> line{};
        std::vsnprintf(line.data(), line.size(), format, arguments);
        warning_->assign(line.data(), std::strcspn(line.data(), "\n"));
        return 0;
    }

    static inline std::mutex one_at_a_time_;
    static inline libbpf_print_fn_t previous_ = nullptr;
    static inline thread_local std::string* warning_ = nullptr;
    std::scoped_lock<std::mutex> lock_{one_at_a_time_};
    std::string text_ = "libbpf cannot open it";
};

}  // namespace spindrift::cc::ebpf
