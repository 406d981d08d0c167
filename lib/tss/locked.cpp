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
class Arena {
public:
    // Never destroyed: a static node closes after main().
    static Arena& only() {
        static auto* const arena = new Arena;
        return *arena;
    }

    std::byte* take(std::size_t size) {
        const std::scoped_lock lock{mutex_};
        if (Free*& first = free_.at(size / kLine); first != nullptr) {
            Free* const block = std::exchange(first, first->next);
            block->next = nullptr;
            return reinterpret_cast<std::byte*>(block);
        }
        if (unused_.size() < size) add_chunk();
        return std::exchange(unused_, unused_.subspan(size)).data();
    }

    void give_back(std::byte* block, std::size_t size) {
        explicit_bzero(block, size);
        const std::scoped_lock lock{mutex_};
        Free*& first = free_[size / kLine];
        first = new (block) Free{first};
    }

    bool all_locked() {
        const std::scoped_lock lock{mutex_};
        return all_locked_;
    }

private:
    struct Free {
        Free* next;
    };

    // A child inherits the pages, but not their locks.
    Arena() {
        pthread_atfork([] { only().mutex_.lock(); }, [] { only().mutex_.unlock(); },
                       [] {
                           for (void* chunk : only().chunks_) only().lock_pages(chunk);
                           only().mutex_.unlock();
                       });
    }

    void add_chunk() {
        void* const chunk = mmap(nullptr, kChunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (chunk == MAP_FAILED || madvise(chunk, kChunk, MADV_DONTDUMP) != 0) throw std::bad_alloc{};
        lock_pages(chunks_.emplace_back(chunk));
        unused_ = {static_cast<std::byte*>(chunk), kChunk};
    }

    // Not mlock(), which the sanitizers turn into nothing.
    void lock_pages(void* chunk) { all_locked_ &= mlock2(chunk, kChunk, 0) == 0; }

    std::mutex mutex_;
    std::array<Free*, kMostLines + 1> free_{};  // by size, in lines
    std::span<std::byte> unused_;
    std::vector<void*> chunks_;
    bool all_locked_ = true;
};

}  // namespace

LockedBytes::LockedBytes(std::size_t size)
    : size_{(size + kLine - 1) / kLine * kLine}, data_{Arena::only().take(size_)} {}

LockedBytes::LockedBytes(const LockedBytes& other) : LockedBytes{other.size_} { *this = other; }

LockedBytes& LockedBytes::operator=(const LockedBytes& other) {
    assert(size_ == other.size_);
    if (this != &other) std::memcpy(data_, other.data_, size_);
    return *this;
}

LockedBytes::~LockedBytes() { Arena::only().give_back(data_, size_); }

bool keys_are_locked() { return Arena::only().all_locked(); }

}  // namespace spindrift::tss
