// How a program sleeps until a queue or a counter has news: descriptors, wait sets and poll sets.
#pragma once

#include <mutex>
#include <vector>

#include "object.hpp"

namespace spindrift::libfabric {

class Domain;
class Fabric;
class WaitSet;

// The part that completion queues, counters, event queues and wait sets have in common.
class Waitable : public Shared {
public:
    // Null if the handle is of another class, or another provider's.
    static Waitable* behind(fid* handle);

    // Whether there is something to read. Makes progress.
    virtual bool has_news() = 0;
    // fi_trywait: true if the descriptor will turn readable with the next news, and there are none now.
    bool prepare_to_sleep();

protected:
    Waitable(fi_wait_obj kind, fid_wait* set);
    virtual ~Waitable();
    // A set looks at its members from other threads, so it may know only those that are whole.
    void join_set();
    void leave_set();

    // Whether the program may sleep outside our calls, so that another thread has to make progress.
    bool sleeps_outside() const { return descriptor_ >= 0 || set_; }
    void require_blocking() const;
    int describe_wait(int command, void* argument) const;
    int descriptor() const { return descriptor_; }

    void announce() noexcept {
        if (sleeps_outside()) [[unlikely]]
            raise();
    }

private:
    void raise() noexcept;

    fi_wait_obj kind_;
    int descriptor_ = -1;
    std::atomic<bool> raised_{false};  // saves a system call for each further entry
    Use<WaitSet> set_;
};

class WaitSet final : public fid_wait, public Waitable {
public:
    using Handle = fid_wait;
    static fi_ops fid_calls;

    WaitSet(Fabric& fabric, const fi_wait_attr& attributes);
    ~WaitSet() override;

    bool has_news() override;
    int control(int command, void* argument) { return describe_wait(command, argument); }
    int wait(int timeout_ms);

private:
    friend Waitable;

    Use<Fabric> fabric_;
    std::mutex mutex_;
    std::vector<Waitable*> members_;
};

class PollSet final : public fid_poll {
public:
    using Handle = fid_poll;
    static fi_ops fid_calls;

    PollSet(Domain& domain, const fi_poll_attr& attributes);
    ~PollSet();

    int poll(void** contexts, int count);
    int add(struct fid* member, std::uint64_t flags);
    int remove(struct fid* member, std::uint64_t flags);

private:
    struct Member {
        struct fid* handle;
        Use<Waitable> object;
    };

    Use<Domain> domain_;
    std::mutex mutex_;
    std::vector<Member> members_;
    std::size_t next_ = 0;
};

}  // namespace spindrift::libfabric
