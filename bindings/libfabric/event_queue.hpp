#pragma once

#include <condition_variable>
#include <deque>

#include "fabric.hpp"
#include "waiting.hpp"

namespace spindrift::libfabric {

// Carries the program's own events, the ends of joins, and those of insertions and registrations that it wants
// asynchronous.
class EventQueue final : public fid_eq, public Waitable {
public:
    using Handle = fid_eq;
    static fi_ops fid_calls;

    EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context);
    ~EventQueue() override { leave_set(); }

    void report(std::uint32_t event, const fi_eq_entry& entry) { push(event, &entry, sizeof entry, false); }
    void report(const fi_eq_err_entry& error) { push(0, &error, sizeof error, true); }

    bool has_news() override;
    int control(int command, void* argument) { return describe_wait(command, argument); }
    ssize_t read(std::uint32_t* event, void* buffer, std::size_t size, std::uint64_t flags);
    ssize_t read_error(fi_eq_err_entry* error, std::uint64_t flags);
    ssize_t read_blocking(std::uint32_t* event, void* buffer, std::size_t size, int timeout_ms, std::uint64_t flags);
    ssize_t write(std::uint32_t event, const void* buffer, std::size_t size, std::uint64_t flags);

private:
    struct Event {
        std::uint32_t kind;
        bool is_error;
        std::string bytes;
    };
    void push(std::uint32_t kind, const void* bytes, std::size_t size, bool is_error);

    Use<Fabric> fabric_;
    std::mutex mutex_;
    std::condition_variable filled_;
    std::deque<Event> events_;
};

}  // namespace spindrift::libfabric
