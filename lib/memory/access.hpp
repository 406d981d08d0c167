#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "base/copy.hpp"
#include "base/cpu.hpp"
#include "base/spin_lock.hpp"

// Every write to the user's memory is one of these. So is every read, except that a payload on its way into a frame is
// only named here, and is copied by the pass that computes its CRC or encrypts it.
// Each comes after the one before, also as other cores see it, so that a program may poll a flag behind its data.
namespace spindrift::memory {

// Null, except in the fabric model, which checks the bytes that arrive in place of storing them.
inline std::atomic<void (*)(std::byte* to, Bytes from)> diverted_copy_in;

[[gnu::always_inline]] inline void copy_in(void* user, std::size_t offset, Bytes from) {
    if (const auto diverted = diverted_copy_in.load(std::memory_order_relaxed)) [[unlikely]]
        return diverted(static_cast<std::byte*>(user) + offset, from);
    order_stores();
    copy_bytes(static_cast<std::byte*>(user) + offset, from);
}

[[gnu::always_inline]] inline Bytes view(const void* user, std::size_t offset, std::size_t size) {
    order_loads();
    return {static_cast<const std::byte*>(user) + offset, size};
}

[[gnu::always_inline]] inline void copy_out(MutableBytes to, const void* user, std::size_t offset) {
    copy_bytes(to.data(), view(user, offset, to.size()));
}

// These two change one aligned element, atomically also against other endpoints and the CPU's own atomics.
// They give its old value.
template <typename Bits>
Bits atomic_add(std::byte* element, Bits operand) {
    return std::atomic_ref<Bits>{*reinterpret_cast<Bits*>(element)}.fetch_add(operand);
}

template <typename Bits, typename Update>
Bits atomic(std::byte* element, Update update) {
    const std::atomic_ref<Bits> target{*reinterpret_cast<Bits*>(element)};
    Bits old = target.load();
    // What changes nothing stores nothing, since the memory may be read-only.
    for (Bits updated{}; (updated = update(old)) != old && !target.compare_exchange_weak(old, updated);) {
    }
    return old;
}

// For an element that the CPU cannot update in one step. It is atomic only against this process's endpoints.
inline std::array<SpinLock, 64> wide_element_locks;
template <typename Update>
void atomic_wide(std::byte* element, Update update) {
    const std::scoped_lock lock{wide_element_locks.at(reinterpret_cast<std::uintptr_t>(element) / 8 % 64)};
    order_stores();
    update(element);
}

}  // namespace spindrift::memory
