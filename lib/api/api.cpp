#include "api/api.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include "api/collectives.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "runtime/directory.hpp"
#include "runtime/names.hpp"
#include "telemetry/snapshot.hpp"

namespace spindrift::api {
namespace {

using engine::Engine;

thread_local std::array<char, 1024> last_error{};

// One of the engine's functions, between two turns.
template <typename Function, typename... Arguments>
auto call(spindrift_endpoint& handle, Function function, const Arguments&... arguments) {
    return handle.endpoint.control([&](Engine& engine, Time /*now*/) { return (engine.*function)(arguments...); });
}

spindrift_status found_or(bool found, std::string_view why_not) {
    return found ? SPINDRIFT_OK : fail(SPINDRIFT_NOT_FOUND, why_not);
}

void require_kind(spindrift_program_kind kind) {
    if (kind != SPINDRIFT_CONTROLLER && kind != SPINDRIFT_PATH_POLICY)
        throw InputError{"there is no such kind of program"};
}

void require_memory(const void* memory, std::size_t length, unsigned rights) {
    if (length != 0) require(memory);
    const unsigned access = rights & ~unsigned{SPINDRIFT_REMOTE_NOTIFY | SPINDRIFT_REMOTE_IDEMPOTENT};
    if (access == 0 || access > (SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE)) {
        throw InputError{"rights must have SPINDRIFT_REMOTE_READ, SPINDRIFT_REMOTE_WRITE or both"};
    }
}

// Pools are touched sparsely, and the next ones would dirty other pages of the heap.
void give_back_memory() { malloc_trim(0); }

engine::PeerAddress address_of(const runtime::Endpoint& endpoint) {
    return {.ip = endpoint.config().address, .endpoint = endpoint.config().endpoint, .life = endpoint.config().life};
}

spindrift_status add_peer(spindrift_endpoint& handle, const engine::PeerAddress& address, spindrift_peer& peer) {
    const IpAddress& own = handle.endpoint.config().address;
    if (address.ip.is_v4() != own.is_v4()) {
        throw InputError{"peer {} cannot be reached from {}: use one IP version", runtime::to_text(address),
                         own.to_string()};
    }
    const auto added = call(handle, &Engine::add_peer, address);
    if (!added) return fail(SPINDRIFT_LIMIT_REACHED, "no room for another peer: raise max-peers");
    peer = *added;
    return SPINDRIFT_OK;
}

void copy_counters(const runtime::CounterValues& all, std::span<std::uint64_t> to) {
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = i < all.size() ? all.at(i) : 0;
}

// The caller's rows may be shorter or longer than ours.
template <typename Row>
std::size_t copy_table(std::vector<Row> (*read)(telemetry::Endpoints), spindrift_endpoint* endpoint, Row* to,
                       std::size_t size, std::size_t capacity) {
    std::vector<Row> rows;
    guarded({}, [&] { rows = read(std::array{&endpoint->endpoint}); });
    for (std::size_t i = 0; i < std::min(capacity, rows.size()); ++i) {
        std::byte* const entry = reinterpret_cast<std::byte*>(to) + i * size;
        std::memset(entry, 0, size);
        std::memcpy(entry, &rows[i], std::min(size, sizeof(Row)));
    }
    return rows.size();
}

}  // namespace

spindrift_status fail(spindrift_status status, std::string_view why) {
    telemetry::copy_text(why, last_error);
    return status;
}

}  // namespace spindrift::api

using namespace spindrift;
using namespace spindrift::api;

const char* spindrift_version() { return SPINDRIFT_VERSION; }

const char* spindrift_last_error() { return last_error.data(); }

void spindrift_set_log_sink(spindrift_log_sink sink, void* user) { set_log_sink(sink, user); }

spindrift_endpoint::spindrift_endpoint(runtime::Endpoint& opened, spindrift_node& owner)
    : endpoint{opened}, node{owner}, address{runtime::to_text(address_of(opened))} {}

spindrift_endpoint::~spindrift_endpoint() { delete collectives; }

