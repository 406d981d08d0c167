// statistics.h as dictionaries, whose keys are the fields of spindrift.statistics.
#pragma once

#include "endpoint.hpp"
#include "spindrift/statistics.h"

namespace spindrift::python {

inline py::dict counters(Endpoint& endpoint, bool of_port) {
    std::vector<std::uint64_t> values(spindrift_counter_count());
    (of_port ? spindrift_port_counters_read : spindrift_counters_read)(endpoint.handle(), values.data(), values.size());
    py::dict result;
    for (std::size_t index = 0; index < values.size(); ++index) result[spindrift_counter_name(index)] = values[index];
    return result;
}

using Fields = std::initializer_list<std::pair<const char*, py::object>>;

inline py::object field(std::uint64_t value) { return py::int_{value}; }
inline py::object field(std::string_view text) {
    return owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

inline py::dict dict_of(Fields fields) {
    py::dict result;
    for (const auto& [name, value] : fields) result[name] = value;
    return result;
}

#define FIELD(name) \
    { #name, field(row.name) }

inline py::dict dict_of(const spindrift_flow& row) {
    return dict_of({FIELD(peer),
                    FIELD(controller),
                    FIELD(paths),
                    FIELD(traffic_class),
                    FIELD(window),
                    FIELD(in_flight),
                    FIELD(min_rtt_ns),
                    FIELD(smoothed_rtt_ns),
                    FIELD(queue),
                    FIELD(packets),
                    FIELD(bytes),
                    FIELD(retransmits),
                    FIELD(marks),
                    FIELD(trims),
                    FIELD(losses),
                    FIELD(cnps),
                    FIELD(exports),
                    FIELD(profile),
                    FIELD(link_bits_per_second),
                    FIELD(base_rtt_ns)});
}

inline py::dict dict_of(const spindrift_path& row) {
    return dict_of({FIELD(peer), FIELD(traffic_class), FIELD(source_port), FIELD(rtt_ns), FIELD(acks), FIELD(marks),
                    FIELD(trims), FIELD(losses)});
}

inline py::dict dict_of(const spindrift_anomaly& row) {
    return dict_of({FIELD(kind), FIELD(peer), FIELD(evidence), {"times", field(row.count)}, FIELD(age_ns)});
}

#undef FIELD

template <typename Row>
py::list table(Endpoint& endpoint, std::size_t (*read)(spindrift_endpoint*, Row*, std::size_t, std::size_t)) {
    std::vector<Row> rows;
    for (std::size_t room = 0; room == 0 || rows.size() > room;) {
        rows.resize(room = rows.size() + 64);
        rows.resize(read(endpoint.handle(), rows.data(), sizeof(Row), room));
    }
    py::list result;
    for (const Row& row : rows) result.append(dict_of(row));
    return result;
}

}  // namespace spindrift::python
