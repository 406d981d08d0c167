// What Python holds of a request, and how its end is reported.
#pragma once

#include <array>

#include "endpoint.hpp"
#include "spindrift/messages.h"

namespace spindrift::python {

// A named tuple that C can make quickly.
inline PyTypeObject* completion_type() {
    static PyStructSequence_Field fields[]{{"length", "the bytes moved"},
                                           {"value", "an atomic's old value, or that of a notification or message"},
                                           {"peer", "the other end"},
                                           {"peer_queue", "the queue that a message came from"},
                                           {"tag", "a message's tag"},
                                           {"key", "the region of a notification"},
                                           {"offset", "where a notified write began"},
                                           {}};
    static PyStructSequence_Desc description{"spindrift.Completion", "The result of an operation that succeeded.",
                                             fields, std::size(fields) - 1};
    static PyTypeObject* const type = PyStructSequence_NewType(&description);
    return type;
}

struct Operation {
    std::shared_ptr<Endpoint> endpoint;
    Endpoint::RequestPtr request;

    py::object wait(py::handle timeout) const {
        finish(timeout);
        if (status() != SPINDRIFT_OK) fail(status(), cause());
        const spindrift_completion& done = request->completion;
        const bool notifies = done.verb == SPINDRIFT_NOTIFICATION;
        const bool has_value =
            notifies || (done.verb == SPINDRIFT_MESSAGE_RECEIVE && (done.flags & SPINDRIFT_HAS_VALUE));
        const py::int_ bits{done.value};
        std::array<py::object, 7> fields{py::int_{done.length},
                                         request->decode ? request->decode(bits)
                                         : has_value     ? py::object{bits}
                                                         : py::none{},
                                         py::int_{done.peer},
                                         py::int_{done.peer_queue},
                                         py::int_{done.verb == SPINDRIFT_MESSAGE_RECEIVE ? done.tag : 0},
                                         py::int_{notifies ? done.context : 0},
                                         py::int_{notifies ? done.offset : 0}};
        py::object result = owned(PyStructSequence_New(completion_type()));
        for (std::size_t index = 0; index < fields.size(); ++index)
            PyStructSequence_SetItem(result.ptr(), index, fields[index].release().ptr());
        return result;
    }

    py::object exception(py::handle timeout) const {
        finish(timeout);
        return status() == SPINDRIFT_OK ? py::none{} : error_of(status(), cause());
    }

private:
    spindrift_status status() const { return static_cast<spindrift_status>(request->completion.status); }

    void finish(py::handle timeout) const {
        if (endpoint->wait(*request, Patience{timeout_ns(timeout)})) return;
        PyErr_SetString(PyExc_TimeoutError, "the operation is still under way");
        throw py::error_already_set{};
    }

    std::string cause() const {
        const std::string general = spindrift_status_text(status());
        if (status() == SPINDRIFT_TOO_LONG)
            return fmt::format("{}: it has {} bytes", general, request->completion.length);
        return request->cause.empty() ? general : fmt::format("{} ({})", general, request->cause);
    }
};

}  // namespace spindrift::python