// The groups go before the endpoints do, whose operations may point into their memory.
spindrift_node::~spindrift_node() {
    for (spindrift_endpoint& handle : handles) {
        if (Collectives* collectives = handle.collectives) guarded({}, [&] { collectives->close(); });
    }
    shut_down();
}

void spindrift_node_close(spindrift_node* node) {
    if (node == nullptr || node->is_inherited()) return;
    delete node;
    give_back_memory();
}

spindrift_status spindrift_node_load_keys(spindrift_node* node, const char* path) {
    return guarded({node}, [&] { node->load_keys(path != nullptr ? path : ""); });
}

spindrift_status spindrift_node_query(const spindrift_node* node, spindrift_node_info* info) {
    return guarded({node, info}, [&] {
        require_size(info->size, sizeof *info);
        const engine::Config& config = node->config(0);
        *info = {.size = sizeof *info,
                 .ends = static_cast<std::uint32_t>(node->ends()),
                 .endpoints = config.endpoints,
                 .payload_mtu = config.payload_mtu,
                 .link_gbps = config.link_gbps,
                 .base_rtt_ns = static_cast<std::uint64_t>(config.base_rtt.count()),
                 .description = node->description().c_str()};
    });
}

spindrift_status spindrift_endpoint_open(spindrift_node* node, spindrift_endpoint** endpoint) {
    return guarded({node, endpoint}, [&] {
        runtime::Endpoint* opened = node->open_endpoint();
        if (opened == nullptr)
            return fail(SPINDRIFT_LIMIT_REACHED, "every endpoint of this node is open: raise the setting endpoints");
        const std::scoped_lock lock{node->mutex};
        *endpoint = &node->handles.emplace_back(*opened, *node);
        return SPINDRIFT_OK;
    });
}

void spindrift_endpoint_shut_down(spindrift_endpoint* endpoint) { endpoint->endpoint.shut_down(); }

void spindrift_endpoint_close(spindrift_endpoint* endpoint) {
    if (endpoint == nullptr || endpoint->node.is_inherited()) return;
    spindrift_node& node = endpoint->node;
    guarded({}, [&] {
        if (Collectives* collectives = endpoint->collectives) collectives->close();
        node.close_endpoint(endpoint->endpoint);
    });
    const std::scoped_lock lock{node.mutex};
    node.handles.remove_if([&](const spindrift_endpoint& handle) { return &handle == endpoint; });
    give_back_memory();
}

const char* spindrift_endpoint_address(const spindrift_endpoint* endpoint) { return endpoint->address.c_str(); }

spindrift_status spindrift_peer_add(spindrift_endpoint* endpoint, const char* address, spindrift_peer* peer) {
    return guarded({endpoint, address, peer}, [&] { return add_peer(*endpoint, runtime::parse_peer(address), *peer); });
}

spindrift_status spindrift_peer_remove(spindrift_endpoint* endpoint, spindrift_peer peer) {
    return guarded({endpoint},
                   [&] { return found_or(endpoint->endpoint.remove_peer(peer), "this endpoint has no such peer"); });
}

spindrift_status spindrift_peer_address(spindrift_endpoint* endpoint, spindrift_peer peer,
                                        char address[SPINDRIFT_ADDRESS_SIZE]) {
    return guarded({endpoint, address}, [&] {
        const auto known = call(*endpoint, &Engine::address_of, peer);
        if (known) telemetry::copy_text(runtime::to_text(*known), {address, SPINDRIFT_ADDRESS_SIZE});
        return found_or(known.has_value(), "this endpoint has no such peer");
    });
}

spindrift_status spindrift_region_expose(spindrift_endpoint* endpoint, void* memory, size_t length, unsigned rights,
                                         spindrift_region* region) {
    return guarded({endpoint, region}, [&] {
        require_memory(memory, length, rights);
        const MutableBytes bytes{static_cast<std::byte*>(memory), length};
        const auto key = call(*endpoint, &Engine::add_region, bytes, rights);
        if (!key) return fail(SPINDRIFT_LIMIT_REACHED, "no room for another region: revoke one, or raise max-regions");
        *region = {*key, runtime::to_handle(
                             {address_of(endpoint->endpoint), *key, length, static_cast<std::uint8_t>(rights)})};
        return SPINDRIFT_OK;
    });
}

