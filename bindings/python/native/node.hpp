#pragma once

#include <memory>

#include "errors.hpp"

namespace spindrift::python {

class Endpoint;

bool is_forked_child();  // of a process that had opened a node

// Its endpoints share the library's node, which therefore closes after the last of them.
class Node {
public:
    Node(const py::dict& settings, const py::dict& defaults);

    spindrift_node* handle() const;  // raises once it is closed
    std::shared_ptr<Endpoint> open_endpoint();
    void close();

private:
    std::shared_ptr<spindrift_node> handle_;
    std::vector<std::weak_ptr<Endpoint>> endpoints_;
};

[[noreturn]] void fail_as_closed(const char* what);

}  // namespace spindrift::python
