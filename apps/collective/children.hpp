#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

namespace spindrift::apps {

// Copies of this process, which must not have opened a node yet. None outlives it.
class Children {
public:
    Children() = default;
    Children(const Children&) = delete;
    Children& operator=(const Children&) = delete;
    ~Children();  // interrupts those that are left, and waits for them

    void start(const std::function<int()>& main);
    int wait();  // for all, passing an interrupt on; gives the worst exit status

private:
    std::vector<pid_t> running_;
};

}  // namespace spindrift::apps