spindrift_status spindrift_region_expose_as(spindrift_endpoint* endpoint, uint64_t key, void* memory, size_t length,
                                            unsigned rights) {
    return guarded({endpoint}, [&] {
        require_memory(memory, length, rights);
        const MutableBytes bytes{static_cast<std::byte*>(memory), length};
        const spindrift_status status = call(*endpoint, &Engine::add_region_as, key, bytes, rights);
        if (status == SPINDRIFT_INVALID_ARGUMENT) return fail(status, "the key must be from 1 to 2^48 - 1");
        if (status == SPINDRIFT_TRY_AGAIN) return fail(status, "a region has that key: revoke it, or choose another");
        return status == SPINDRIFT_OK ? status
                                      : fail(status, "no room for another region: revoke one, or raise max-regions");
    });
}

spindrift_status spindrift_region_revoke(spindrift_endpoint* endpoint, uint64_t key) {
    return guarded({endpoint}, [&] {
        if (endpoint->node.is_inherited()) return SPINDRIFT_OK;
        return found_or(call(*endpoint, &Engine::revoke, key), "this endpoint has no region with that key");
    });
}

spindrift_status spindrift_region_import(spindrift_endpoint* endpoint, const spindrift_region_handle* handle,
                                         spindrift_remote* remote) {
    return guarded({endpoint, handle, remote}, [&] {
        const runtime::RegionName region = runtime::parse_handle(*handle);
        *remote = {.rights = region.rights, .key = region.key, .length = region.length};
        return add_peer(*endpoint, region.owner, remote->peer);
    });
}

size_t spindrift_post(spindrift_endpoint* endpoint, const spindrift_op* operations, size_t count,
                      spindrift_status* status) {
    Collectives* const collectives = endpoint->collectives;
    const engine::Posted posted =
        collectives != nullptr ? collectives->post({operations, count}) : endpoint->endpoint.post({operations, count});
    if (status != nullptr) *status = posted.status;
    return posted.accepted;
}

size_t spindrift_poll(spindrift_endpoint* endpoint, spindrift_completion* completions, size_t capacity) {
    if (Collectives* collectives = endpoint->collectives) [[unlikely]]
        return collectives->poll({completions, capacity});
    const std::size_t count = endpoint->endpoint.poll({completions, capacity});
    Collectives* const newcomer = endpoint->collectives;
    if (newcomer == nullptr) [[likely]]
        return count;
    newcomer->adopt({completions, count});
    return newcomer->poll({completions, capacity});
}

size_t spindrift_wait(spindrift_endpoint* endpoint, spindrift_completion* completions, size_t capacity,
                      uint64_t timeout_ns) {
    runtime::Endpoint& inner = endpoint->endpoint;
    for (Duration left{std::min<uint64_t>(timeout_ns, INT64_MAX)};;) {
        const std::uint32_t seen = inner.interrupts();
        if (endpoint->woken && endpoint->woken.exchange(false)) return 0;
        Collectives* const collectives = endpoint->collectives;
        std::size_t count = collectives != nullptr ? collectives->wait({completions, capacity}, left, seen)
                                                   : inner.wait({completions, capacity}, left, seen);
        if (Collectives* newcomer = endpoint->collectives; newcomer != collectives) [[unlikely]] {
            newcomer->adopt({completions, count});
            count = newcomer->poll({completions, capacity});
        }
        if (count != 0 || left == Duration::zero()) return count;
    }
}

void spindrift_wake(spindrift_endpoint* endpoint) {
    endpoint->woken = true;
    endpoint->endpoint.interrupt();
}

spindrift_status spindrift_endpoint_descriptor(spindrift_endpoint* endpoint, int* descriptor) {
    return guarded({endpoint, descriptor}, [&] { *descriptor = endpoint->endpoint.readiness_descriptor(); });
}
spindrift_status spindrift_cancel(spindrift_endpoint* endpoint, uint64_t context) {
    Collectives* const collectives = endpoint->collectives;
    const std::size_t count =
        collectives != nullptr ? collectives->cancel(context) : endpoint->endpoint.cancel(context);
    return count == 0 ? SPINDRIFT_NOT_FOUND : SPINDRIFT_OK;
}

