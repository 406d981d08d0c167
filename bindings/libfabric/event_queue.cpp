#include "event_queue.hpp"

#include <cstring>

namespace spindrift::libfabric {
namespace {

const char* describe(EventQueue& /*queue*/, int code, const void* /*data*/, char* buffer, std::size_t size) {
    return hand_over(fi_strerror(code), buffer, size);
}

fi_ops_eq calls{.size = sizeof calls,
                .read = entry<&EventQueue::read>,
                .readerr = entry<&EventQueue::read_error>,
                .write = entry<&EventQueue::write>,
                .sread = entry<&EventQueue::read_blocking>,
                .strerror = entry<describe>};

}  // namespace

fi_ops EventQueue::fid_calls = fid_calls_of<EventQueue>();

EventQueue::EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context)
    : fid_eq{{FI_CLASS_EQ, context, &fid_calls}, &calls},
      Waitable{attributes.wait_obj, attributes.wait_set},
      fabric_{fabric} {
    require_flags_within(attributes.flags, FI_WRITE | FI_AFFINITY, "fi_eq_open");
    join_set();
}

void EventQueue::push(std::uint32_t kind, const void* bytes, std::size_t size, bool is_error) {
    const std::scoped_lock lock{mutex_};
    events_.push_back({kind, is_error, {static_cast<const char*>(bytes), size}});
    filled_.notify_all();
    announce();
}

bool EventQueue::has_news() {
    const std::scoped_lock lock{mutex_};
    return !events_.empty();
}

ssize_t EventQueue::read(std::uint32_t* event, void* buffer, std::size_t size, std::uint64_t flags) {
    const std::scoped_lock lock{mutex_};
    if (events_.empty()) return -FI_EAGAIN;
    const Event& oldest = events_.front();
    if (oldest.is_error) return -FI_EAVAIL;
    if (buffer == nullptr) size = 0;  // the program wants only the kind
    if (buffer != nullptr && size < oldest.bytes.size()) return -FI_ETOOSMALL;
    if (event != nullptr) *event = oldest.kind;
    const auto copied = static_cast<ssize_t>(oldest.bytes.copy(static_cast<char*>(buffer), size));
    if ((flags & FI_PEEK) == 0) events_.pop_front();
    return copied;
}

ssize_t EventQueue::read_error(fi_eq_err_entry* error, std::uint64_t flags) {
    const std::scoped_lock lock{mutex_};
    if (events_.empty() || !events_.front().is_error) return -FI_EAGAIN;
    // The buffer for error data stays the caller's, and an old program's structure ends with it.
    std::memcpy(&required(error), events_.front().bytes.data(), offsetof(fi_eq_err_entry, err_data));
    if (fabric_->api_version < FI_VERSION(1, 5) || std::exchange(error->err_data_size, 0) == 0)
        error->err_data = nullptr;
    if ((flags & FI_PEEK) == 0) events_.pop_front();
    return sizeof *error;
}

ssize_t EventQueue::read_blocking(std::uint32_t* event, void* buffer, std::size_t size, int timeout_ms,
                                  std::uint64_t flags) {
    require_blocking();
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{timeout_ms};
    const auto is_filled = [this] { return !events_.empty(); };
    for (;;) {
        if (const ssize_t result = read(event, buffer, size, flags); result != -FI_EAGAIN) return result;
        std::unique_lock lock{mutex_};
        if (timeout_ms < 0) {
            filled_.wait(lock, is_filled);
        } else if (!filled_.wait_until(lock, end, is_filled)) {
            return -FI_EAGAIN;
        }
    }
}

ssize_t EventQueue::write(std::uint32_t event, const void* buffer, std::size_t size, std::uint64_t flags) {
    require_flags_within(flags, 0, "fi_eq_write");
    push(event, &required(static_cast<const char*>(buffer)), size, false);
    return static_cast<ssize_t>(size);
}

}  // namespace spindrift::libfabric
