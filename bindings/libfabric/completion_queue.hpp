#pragma once

#include "domain.hpp"
#include "waiting.hpp"

namespace spindrift::libfabric {

struct Completion {
    fi_cq_tagged_entry entry;  // each format is a prefix of this one
    fi_addr_t source;
    std::uint32_t overflow;
    std::uint16_t error;   // libfabric's
    std::uint16_t status;  // Spindrift's
};

// Successes and errors, in the order of their coming. It grows, since Open MPI asks for a hundred entries whatever
// is in flight.
class CompletionQueue final : public fid_cq, public Waitable {
public:
    using Handle = fid_cq;
    static fi_ops fid_calls;

    CompletionQueue(Domain& domain, fi_cq_attr& attributes, void* context);
    ~CompletionQueue() override { leave_set(); }

    Domain& domain() const { return *domain_; }

    // These four need the shared endpoint's lock. Posts wait for the reader once a queue is backed up.
    bool is_backed_up() const { return size() >= backlog_limit_; }
    std::uint64_t popped() const { return popped_; }
    std::uint64_t pushed() const { return popped_ + size(); }
    void push(const Completion& completion) noexcept {
        if (size() == ring_.size() && !grow()) [[unlikely]] {
            overrun_ = true;
            return;
        }
        ring_[(oldest_ + size()) & (ring_.size() - 1)] = completion;
        size_.store(size() + 1, std::memory_order_relaxed);
        announce();
    }

    bool has_news() override;
    int control(int command, void* argument) { return describe_wait(command, argument); }
    ssize_t read(void* entries, std::size_t count, fi_addr_t* sources);
    ssize_t read_blocking(void* entries, std::size_t count, fi_addr_t* sources, const void* condition, int timeout_ms);
    ssize_t read_error(fi_cq_err_entry* error, std::uint64_t flags);
    int signal();

private:
    std::size_t size() const { return size_.load(std::memory_order_relaxed); }
    bool grow() noexcept;
    ssize_t take(void* entries, std::size_t count, fi_addr_t* sources);
    void pop();

    Use<Domain> domain_;
    SharedEndpoint& shared_;
    std::size_t entry_size_;
    std::size_t backlog_limit_;
    std::vector<Completion> ring_;
    std::size_t oldest_ = 0;
    std::uint64_t popped_ = 0;
    std::atomic<std::size_t> size_{0};  // so that an empty queue is read without the lock
    bool overrun_ = false;
    std::atomic<bool> signalled_{false};
};

}  // namespace spindrift::libfabric
