#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

namespace spindrift {

// Objects that are given back in the state in which they were taken, and so are set up only once. Like a Pool, it
// touches no memory before its first use, and reuses first what came back last.
template <typename T>
class Spares {
public:
    explicit Spares(std::uint32_t capacity)
        : slots_{std::make_unique_for_overwrite<Slot[]>(capacity)}, untouched_{slots_.get()} {}

    // The caller keeps within the capacity.
    T& take() {
        ++size_;
        if (free_ != nullptr) [[likely]]
            return object_in(*std::exchange(free_, free_->next));
        return *new ((untouched_++)->object) T{};
    }
    void give_back(T& object) {
        --size_;
        Slot* const slot = reinterpret_cast<Slot*>(&object);
        slot->next = std::exchange(free_, slot);
    }
    std::byte* start() const { return reinterpret_cast<std::byte*>(slots_.get()); }
    std::uint32_t size() const { return size_; }  // how many are taken

private:
    static_assert(std::is_trivially_destructible_v<T>);
    struct Slot {
        alignas(T) std::byte object[sizeof(T)];
        Slot* next;
    };
    static T& object_in(Slot& slot) { return *std::launder(reinterpret_cast<T*>(slot.object)); }

    std::unique_ptr<Slot[]> slots_;
    Slot* untouched_;
    Slot* free_ = nullptr;
    std::uint32_t size_ = 0;
};

}  // namespace spindrift
