#pragma once

#include <functional>
#include <utility>

namespace spindrift {

// Owns a descriptor that fork() closes in the child, where this object then owns nothing. So a child holds none of its
// parent's addresses. Open it close-on-exec as well: posix_spawn() and vfork() run no fork handlers.
class CloseOnForkDescriptor {
public:
    CloseOnForkDescriptor() = default;
    // No thread can fork while `open` runs, so it must not block. If it returns a negative number, errno is kept.
    explicit CloseOnForkDescriptor(const std::function<int()>& open);
    // For one that a library opened, and will close once this object has gone. It is made close-on-exec too.
    static CloseOnForkDescriptor borrow(int number);
    CloseOnForkDescriptor(CloseOnForkDescriptor&& other) noexcept
        : number_{std::exchange(other.number_, -1)}, forks_{other.forks_}, borrowed_{other.borrowed_} {}
    CloseOnForkDescriptor& operator=(CloseOnForkDescriptor other) noexcept {
        std::swap(number_, other.number_);
        std::swap(forks_, other.forks_);
        std::swap(borrowed_, other.borrowed_);
        return *this;
    }
    ~CloseOnForkDescriptor();

    int get() const;
    explicit operator bool() const { return get() >= 0; }

private:
    int number_ = -1;
    unsigned forks_ = 0;
    bool borrowed_ = false;
};

}  // namespace spindrift
