// Statuses and wrong arguments, as the exceptions of spindrift.errors.
#pragma once

#include <fmt/core.h>
#include <pybind11/pybind11.h>

#include <limits>

#include "spindrift/spindrift.h"

namespace spindrift::python {

namespace py = pybind11;

inline py::object error_of(spindrift_status status, std::string_view why) {
    // The library's texts quote the user's, and may be cut inside a character.
    return py::module_::import("spindrift.errors")
        .attr("_error_of")(static_cast<int>(status), py::bytes{why.data(), why.size()});
}

[[noreturn]] inline void fail(spindrift_status status, std::string_view why) {
    const py::object error = error_of(status, why);
    PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
    throw py::error_already_set{};
}

template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fail(SPINDRIFT_INVALID_ARGUMENT, fmt::format(format, std::forward<Arguments>(arguments)...));
}

inline void check(spindrift_status status) {
    if (status != SPINDRIFT_OK) fail(status, std::string{spindrift_last_error()});
}

inline py::object owned(PyObject* result) {
    if (result == nullptr) throw py::error_already_set{};
    return py::reinterpret_steal<py::object>(result);
}

inline const char* type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

[[gnu::noinline]] inline std::uint64_t any_number(py::handle given, const char* name, std::uint64_t most) {
    PyErr_Clear();
    if (!PyIndex_Check(given.ptr()))
        throw py::type_error{fmt::format("{} must be an integer, not {}", name, type_name(given))};
    const std::uint64_t value = PyLong_AsUnsignedLong(owned(PyNumber_Index(given.ptr())).ptr());
    if (value <= most && PyErr_Occurred() == nullptr) return value;
    PyErr_Clear();
    refuse("{} must be from 0 to {}, not {}", name, most, std::string{py::str{given}});
}

// Unlike pybind11's own conversion, this names the argument that is wrong.
template <typename Number>
Number number(py::handle given, const char* name, std::uint64_t most = std::numeric_limits<Number>::max()) {
    const std::uint64_t plain = PyLong_CheckExact(given.ptr()) ? PyLong_AsUnsignedLong(given.ptr()) : UINT64_MAX;
    return static_cast<Number>(plain < most ? plain : any_number(given, name, most));
}

// From seconds. None gives zero, which the library takes for no deadline.
inline std::uint64_t timeout_ns(py::handle seconds) {
    if (seconds.is_none()) return 0;
    const double value = PyFloat_AsDouble(seconds.ptr());
    if (PyErr_Occurred() != nullptr) {
        PyErr_Clear();
        throw py::type_error{fmt::format("timeout must be seconds or None, not {}", type_name(seconds))};
    }
    if (!(value >= 0)) refuse("timeout must be zero or more seconds, not {}", value);
    constexpr double kForever = 1e9;
    return value > kForever ? 0 : std::max<std::uint64_t>(1, static_cast<std::uint64_t>(value * 1e9));
}

inline std::string text(py::handle given, const char* name) {
    if (!PyUnicode_Check(given.ptr()))
        throw py::type_error{fmt::format("{} must be a str, not {}", name, type_name(given))};
    std::string result = py::bytes{owned(PyUnicode_EncodeFSDefault(given.ptr()))};
    if (result.find('\0') != result.npos) refuse("{} holds a null character", name);
    return result;
}

}  // namespace spindrift::python
