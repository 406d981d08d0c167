// spindrift._native: all that touches memory or waits. The package's Python files give it names and defaults.
#include <array>

#include "node.hpp"
#include "operation.hpp"
#include "posting.hpp"
#include "statistics.hpp"

namespace spindrift::python {
namespace {

using Given = py::handle;

// pybind11 would let `__new__` and old pickle protocols make an instance with nothing behind it. It would also pass
// None to a member function as a null `this`, so every method below takes a reference.
template <typename Class, typename... Holder>
auto sealed_class(py::module_& module, const char* name) {
    const py::custom_type_setup seal{[](PyHeapTypeObject* heap) {
        heap->ht_type.tp_new = [](PyTypeObject* type, PyObject*, PyObject*) {
            return PyErr_Format(PyExc_TypeError, "only Spindrift makes instances of %s", type->tp_name);
        };
    }};
    py::class_<Class, Holder...> result{module, name, py::is_final{}, seal};
    result.def("__reduce__", [name](Given) { throw py::type_error{fmt::format("cannot pickle or copy {}", name)}; });
    return result;
}

void bind_node(py::module_& module) {
    module.def("open_node", [](const py::dict& settings, const py::dict& defaults) {
        return Node{settings, defaults};
    });
    sealed_class<Node>(module, "Node")
        .def("close", [](Node& self) { self.close(); })
        .def("open_endpoint", [](Node& self) { return self.open_endpoint(); })
        .def("load_keys",
             [](Node& self, Given path) {
                 const std::string name = text(path, "path");
                 check(spindrift_node_load_keys(self.handle(), name.empty() ? nullptr : name.c_str()));
             })
        .def("info", [](Node& self) {
            spindrift_node_info info{.size = sizeof info};
            check(spindrift_node_query(self.handle(), &info));
            const py::object description = field(info.description);
            return py::make_tuple(description, info.ends, info.endpoints, info.payload_mtu, info.link_gbps,
                                  info.base_rtt_ns);
        });
}

using EndpointClass = py::class_<Endpoint, std::shared_ptr<Endpoint>>;

void bind_peers_and_regions(EndpointClass& endpoint) {
    endpoint.def("address", [](Endpoint& self) { return std::string{spindrift_endpoint_address(self.handle())}; })
        .def("add_peer",
             [](Endpoint& self, Given given) {
                 const std::string address = text(given, "address");
                 spindrift_peer peer = 0;
                 check(spindrift_peer_add(self.handle(), address.c_str(), &peer));
                 return peer;
             })
        .def("remove_peer",
             [](Endpoint& self, Given given) {
                 const auto peer = number<spindrift_peer>(given, "peer");
                 check(spindrift_peer_remove(self.handle(), peer));
             })
        .def("peer_address",
             [](Endpoint& self, Given given) {
                 const auto peer = number<spindrift_peer>(given, "peer");
                 std::array<char, SPINDRIFT_ADDRESS_SIZE> address{};
                 check(spindrift_peer_address(self.handle(), peer, address.data()));
                 return std::string{address.data()};
             })
        .def("expose",
             [](Endpoint& self, Given memory, unsigned rights) {
                 const spindrift_region region = self.expose(memory, rights);
                 const py::bytes handle{reinterpret_cast<const char*>(&region.handle), sizeof region.handle};
                 return py::make_tuple(region.key, handle);
             })
        .def("revoke", [](Endpoint& self, std::uint64_t key) { self.revoke(key); })
        .def("import_region", [](Endpoint& self, Given given) {
            spindrift_region_handle handle{};
            const Loan bytes{given, Loan::Use::source, "handle"};
            if (bytes.size() != sizeof handle) refuse("a handle has {} bytes, not {}", sizeof handle, bytes.size());
            std::memcpy(&handle, bytes.data(), sizeof handle);
            spindrift_remote remote{};
            check(spindrift_region_import(self.handle(), &handle, &remote));
            return py::make_tuple(remote.peer, remote.key, remote.length, remote.rights);
        });
}

void bind_groups(EndpointClass& endpoint) {
    endpoint
        .def(
            "open_group",
            [](Endpoint& self, const py::tuple& given, Given rank, Given id, Given traffic_class, Given reducer,
               Given reducer_timeout) {
                std::deque<std::string> texts;
                std::vector<const char*> addresses;
                for (const Given each : given)
                    addresses.push_back(texts.emplace_back(text(each, "an address")).c_str());
                self.open_group({sizeof(spindrift_group_options), addresses.data(),
                                 static_cast<std::uint32_t>(addresses.size()), number<std::uint32_t>(rank, "rank"),
                                 number<std::uint32_t>(id, "id"), number<std::uint32_t>(traffic_class, "traffic_class"),
                                 reducer.is_none() ? nullptr : texts.emplace_back(text(reducer, "reducer")).c_str(),
                                 timeout_ns(reducer_timeout)});
            })
        .def("close_group", [](Endpoint& self, std::uint32_t id) { self.close_group(id); })
        .def("describe_group",
             [](Endpoint& self, std::uint32_t id) { return field(spindrift_group_describe(self.group(id))); })
        .def("post_collective", [](Endpoint& self, std::uint32_t id, std::uint32_t rank, std::uint32_t ranks,
                                   std::uint8_t kind, std::uint8_t reduction, std::uint8_t algorithm, Given data,
                                   Given out, Given root, Given timeout, Given send_counts, Given receive_counts) {
            auto request = std::make_shared<Request>();
            self.post(request, collective_of({id, rank, ranks, kind, reduction, algorithm, data, out, root, timeout,
                                              send_counts, receive_counts},
                                             *request));
            return make_operation(self.shared_from_this(), std::move(request));
        });
}

void bind_observation(EndpointClass& endpoint) {
    const auto kind = [](bool paths) { return paths ? SPINDRIFT_PATH_POLICY : SPINDRIFT_CONTROLLER; };
    endpoint.def("counters", &counters)
        .def("latency_ns", [](Endpoint& self, double share) { return spindrift_latency_ns(self.handle(), share); })
        .def("flows", [](Endpoint& self) { return table(self, spindrift_flows_read); })
        .def("paths", [](Endpoint& self) { return table(self, spindrift_paths_read); })
        .def("anomalies", [](Endpoint& self) { return table(self, spindrift_anomalies_read); })
        .def("swap_program",
             [kind](Endpoint& self, bool paths, Given given_choice, Given given_peers) {
                 const std::string choice = text(given_choice, "choice");
                 const std::string peers = text(given_peers, "peers");
                 check(spindrift_program_swap(self.handle(), kind(paths), choice.c_str(),
                                              peers.empty() ? nullptr : peers.c_str()));
             })
        .def("roll_back_program",
             [kind](Endpoint& self, bool paths) { check(spindrift_program_roll_back(self.handle(), kind(paths))); });
}

void bind(py::module_& module) {
    module.attr("version") = spindrift_version();
    add_operation_types(module);
    EndpointClass endpoint = sealed_class<Endpoint, std::shared_ptr<Endpoint>>(module, "Endpoint");
    endpoint.def("close", [](Endpoint& self) { self.close(); })
        .def("poster", [](Endpoint& self) { return make_poster(self.shared_from_this()); })
        .def("notification",
             [](Endpoint& self) { return make_operation(self.shared_from_this(), self.next_notification()); });
    bind_peers_and_regions(endpoint);
    bind_groups(endpoint);
    bind_observation(endpoint);
    bind_node(module);
    // Otherwise an assignment to __class__ could pass one of these off as the other.
    for (const char* name : {"Node", "Endpoint"})
        reinterpret_cast<PyTypeObject*>(module.attr(name).ptr())->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
}

}  // namespace
}  // namespace spindrift::python

PYBIND11_MODULE(_native, module) { spindrift::python::bind(module); }
