#include "node.hpp"

#include <pthread.h>

#include <deque>

#include "endpoint.hpp"

namespace spindrift::python {
namespace {

bool forked = false;

class Settings {
public:
    explicit Settings(const py::dict& given) {
        for (const auto& [name, value] : given) {
            list.push_back({texts_.emplace_back(text(name, "a setting's name")).c_str(),
                            texts_.emplace_back(text(value, "a setting's value")).c_str()});
        }
    }

    std::vector<spindrift_setting> list;

private:
    std::deque<std::string> texts_;
};

}  // namespace

bool is_forked_child() { return forked; }

void fail_as_closed(const char* what) {
    if (!forked) fail(SPINDRIFT_CLOSED, fmt::format("the {} is closed", what));
    fail(SPINDRIFT_CLOSED,
         "a process that was forked after a node was opened cannot use Spindrift: start it with the method 'spawn'");
}

Node::Node(const py::dict& settings, const py::dict& defaults) {
    if (forked) fail_as_closed("node");
    const Settings given{settings};
    const Settings fallback{defaults};
    const spindrift_node_options options{sizeof options, given.list.data(), given.list.size(), fallback.list.data(),
                                         fallback.list.size()};
    spindrift_node* opened = nullptr;
    spindrift_status status = SPINDRIFT_OK;
    without_gil([&] { status = spindrift_node_open(&options, &opened); });
    check(status);
    handle_.reset(opened, spindrift_node_close);
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

spindrift_node* Node::handle() const {
    if (!handle_ || forked) fail_as_closed("node");
    return handle_.get();
}

std::shared_ptr<Endpoint> Node::open_endpoint() {
    spindrift_endpoint* opened = nullptr;
    check(spindrift_endpoint_open(handle(), &opened));
    auto endpoint = std::make_shared<Endpoint>(handle_, opened);
    std::erase_if(endpoints_, [](const auto& each) { return each.expired(); });
    endpoints_.push_back(endpoint);
    return endpoint;
}

void Node::close() {
    handle_.reset();
    while (!endpoints_.empty()) {
        const std::shared_ptr<Endpoint> endpoint = endpoints_.back().lock();
        endpoints_.pop_back();
        if (endpoint) endpoint->close();
    }
}

}  // namespace spindrift::python
