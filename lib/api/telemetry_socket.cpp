#include <fmt/core.h>
#include <rte_lcore.h>
#include <rte_telemetry.h>
#include <rte_version.h>

#include <cerrno>

#include "api/api.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/link.hpp"
#include "runtime/directory.hpp"
#include "telemetry/snapshot.hpp"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#define rte_tel_data_add_array_uint rte_tel_data_add_array_u64
#define RTE_TEL_UINT_VAL RTE_TEL_U64_VAL
#endif

namespace spindrift::api {
namespace {

using runtime::ListedPort;

constexpr std::size_t kRowsPerReply = 16;  // DPDK silently cuts a reply at 16 KiB

// A dictionary in a reply.
class Reply {
public:
    explicit Reply(rte_tel_data* data) : data_{data} { rte_tel_data_start_dict(data); }

    Reply& number(const char* name, std::uint64_t value) {
        rte_tel_data_add_dict_uint(data_, name, value);
        return *this;
    }
    // Plain ASCII only: DPDK's JSON writer passes other bytes through, valid or not.
    Reply& text(const char* name, std::string_view value) {
        std::string plain{value.substr(0, RTE_TEL_MAX_STRING_LEN - 1)};
        std::ranges::replace_if(
            plain, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
        rte_tel_data_add_dict_string(data_, name, plain.c_str());
        return *this;
    }
    Reply& numbers(const char* name, std::span<const std::uint64_t> values) {
        rte_tel_data* const array = allocate();
        fill_array(array, values);
        adopt(name, array);
        return *this;
    }
    Reply dictionary(const std::string& name) {
        const Reply inner{allocate()};
        adopt(name.c_str(), inner.data_);
        return inner;
    }

    static void fill_array(rte_tel_data* array, std::span<const std::uint64_t> values) {
        rte_tel_data_start_array(array, RTE_TEL_UINT_VAL);
        for (const std::uint64_t value : values) rte_tel_data_add_array_uint(array, value);
    }

private:
    static rte_tel_data* allocate() {
        rte_tel_data* const data = rte_tel_data_alloc();
        return data != nullptr ? data : throw std::bad_alloc{};
    }
    void adopt(const char* name, rte_tel_data* inner) {
        if (rte_tel_data_add_dict_container(data_, name, inner, 0) == 0) return;
        rte_tel_data_free(inner);
        throw std::length_error{name};
    }

    rte_tel_data* data_;
};

void describe(const spindrift_flow& flow, Reply row) {
    row.text("peer", flow.peer).number("class", flow.traffic_class).number("queue", flow.queue);
    row.text("profile", flow.profile)
        .text("controller", flow.controller)
        .text("paths", flow.paths)
        .text("exports", flow.exports);
    row.number("rtt_ns", flow.smoothed_rtt_ns).number("min_rtt_ns", flow.min_rtt_ns);
    row.number("link_bits_per_second", flow.link_bits_per_second).number("base_rtt_ns", flow.base_rtt_ns);
    row.number("window", flow.window).number("in_flight", flow.in_flight);
    row.number("packets", flow.packets).number("bytes", flow.bytes).number("retransmits", flow.retransmits);
    row.number("marks", flow.marks).number("trims", flow.trims).number("losses", flow.losses).number("cnps", flow.cnps);
}

void describe(const spindrift_path& path, Reply row) {
    row.text("peer", path.peer).number("class", path.traffic_class).number("source_port", path.source_port);
    row.number("rtt_ns", path.rtt_ns).number("acks", path.acks);
    row.number("marks", path.marks).number("trims", path.trims).number("losses", path.losses);
}

void describe(const spindrift_anomaly& anomaly, Reply row) {
    row.text("kind", anomaly.kind).text("peer", anomaly.peer).text("evidence", anomaly.evidence);
    row.number("count", anomaly.count).number("age_ns", anomaly.age_ns);
}

// The answers. `second` is the number after the port's, if one was given.
using Second = std::optional<std::uint64_t>;

void answer_info(const ListedPort& port, Second /*second*/, Reply reply) {
    std::vector<std::uint64_t> queues;
    for (const runtime::Endpoint* endpoint : port.endpoints) queues.push_back(endpoint->config().endpoint);
    reply.text("program", program_invocation_short_name).text("version", spindrift_version());
    reply.text("address", port.endpoints[0]->config().address.to_string()).text("description", port.description);
    reply.numbers("queues", queues);
}

void answer_stats(const ListedPort& port, Second queue, Reply reply) {
    std::vector<runtime::Endpoint*> chosen = port.endpoints;
    std::erase_if(chosen, [&](const auto* endpoint) { return queue && endpoint->config().endpoint != *queue; });
    if (chosen.empty()) throw InputError{"no such queue"};
    const runtime::CounterValues values = telemetry::read_counters(chosen);
    for (std::size_t i = 0; i < values.size(); ++i) reply.number(runtime::kCounterNames.at(i).data(), values.at(i));
}

// Buckets let a reader take the difference of two readings. Four to an octave, from 256 ns to 69 s.
void answer_latency(const ListedPort& port, Second /*second*/, Reply reply) {
    const std::unique_ptr<const Histogram> latency = telemetry::read_latency(port.endpoints);
    std::vector<std::uint64_t> bounds;
    for (std::uint64_t bound = 1 << 8; bound <= 1ULL << 36; bound += std::bit_floor(bound) / 4) bounds.push_back(bound);
    std::vector<std::uint64_t> counts(bounds.size());
    std::uint64_t sum = 0;
    latency->for_each([&](std::uint64_t value, std::uint64_t count) {
        sum += value * count;
        const auto bound = std::ranges::lower_bound(bounds, value);
        if (bound != bounds.end()) counts[bound - bounds.begin()] += count;
    });
    reply.number("samples", latency->count()).number("sum_ns", sum);
    reply.number("p50_ns", latency->percentile(0.5)).number("p99_ns", latency->percentile(0.99));
    reply.number("p999_ns", latency->percentile(0.999)).number("max_ns", latency->max());
    reply.numbers("bounds_ns", bounds).numbers("counts", counts);
}

template <auto kRead>
void answer_table(const ListedPort& port, Second first, Reply reply) {
    const auto rows = kRead(port.endpoints);
    reply.number("total", rows.size());
    const std::size_t start = first.value_or(0);
    for (std::size_t i = start; i < std::min(rows.size(), start + kRowsPerReply); ++i) {
        describe(rows[i], reply.dictionary(std::to_string(i)));
    }
}

// DPDK answers null for a negative result, and no exception may reach it.
int with_directory(const std::function<void(const runtime::Directory&)>& answer) {
    try {
        runtime::visit_directory(answer);
        return 0;
    } catch (const std::exception&) {
        return -EINVAL;
    }
}

template <void (*kAnswer)(const ListedPort&, Second, Reply)>
int about_port(const char* /*command*/, const char* parameters, rte_tel_data* data) {
    return with_directory([&](const runtime::Directory& ports) {
        const std::vector<std::string_view> words = split(parameters != nullptr ? parameters : "", ",");
        const auto number = [&](std::size_t at) {
            return static_cast<unsigned>(parse_count(words[at], 0, UINT32_MAX));
        };
        if (words.size() > 2) throw InputError{"too many parameters"};
        kAnswer(ports.at(words.empty() ? 0 : number(0)), words.size() == 2 ? Second{number(1)} : Second{}, Reply{data});
    });
}

int list_ports(const char* /*command*/, const char* /*parameters*/, rte_tel_data* data) {
    return with_directory([&](const runtime::Directory& ports) {
        std::vector<std::uint64_t> numbers;
        for (const auto& [number, port] : ports) numbers.push_back(number);
        Reply::fill_array(data, numbers);
    });
}

void register_commands() {
    const auto add = rte_telemetry_register_cmd;
    add("/spindrift/list", list_ports, "The numbers of the open ports");
    add("/spindrift/info", about_port<answer_info>, "A port's address and queues. Takes PORT");
    add("/spindrift/stats", about_port<answer_stats>, "Every counter. Takes PORT or PORT,QUEUE");
    add("/spindrift/latency", about_port<answer_latency>, "From post to completion, sampled. Takes PORT");
    add("/spindrift/peers", about_port<answer_table<telemetry::read_flows>>, "Slowest first. Takes PORT or PORT,FIRST");
    add("/spindrift/paths", about_port<answer_table<telemetry::read_paths>>, "Worst first. Takes PORT or PORT,FIRST");
    add("/spindrift/anomalies", about_port<answer_table<telemetry::read_anomalies>>,
        "Latest first. Takes PORT or PORT,FIRST");
}

bool eal_is_up() {
    const auto lock = dpdk::lock_control();
    return rte_lcore_count() > 0;
}

}  // namespace

port::Link open_observed_link(settings::Settings settings) {
    if (!settings.telemetry && !eal_is_up()) settings.eal.emplace_back("--no-telemetry");
    port::Link link = drivers::open_link(settings);
    if (!settings.telemetry) return link;
    static std::once_flag once;
    std::call_once(once, [&] {
        register_commands();
        try {
            if (!eal_is_up()) dpdk::start_eal(dpdk::EalArguments{settings.eal});
        } catch (const InputError& error) {
            log_warning(fmt::format("there is no telemetry socket: {}", error.what()));
        }
    });
    return link;
}

}  // namespace spindrift::api