spindrift_status spindrift_op_counter_open(spindrift_endpoint* endpoint, spindrift_op_counter* counter) {
    return guarded({endpoint, counter}, [&] {
        *counter = call(*endpoint, &Engine::open_counter);
        return *counter != 0 ? SPINDRIFT_OK : fail(SPINDRIFT_LIMIT_REACHED, "all 4095 counters are open: close one");
    });
}

spindrift_status spindrift_op_counter_close(spindrift_endpoint* endpoint, spindrift_op_counter counter) {
    return guarded({endpoint}, [&] {
        return found_or(call(*endpoint, &Engine::close_counter, counter), "this endpoint has no such counter");
    });
}

spindrift_status spindrift_op_counter_read(spindrift_endpoint* endpoint, spindrift_op_counter counter,
                                           spindrift_counts* counts) {
    return guarded({endpoint, counts}, [&] {
        const auto found = call(*endpoint, &Engine::read_counter, counter);
        if (found) *counts = *found;
        return found_or(found.has_value(), "this endpoint has no such counter");
    });
}

spindrift_status spindrift_region_count(spindrift_endpoint* endpoint, uint64_t key, unsigned accesses,
                                        spindrift_op_counter counter) {
    return guarded({endpoint}, [&] {
        if (accesses == 0 || accesses > (SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE)) {
            throw InputError{"accesses must be SPINDRIFT_REMOTE_READ, SPINDRIFT_REMOTE_WRITE or both"};
        }
        return found_or(call(*endpoint, &Engine::count_region, key, accesses, counter),
                        "this endpoint has no such region, or no such counter");
    });
}

spindrift_status spindrift_program_swap(spindrift_endpoint* endpoint, spindrift_program_kind kind, const char* choice,
                                        const char* peers) {
    return guarded({endpoint, choice}, [&] {
        require_kind(kind);
        const auto prefix = peers == nullptr ? IpPrefix{} : IpPrefix::parse(trimmed(peers));
        if (!prefix) throw InputError{"'{}' is not a prefix such as 198.18.1.0/24", peers};
        endpoint->endpoint.swap_program(
            kind, *prefix, kind == SPINDRIFT_CONTROLLER ? cc::controller(choice) : cc::path_policy(choice));
    });
}

spindrift_status spindrift_program_roll_back(spindrift_endpoint* endpoint, spindrift_program_kind kind) {
    return guarded({endpoint}, [&] {
        require_kind(kind);
        return found_or(endpoint->endpoint.roll_back_program(kind), "there is no swap to undo");
    });
}

size_t spindrift_counter_count() { return runtime::kCounterCount; }

const char* spindrift_counter_name(size_t index) {
    return index < runtime::kCounterCount ? runtime::kCounterNames.at(index).data() : nullptr;
}

void spindrift_counters_read(spindrift_endpoint* endpoint, uint64_t* values, size_t count) {
    copy_counters(endpoint->endpoint.counters(), {values, count});
}

void spindrift_port_counters_read(spindrift_endpoint* endpoint, uint64_t* values, size_t count) {
    runtime::visit_directory([&](const runtime::Directory& ports) {
        for (const auto& [number, port] : ports) {
            if (std::ranges::count(port.endpoints, &endpoint->endpoint) == 0) continue;
            copy_counters(telemetry::read_counters(port.endpoints), {values, count});
        }
    });
}

spindrift_status spindrift_counter_read(spindrift_endpoint* endpoint, const char* name, uint64_t* value) {
    return guarded({endpoint, name, value}, [&] {
        const auto* found = std::ranges::find(runtime::kCounterNames, name);
        if (found == runtime::kCounterNames.end()) {
            return fail(SPINDRIFT_NOT_FOUND, fmt::format("'{}' is not a counter; did you mean '{}'?", name,
                                                         nearest_name(name, runtime::kCounterNames)));
        }
        *value = endpoint->endpoint.counters().at(found - runtime::kCounterNames.begin());
        return SPINDRIFT_OK;
    });
}

