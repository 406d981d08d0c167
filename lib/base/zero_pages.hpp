#pragma once

#include <sys/mman.h>

#include <memory>
#include <type_traits>

namespace spindrift {

// A large object that starts as all zero bytes. Only the pages that are used cost memory and time, which calloc does
// not promise.
template <typename T>
class ZeroPages {
public:
    ZeroPages() {
        static_assert(std::is_trivially_copyable_v<T>);
        void* const pages = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) throw std::bad_alloc{};
        object_.reset(static_cast<T*>(pages));
    }

    T& operator*() const { return *object_; }
    T* operator->() const { return object_.get(); }
    auto& operator[](std::size_t index) const { return (*object_)[index]; }

private:
    struct Unmap {
        void operator()(T* object) const { munmap(object, sizeof(T)); }
    };

    std::unique_ptr<T, Unmap> object_;
};

}  // namespace spindrift
