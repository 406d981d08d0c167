#include "completion_queue.hpp"

#include <cstring>

#include "later_api.hpp"

namespace spindrift::libfabric {
namespace {

constexpr std::size_t kFirstCapacity = 64;
constexpr std::size_t kLeastBacklog = 1 << 16;
constexpr std::size_t kLargestSize = 1 << 22;
// Peers' writes with data come whether or not the program reads. This many backlogs of them overrun the queue.
constexpr std::size_t kBacklogsToOverrun = 16;

std::size_t entry_size_of(fi_cq_format& format) {
    if (format == FI_CQ_FORMAT_UNSPEC) format = FI_CQ_FORMAT_CONTEXT;
    switch (format) {
        case FI_CQ_FORMAT_CONTEXT: return sizeof(fi_cq_entry);
        case FI_CQ_FORMAT_MSG: return sizeof(fi_cq_msg_entry);
        case FI_CQ_FORMAT_DATA: return sizeof(fi_cq_data_entry);
        case FI_CQ_FORMAT_TAGGED: return sizeof(fi_cq_tagged_entry);
        default: throw Failure{FI_ENOSYS, "there is no such format of completion"};
    }
}

ssize_t read_plain(CompletionQueue& queue, void* entries, std::size_t count) {
    return queue.read(entries, count, nullptr);
}

ssize_t read_plain_blocking(CompletionQueue& queue, void* entries, std::size_t count, const void* condition,
                            int timeout_ms) {
    return queue.read_blocking(entries, count, nullptr, condition, timeout_ms);
}

const char* describe(CompletionQueue& /*queue*/, int status, const void* /*data*/, char* buffer, std::size_t size) {
    constexpr int kBeyondStatuses = 63;
    const auto known = static_cast<spindrift_status>(std::min<unsigned>(status, kBeyondStatuses));
    return hand_over(spindrift_status_text(known), buffer, size);
}

fi_ops_cq calls{.size = sizeof calls,
                .read = entry<read_plain>,
                .readfrom = entry<&CompletionQueue::read>,
                .readerr = entry<&CompletionQueue::read_error>,
                .sread = entry<read_plain_blocking>,
                .sreadfrom = entry<&CompletionQueue::read_blocking>,
                .signal = entry<&CompletionQueue::signal>,
                .strerror = entry<describe>};

}  // namespace

fi_ops CompletionQueue::fid_calls = fid_calls_of<CompletionQueue>();

CompletionQueue::CompletionQueue(Domain& domain, fi_cq_attr& attributes, void* context)
    : fid_cq{{FI_CLASS_CQ, context, &fid_calls}, &calls},
      Waitable{attributes.wait_obj, attributes.wait_set},
      domain_{domain},
      shared_{domain.shared()},
      entry_size_{entry_size_of(attributes.format)},
      backlog_limit_{std::max(attributes.size, kLeastBacklog)},
      ring_(kFirstCapacity) {
    require_flags_within(attributes.flags, FI_AFFINITY, "fi_cq_open");
    if (attributes.size > kLargestSize) {
        throw Failure{FI_EINVAL, "a completion queue holds at most {} entries", kLargestSize};
    }
    if (sleeps_outside()) domain.start_pump();
    join_set();
}

bool CompletionQueue::grow() noexcept {
    if (ring_.size() >= kBacklogsToOverrun * backlog_limit_) return false;
    std::rotate(ring_.begin(), ring_.begin() + static_cast<std::ptrdiff_t>(std::exchange(oldest_, 0)), ring_.end());
    try {
        ring_.resize(2 * ring_.size());
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

void CompletionQueue::pop() {
    ++popped_;
    oldest_ = (oldest_ + 1) & (ring_.size() - 1);
    size_.store(size() - 1, std::memory_order_relaxed);
    if (overrun_) [[unlikely]] {
        overrun_ = false;
        push({.source = FI_ADDR_NOTAVAIL, .error = FI_EOVERRUN, .status = SPINDRIFT_LIMIT_REACHED});
    }
}

ssize_t CompletionQueue::take(void* entries, std::size_t count, fi_addr_t* sources) {
    if (size() == 0) return -FI_EAGAIN;
    const auto locked = shared_.lock();
    std::size_t taken = 0;
    for (; taken < count && size() != 0 && ring_[oldest_].error == 0; ++taken) {
        std::memcpy(static_cast<std::byte*>(entries) + taken * entry_size_, &ring_[oldest_].entry, entry_size_);
        if (sources != nullptr) sources[taken] = ring_[oldest_].source;
        pop();
    }
    if (taken != 0) return static_cast<ssize_t>(taken);
    if (size() == 0) return -FI_EAGAIN;
    return ring_[oldest_].error != 0 ? -FI_EAVAIL : 0;
}

ssize_t CompletionQueue::read(void* entries, std::size_t count, fi_addr_t* sources) {
    if (size() == 0 || count == 0) shared_.poll();
    return take(entries, count, sources);
}

ssize_t CompletionQueue::read_blocking(void* entries, std::size_t count, fi_addr_t* sources, const void* /*condition*/,
                                       int timeout_ms) {
    require_blocking();
    ssize_t result = -FI_EAGAIN;
    shared_.await(
        timeout_ms,
        [&] {
            result = take(entries, count, sources);
            return result != -FI_EAGAIN || signalled_.exchange(false);
        },
        [] { return true; });
    return result;
}

ssize_t CompletionQueue::read_error(fi_cq_err_entry* error, std::uint64_t /*flags*/) {
    const auto locked = shared_.lock();
    const Completion& oldest = ring_[oldest_];
    if (size() == 0 || oldest.error == 0) return -FI_EAGAIN;
    std::memcpy(&required(error), &oldest.entry, sizeof oldest.entry);
    error->olen = oldest.overflow;
    error->err = oldest.error;
    error->prov_errno = oldest.status;
    // The buffer for error data stays the caller's, and an old program's structure ends with it.
    if (domain_->api_version() < FI_VERSION(1, 5) || std::exchange(error->err_data_size, 0) == 0)
        error->err_data = nullptr;
    if (domain_->api_version() >= FI_VERSION(1, 20))
        std::memcpy(reinterpret_cast<std::byte*>(error) + later::kErrorSourceAt, &oldest.source, sizeof oldest.source);
    pop();
    return 1;
}

int CompletionQueue::signal() {
    require_blocking();
    const auto locked = shared_.lock();
    signalled_ = true;
    shared_.wake_waiters();
    announce();
    return 0;
}

bool CompletionQueue::has_news() {
    if (size() == 0) shared_.poll();
    const auto locked = shared_.lock();
    return size() != 0;
}

}  // namespace spindrift::libfabric