uint64_t spindrift_latency_ns(spindrift_endpoint* endpoint, double share) {
    uint64_t time = 0;
    endpoint->endpoint.observe([&](const engine::Engine& engine, Time) { time = engine.latency().percentile(share); });
    return time;
}

size_t spindrift_flows_read(spindrift_endpoint* endpoint, spindrift_flow* flows, size_t size, size_t capacity) {
    return copy_table(telemetry::read_flows, endpoint, flows, size, capacity);
}

size_t spindrift_paths_read(spindrift_endpoint* endpoint, spindrift_path* paths, size_t size, size_t capacity) {
    return copy_table(telemetry::read_paths, endpoint, paths, size, capacity);
}

size_t spindrift_anomalies_read(spindrift_endpoint* endpoint, spindrift_anomaly* anomalies, size_t size,
                                size_t capacity) {
    return copy_table(telemetry::read_anomalies, endpoint, anomalies, size, capacity);
}

const char* spindrift_status_text(spindrift_status status) {
    switch (status) {
        case SPINDRIFT_OK: return "ok";
        case SPINDRIFT_TRY_AGAIN: return "a queue is full: poll and try again";
        case SPINDRIFT_INVALID_ARGUMENT: return "invalid argument";
        case SPINDRIFT_LIMIT_REACHED: return "a limit was reached";
        case SPINDRIFT_NOT_FOUND: return "not found";
        case SPINDRIFT_SYSTEM_ERROR: return "the operating system refused";
        case SPINDRIFT_BAD_KEY: return "the key names no region";
        case SPINDRIFT_BAD_RANGE: return "outside the region";
        case SPINDRIFT_NO_RIGHT: return "the region does not allow this";
        case SPINDRIFT_MISALIGNED: return "the atomic's target is misaligned";
        case SPINDRIFT_BAD_JOB: return "the target belongs to another job";
        case SPINDRIFT_NO_ENDPOINT: return "the peer has no such endpoint";
        case SPINDRIFT_NO_RECEIVE: return "the peer posted no receive in time";
        case SPINDRIFT_TOO_LONG: return "the message is longer than the receive";
        case SPINDRIFT_UNSUPPORTED: return "the target lacks this operation";
        case SPINDRIFT_REMOTE_ERROR: return "the target reported an error";
        case SPINDRIFT_CANCELLED: return "cancelled";
        case SPINDRIFT_TIMED_OUT: return "the deadline passed";
        case SPINDRIFT_DEPENDENCY_FAILED: return "not applied, because an operation that it depends on failed";
        case SPINDRIFT_CANCELLED_UNCONFIRMED: return "cancelled, without the target's confirmation";
        case SPINDRIFT_TIMED_OUT_UNCONFIRMED: return "the deadline passed, without the target's confirmation";
        case SPINDRIFT_PEER_TIMEOUT: return "the peer was silent for peer-timeout";
        case SPINDRIFT_PEER_RESET: return "the peer restarted or gave up the connection";
        case SPINDRIFT_MTU_MISMATCH: return "the path drops even small packets, or a pod differs in payload-mtu";
        case SPINDRIFT_CLOSED: return "the endpoint was closed";
        case SPINDRIFT_KEY_MISMATCH:
            return "no valid answer within peer-timeout: the ends differ in key-file, or the peer is not running";
        case SPINDRIFT_PROFILE_MISMATCH:
            return "one end has profile = local and the other profile = ip, or only one is on port udp: set both alike";
        case SPINDRIFT_PEER_BUSY:
            return "the peer answered, but for peer-timeout it or the path had no room: check that it polls, its max- "
                   "settings, and trimmed-dscp";
        case SPINDRIFT_CRC_MISMATCH: return "one end has crc = on and the other crc = off: set both alike";
        case SPINDRIFT_PEER_GONE:
            return "the endpoint that this peer means has closed or died, or the peer was removed";
        case SPINDRIFT_RANKS_DISAGREE: return "the ranks differ in the collective's operation, type, size or root";
        case SPINDRIFT_DOMAIN_STOPPED: return "max-bad-tags frames had a wrong tag: load the key file again to go on";
    }
    return "unknown status";
}
