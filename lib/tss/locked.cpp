#include "tss/locked.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <cassert>
#include <cstring>
#include <mutex>
#include <new>
#include <span>
#include <utility>
#include <vector>

namespace spindrift::tss {
namespace {

constexpr std::size_t kLine = 64;
constexpr std::size_t kMostLines = 32;
constexpr std::size_t kChunk = 16 << 10;

// All keys of the process share pages, because the limit on locked memory can be as low as 64 KiB.
struct Arena {
    struct Free {
        Free* next;
    };

    // Never destroyed: a static node closes after main().
    static Arena& only() {
        static auto* const arena = new Arena;
        return *arena;
    }

    // A child inherits the pages, but not their locks.
    Arena() {
        pthread_atfork([] { only().mutex.lock(); }, [] { only().mutex.unlock(); },
                       [] {
                           for (void* chunk : only().chunks) only().lock_pages(chunk);
                           only().mutex.unlock();
                       });
    }

    // Not mlock(), which the sanitizers turn into nothing.
    void lock_pages(void* chunk) { all_locked &= mlock2(chunk, kChunk, 0) == 0; }

    std::mutex mutex;
    std::array<Free*, kMostLines + 1> free{};  // by size, in lines
    std::span<std::byte> unused;
    std::vector<void*> chunks;
    bool all_locked = true;
};

}  // namespace

LockedBytes::LockedBytes(std::size_t size) : size_{(size + kLine - 1) / kLine * kLine} {
    Arena& arena = Arena::only();
    const std::scoped_lock lock{arena.mutex};
    if (Arena::Free*& first = arena.free.at(size_ / kLine); first != nullptr) {
        data_ = reinterpret_cast<std::byte*>(first);
        first = std::exchange(first->next, nullptr);
        return;
    }
    if (arena.unused.size() < size_) {
        void* const chunk = mmap(nullptr, kChunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (chunk == MAP_FAILED || madvise(chunk, kChunk, MADV_DONTDUMP) != 0) throw std::bad_alloc{};
        arena.lock_pages(arena.chunks.emplace_back(chunk));
        arena.unused = {static_cast<std::byte*>(chunk), kChunk};
    }
    data_ = std::exchange(arena.unused, arena.unused.subspan(size_)).data();
}

LockedBytes::LockedBytes(const LockedBytes& other) : LockedBytes{other.size_} { *this = other; }

LockedBytes& LockedBytes::operator=(const LockedBytes& other) {
    assert(size_ == other.size_);
    if (this != &other) std::memcpy(data_, other.data_, size_);
    return *this;
}

LockedBytes::~LockedBytes() {
    explicit_bzero(data_, size_);
    const std::scoped_lock lock{Arena::only().mutex};
    Arena::Free*& first = Arena::only().free[size_ / kLine];
    first = new (data_) Arena::Free{first};
}

bool keys_are_locked() {
    const std::scoped_lock lock{Arena::only().mutex};
    return Arena::only().all_locked;
}

}  // namespace spindrift::tss
