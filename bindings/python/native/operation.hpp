// spindrift.Operation: what Python holds of a request.
//
// It is written on Python's own interface, as is the call that posts. Through pybind11, posting a small write and
// waiting for it would take longer than its round trip.
#pragma once

#include "endpoint.hpp"

namespace spindrift::python {

void add_operation_types(py::module_& module);
py::object make_operation(std::shared_ptr<Endpoint> endpoint, Endpoint::RequestPtr request);

// A function that gives an Operation. It takes the fields of OpArguments and then the request's `decode`, of which the
// last six may be left out.
py::object make_poster(std::shared_ptr<Endpoint> endpoint);

}  // namespace spindrift::python
