// What every libfabric object here is made of: entry points, errors, and counted references.
#pragma once

#include <fmt/core.h>
#include <rdma/fi_domain.h>
#include <rdma/providers/fi_log.h>

#include <atomic>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace spindrift::libfabric {

extern fi_provider provider;

inline constexpr const char* kProviderName = "spindrift";

void log(fi_log_level level, std::string_view line);

// Ends a call with a positive FI_ error code, and a line in libfabric's log.
class Failure : public std::runtime_error {
public:
    template <typename... Arguments>
    Failure(int code, fmt::format_string<Arguments...> why, Arguments&&... arguments)
        : std::runtime_error{fmt::format(why, std::forward<Arguments>(arguments)...)}, code_{code} {}

    int code() const { return code_; }

private:
    int code_;
};

// Within a handler: logs the exception, and gives its negative code.
int report_exception() noexcept;

void require_flags_within(std::uint64_t flags, std::uint64_t known, std::string_view call);

template <typename Pointee>
Pointee& required(Pointee* pointer) {
    if (pointer == nullptr) throw Failure{FI_EINVAL, "an argument is null"};
    return *pointer;
}

// An object that others refer to, and that cannot be closed while they do.
class Shared {
public:
    Shared() = default;
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;

    unsigned users() const { return users_; }

private:
    template <typename>
    friend class Use;
    std::atomic<unsigned> users_{0};
};

template <typename Object>
class Use {
public:
    Use() = default;
    explicit Use(Object& object) : object_{&object} { ++object_->users_; }
    Use(Use&& other) noexcept : object_{std::exchange(other.object_, nullptr)} {}
    Use& operator=(Use other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~Use() {
        if (object_ != nullptr) --object_->users_;
    }

    explicit operator bool() const { return object_ != nullptr; }
    Object* get() const { return object_; }
    Object* operator->() const { return object_; }
    Object& operator*() const { return *object_; }

private:
    Object* object_ = nullptr;
};

// Each class derives from its `Handle`, such as fid_cq, whose first member is the fid.
template <typename Object>
Object& object_of(void* handle) {
    return *static_cast<Object*>(static_cast<typename Object::Handle*>(handle));
}

// For an object that the application passes as an argument, and that may be another provider's.
template <typename Object>
Object* try_object_of(fid* handle) {
    return handle != nullptr && handle->ops == &Object::fid_calls ? &object_of<Object>(handle) : nullptr;
}

template <typename Object, typename Result, typename... Arguments>
Object* subject_of(Result (Object::*)(Arguments...));
template <typename Object, typename Result, typename... Arguments>
Object* subject_of(Result (*)(Object&, Arguments...));

template <typename Result, typename... Arguments>
using Function = Result (*)(Arguments...);

template <auto function>
struct Entry {
    template <typename Result, typename Handle, typename... Arguments>
    constexpr operator Function<Result, Handle*, Arguments...>() const {
        return [](Handle* handle, Arguments... arguments) noexcept -> Result {
            auto& object = object_of<std::remove_pointer_t<decltype(subject_of(function))>>(handle);
            try {
                if constexpr (std::is_member_function_pointer_v<decltype(function)>) {
                    return (object.*function)(arguments...);
                } else {
                    return function(object, arguments...);
                }
            } catch (...) {
                [[maybe_unused]] const int code = report_exception();
                if constexpr (std::is_signed_v<Result>) return code;
                return Result{};
            }
        };
    }
};

// A member function, or a function whose first parameter is the object, as an entry of one of libfabric's tables.
template <auto function>
inline constexpr Entry<function> entry;

// Libfabric calls through most entries without looking, so none may be null.
inline constexpr struct Absent {
    template <typename Result, typename... Arguments>
    constexpr operator Function<Result, Arguments...>() const {
        return [](Arguments... /*arguments*/) noexcept -> Result { return -FI_ENOSYS; };
    }
} absent;

template <typename Object>
int close_object(Object& object) {
    if constexpr (std::is_base_of_v<Shared, Object>) {
        if (object.users() != 0)
            throw Failure{FI_EBUSY, "fi_close: close what is bound to this object, or opened on it"};
    }
    if constexpr (requires { &Object::close; }) {
        object.close();
    } else {
        delete &object;
    }
    return 0;
}

template <typename Object>
constexpr fi_ops fid_calls_of() {
    fi_ops calls{sizeof(fi_ops), entry<close_object<Object>>, absent, absent, absent, nullptr, absent};
    if constexpr (requires { &Object::bind; }) calls.bind = entry<&Object::bind>;
    if constexpr (requires { &Object::control; }) calls.control = entry<&Object::control>;
    return calls;
}

}  // namespace spindrift::libfabric
