#include "operation.hpp"

#include <array>

#include "posting.hpp"
#include "spindrift/messages.h"

namespace spindrift::python {
namespace {

PyTypeObject* operation_type = nullptr;
PyTypeObject* completion_type = nullptr;

struct Operation : PyObject {
    std::shared_ptr<Endpoint> endpoint;
    Endpoint::RequestPtr request;
};

template <typename Call>
PyObject* for_python(Call call) {
    try {
        return call().release().ptr();
    } catch (py::error_already_set& error) {
        error.restore();
    } catch (const py::builtin_exception& error) {
        error.set_error();
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
}

spindrift_status status_of(const Request& request) { return static_cast<spindrift_status>(request.completion.status); }

std::string cause_of(const Request& request) {
    const std::string general = spindrift_status_text(status_of(request));
    if (status_of(request) == SPINDRIFT_TOO_LONG)
        return fmt::format("{}: it has {} bytes", general, request.completion.length);
    return request.cause.empty() ? general : fmt::format("{} ({})", general, request.cause);
}

py::object completion_of(const Request& request) {
    const spindrift_completion& done = request.completion;
    const bool is_notification = done.verb == SPINDRIFT_NOTIFICATION;
    const bool is_message = done.verb == SPINDRIFT_MESSAGE_RECEIVE;
    py::object value = py::none{};
    if (is_notification || (is_message && (done.flags & SPINDRIFT_HAS_VALUE) != 0)) value = py::int_{done.value};
    if (request.decode) value = request.decode(done.value);
    std::array<py::object, 7> fields{py::int_{done.length},
                                     std::move(value),
                                     py::int_{done.peer},
                                     py::int_{done.peer_queue},
                                     py::int_{is_message ? done.tag : 0},
                                     py::int_{is_notification ? done.context : 0},
                                     py::int_{is_notification ? done.offset : 0}};
    py::object result = owned(PyStructSequence_New(completion_type));
    for (std::size_t index = 0; index < fields.size(); ++index)
        PyStructSequence_SET_ITEM(result.ptr(), index, fields[index].release().ptr());
    return result;
}

const Request& finish(Operation& self, PyObject* arguments, PyObject* keywords) {
    static std::array<char*, 2> names{const_cast<char*>("timeout")};
    PyObject* timeout = Py_None;
    if ((PyTuple_GET_SIZE(arguments) != 0 || keywords != nullptr) &&
        PyArg_ParseTupleAndKeywords(arguments, keywords, "|O", names.data(), &timeout) == 0)
        throw py::error_already_set{};
    if (self.endpoint->wait(*self.request, Patience{timeout_ns(timeout)})) return *self.request;
    PyErr_SetString(PyExc_TimeoutError, "the operation is still under way");
    throw py::error_already_set{};
}

py::object wait(Operation& self, PyObject* arguments, PyObject* keywords) {
    const Request& request = finish(self, arguments, keywords);
    if (status_of(request) != SPINDRIFT_OK) fail(status_of(request), cause_of(request));
    return completion_of(request);
}

py::object exception(Operation& self, PyObject* arguments, PyObject* keywords) {
    const Request& request = finish(self, arguments, keywords);
    return status_of(request) == SPINDRIFT_OK ? py::none{} : error_of(status_of(request), cause_of(request));
}

py::object done(Operation& self, PyObject* /*none*/) {
    return py::bool_{self.endpoint->wait(*self.request, Patience{1})};
}

py::object cancel(Operation& self, PyObject* /*none*/) {
    self.endpoint->cancel(self.request);
    return py::none{};
}

py::object add_done_callback(Operation& self, PyObject* callback) {
    if (PyCallable_Check(callback) == 0)
        throw py::type_error{fmt::format("the callback must be callable, not {}", type_name(callback))};
    self.endpoint->call_when_done(*self.request, owned(PyMethod_New(callback, &self)));
    return py::none{};
}

py::object await(Operation& self) {
    return py::module_::import("spindrift._asyncio")
        .attr("completion_of")(py::handle{static_cast<PyObject*>(&self)})
        .attr("__await__")();
}

template <auto kMethod, typename... Arguments>
PyObject* method(PyObject* self, Arguments... arguments) {
    return for_python([&] { return kMethod(*static_cast<Operation*>(self), arguments...); });
}

void destroy(PyObject* object) {
    const py::error_scope keep;
    std::destroy_at(static_cast<Operation*>(object));
    PyObject_Free(object);
    Py_DECREF(operation_type);
}

PyObject* post(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
    return for_python([&] {
        if (count < 9) throw py::type_error{"post takes nine arguments or more"};
        const auto at = [&](Py_ssize_t index) { return py::handle{index < count ? arguments[index] : nullptr}; };
        const auto& endpoint = *static_cast<std::shared_ptr<Endpoint>*>(PyCapsule_GetPointer(capsule, nullptr));
        auto request = std::make_shared<Request>();
        request->decode = py::reinterpret_borrow<py::object>(at(14));
        endpoint->post(request, op_of({at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9), at(10),
                                       at(11), at(12), at(13)},
                                      *request));
        return make_operation(endpoint, std::move(request));
    });
}

// The flags beside it tell Python the true type.
template <typename Function>
PyCFunction erased(Function* function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

}  // namespace

void add_operation_types(py::module_& module) {
    static PyStructSequence_Field fields[]{{"length", "the bytes moved"},
                                           {"value", "an atomic's old value, or that of a notification or message"},
                                           {"peer", "the other end"},
                                           {"peer_queue", "the queue that a message came from"},
                                           {"tag", "a message's tag"},
                                           {"key", "the region of a notification"},
                                           {"offset", "where a notified write began"},
                                           {}};
    static PyStructSequence_Desc completion{"spindrift.Completion", "The result of an operation that succeeded.",
                                            fields, std::size(fields) - 1};
    static PyMethodDef methods[]{
        {"wait", erased(method<wait, PyObject*, PyObject*>), METH_VARARGS | METH_KEYWORDS,
         "wait($self, timeout=None)\n--\n\n"
         "Gives the Completion, or raises the Error. After TimeoutError the operation goes on."},
        {"exception", erased(method<exception, PyObject*, PyObject*>), METH_VARARGS | METH_KEYWORDS,
         "exception($self, timeout=None)\n--\n\nWaits, and gives the Error or None."},
        {"done", method<done>, METH_NOARGS, "Polls once, and gives whether it has ended."},
        {"cancel", method<cancel>, METH_NOARGS,
         "Asks it to stop. Its buffers are lent until it has ended, which may still be in success."},
        {"add_done_callback", method<add_done_callback>, METH_O,
         "Calls callback(operation) once it has ended, in a waiting thread or a background thread."},
        {}};
    static PyType_Slot slots[]{{Py_tp_doc, const_cast<char*>("Something under way, to be waited for or awaited.")},
                               {Py_tp_methods, methods},
                               {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                               {Py_am_await, reinterpret_cast<void*>(erased(method<await>))},
                               {}};
    static PyType_Spec operation{"spindrift.Operation", sizeof(Operation), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                                 slots};
    const auto add = [&](const char* name, PyObject* made) {
        module.attr(name) = owned(made).inc_ref();
        return reinterpret_cast<PyTypeObject*>(made);
    };
    completion_type = add("Completion", reinterpret_cast<PyObject*>(PyStructSequence_NewType(&completion)));
    operation_type = add("Operation", PyType_FromSpec(&operation));
}

py::object make_operation(std::shared_ptr<Endpoint> endpoint, Endpoint::RequestPtr request) {
    void* const memory = PyObject_Malloc(sizeof(Operation));
    if (memory == nullptr) throw std::bad_alloc{};
    return owned(PyObject_Init(new (memory) Operation{{}, std::move(endpoint), std::move(request)}, operation_type));
}

py::object make_poster(std::shared_ptr<Endpoint> endpoint) {
    static PyMethodDef definition{"post", erased(post), METH_FASTCALL, nullptr};
    const py::capsule owner{new std::shared_ptr<Endpoint>{std::move(endpoint)},
                            [](void* pointer) { delete static_cast<std::shared_ptr<Endpoint>*>(pointer); }};
    return owned(PyCFunction_New(&definition, owner.ptr()));
}

}  // namespace spindrift::python
