#pragma once

#include <cassert>
#include <cstddef>
#include <utility>

namespace spindrift {

template <typename T>
struct Link {
    T* previous = nullptr;  // null exactly when on no list; the front's is the back
    T* next = nullptr;

    bool linked() const { return previous != nullptr; }
};

// An intrusive list: it never allocates, and an object leaves it in constant time.
template <typename T, Link<T> T::*Member>
class List {
public:
    bool empty() const { return front_ == nullptr; }
    T* front() const { return front_; }
    T* back() const { return empty() ? nullptr : link(*front_).previous; }

    void push_back(T& object) {
        assert(!link(object).linked());
        if (empty()) {
            link(object) = {&object, nullptr};
            front_ = &object;
            return;
        }
        T* back = link(*front_).previous;
        link(object) = {back, nullptr};
        link(*back).next = &object;
        link(*front_).previous = &object;
    }

    void push_front(T& object) {
        if (empty()) return push_back(object);
        link(object) = {link(*front_).previous, front_};
        link(*front_).previous = &object;
        front_ = &object;
    }

    // With null, at the back.
    void insert_before(T* following, T& object) {
        if (following == nullptr) return push_back(object);
        if (following == front_) return push_front(object);
        T* const previous = std::exchange(link(*following).previous, &object);
        link(object) = {previous, following};
        link(*previous).next = &object;
    }

    void remove(T& object) {
        assert(link(object).linked());
        const auto [previous, following] = link(object);
        (&object == front_ ? front_ : link(*previous).next) = following;
        if (front_ != nullptr) link(following != nullptr ? *following : *front_).previous = previous;
        link(object) = {};
    }

    T* pop_front() {
        T* const object = front_;
        if (object == nullptr) return nullptr;
        const Link<T> was = std::exchange(link(*object), {});
        front_ = was.next;
        if (was.next != nullptr) link(*was.next).previous = was.previous;
        return object;
    }

    // pop_front() `count` times, with a visit to each object, for less work. There must be that many.
    template <typename Visitor>
    void pop_front(std::size_t count, Visitor visit) {
        T* const last = back();
        T* object = front_;
        for (; count != 0; --count) {
            T* const following = std::exchange(link(*object), {}).next;
            visit(*std::exchange(object, following));
        }
        front_ = object;
        if (object != nullptr) link(*object).previous = last;
    }

    void ensure(T& object) {
        if (!link(object).linked()) push_back(object);
    }
    void discard(T& object) {
        if (link(object).linked()) remove(object);
    }

    bool has_several() const { return front_ != nullptr && link(*front_).next != nullptr; }
    // Sends the front to the back.
    void rotate() {
        if (has_several()) push_back(*pop_front());
    }

private:
    static Link<T>& link(T& object) { return object.*Member; }

    T* front_ = nullptr;
};

}  // namespace spindrift
