// Spindrift for C++20. Set-up throws spindrift::Error; the data path returns values.
// spindrift.h states the rules of each call. Objects may be destroyed in any order.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "spindrift/messages.h"
#include "spindrift/spindrift.h"
#include "spindrift/statistics.h"

namespace spindrift {

using Status = spindrift_status;
using Peer = spindrift_peer;
using Op = spindrift_op;
using Completion = spindrift_completion;
using RegionHandle = spindrift_region_handle;
using Remote = spindrift_remote;

class Error : public std::runtime_error {
public:
    explicit Error(Status cause) : std::runtime_error{spindrift_last_error()}, status{cause} {}
    static void unless_ok(Status result) {
        if (result != SPINDRIFT_OK) throw Error{result};
    }
    Status status;
};

inline const char* status_text(const Completion& done) { return spindrift_status_text(Status(done.status)); }

// Each of these describes an operation. Set its `context`, `timeout_ns` or `traffic_class` if needed, then post it.
namespace op {

inline Op transfer(spindrift_verb verb, const Remote& remote, uint64_t offset, std::span<const std::byte> local) {
    Op op{};
    op.verb = static_cast<uint8_t>(verb);
    op.peer = remote.peer;
    op.key = remote.key;
    op.offset = offset;
    op.buffer = const_cast<std::byte*>(local.data());  // NOLINT: only reads and receives store to it
    op.length = local.size();
    return op;
}
inline Op write(const Remote& to, uint64_t offset, std::span<const std::byte> data) {
    return transfer(SPINDRIFT_WRITE, to, offset, data);
}
inline Op write_notify(const Remote& to, uint64_t offset, std::span<const std::byte> data, uint64_t value) {
    Op op = transfer(SPINDRIFT_WRITE_NOTIFY, to, offset, data);
    op.value = value;
    return op;
}
inline Op read(const Remote& from, uint64_t offset, std::span<std::byte> into) {
    return transfer(SPINDRIFT_READ, from, offset, into);
}
inline Op send(Peer to, std::span<const std::byte> data) { return transfer(SPINDRIFT_SEND, {to, 0, 0, 0}, 0, data); }
inline Op receive(std::span<std::byte> into) { return transfer(SPINDRIFT_RECEIVE, {}, 0, into); }
inline Op fence(Peer peer) { return transfer(SPINDRIFT_FENCE, {peer, 0, 0, 0}, 0, {}); }

inline Op watch_peer(Peer peer) { return transfer(SPINDRIFT_WATCH_PEER, {peer, 0, 0, 0}, 0, {}); }

// Pieces in any of one peer's regions. A notification, if one is asked for, names the region `at`.
inline Op keyed(spindrift_verb verb, const Remote& at, std::span<const spindrift_keyed_piece> pieces) {
    Op op = transfer(verb, at, 0, std::as_bytes(pieces));
    op.flags = SPINDRIFT_PIECES | SPINDRIFT_KEYED;
    op.length = pieces.size();
    return op;
}

// T is a 32- or 64-bit integer, float or double.
template <typename T>
requires(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8)) Op
    atomic(const Remote& at, uint64_t offset, spindrift_atomic kind, T operand, T compare = {}) {
    constexpr bool kWide = sizeof(T) == 8;
    using Bits = std::conditional_t<kWide, uint64_t, uint32_t>;
    Op op = transfer(SPINDRIFT_ATOMIC, at, offset, {});
    op.atomic = static_cast<uint8_t>(kind);
    op.type = kWide ? SPINDRIFT_UINT64 : SPINDRIFT_UINT32;
    if (std::is_signed_v<T>) op.type = kWide ? SPINDRIFT_INT64 : SPINDRIFT_INT32;
    if (std::is_floating_point_v<T>) op.type = kWide ? SPINDRIFT_DOUBLE : SPINDRIFT_FLOAT;
    op.value = std::bit_cast<Bits>(operand);
    op.compare = std::bit_cast<Bits>(compare);
    return op;
}
// The completion's `value` holds the bits of the old value.
template <typename T>
Op fetch_atomic(const Remote& at, uint64_t offset, spindrift_atomic kind, T operand, T compare = {}) {
    Op op = atomic(at, offset, kind, operand, compare);
    op.verb = SPINDRIFT_FETCH_ATOMIC;
    return op;
}

// Ordered messages; messages.h has their flags.
inline Op send_message(Peer to, std::span<const std::byte> data) {
    Op op = send(to, data);
    op.verb = SPINDRIFT_MESSAGE_SEND;
    return op;
}
inline Op receive_message(std::span<std::byte> into) {
    Op op = receive(into);
    op.verb = SPINDRIFT_MESSAGE_RECEIVE;
    return op;
}
inline Op send_tagged(Peer to, std::span<const std::byte> data, uint64_t tag) {
    Op op = send_message(to, data);
    op.flags = SPINDRIFT_TAGGED;
    op.tag = tag;
    return op;
}
inline Op receive_tagged(std::span<std::byte> into, uint64_t tag, uint64_t ignore = 0) {
    Op op = receive_message(into);
    op.flags = SPINDRIFT_TAGGED;
    op.tag = tag;
    op.ignore = ignore;
    return op;
}

}  // namespace op

// Memory that peers may reach, until this object goes.
class Region {
public:
    Region() = default;
    Region(std::shared_ptr<spindrift_endpoint> endpoint, std::span<std::byte> memory, unsigned rights)
        : endpoint_{std::move(endpoint)} {
        Error::unless_ok(spindrift_region_expose(endpoint_.get(), memory.data(), memory.size(), rights, &region_));
    }
    Region(Region&&) noexcept = default;
    Region& operator=(Region&& other) noexcept {
        revoke();
        endpoint_ = std::move(other.endpoint_);
        region_ = other.region_;
        return *this;
    }
    ~Region() { revoke(); }

    const RegionHandle& handle() const { return region_.handle; }
    uint64_t key() const { return region_.key; }
    void revoke() {
        if (const auto endpoint = std::exchange(endpoint_, {})) spindrift_region_revoke(endpoint.get(), key());
    }

private:
    std::shared_ptr<spindrift_endpoint> endpoint_;
    spindrift_region region_{};
};

// Closes when its last copy and its last region have gone.
class Endpoint {
public:
    explicit Endpoint(const std::shared_ptr<spindrift_node>& node) {
        spindrift_endpoint* opened = nullptr;
        Error::unless_ok(spindrift_endpoint_open(node.get(), &opened));
        endpoint_.reset(opened, [node](spindrift_endpoint* endpoint) { spindrift_endpoint_close(endpoint); });
    }
    spindrift_endpoint* get() const { return endpoint_.get(); }
    std::string address() const { return spindrift_endpoint_address(get()); }

    Peer add_peer(const std::string& address) {
        Peer peer{};
        Error::unless_ok(spindrift_peer_add(get(), address.c_str(), &peer));
        return peer;
    }
    void remove_peer(Peer peer) { Error::unless_ok(spindrift_peer_remove(get(), peer)); }
    [[nodiscard]] Region expose(std::span<std::byte> memory,
                                unsigned rights = SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE) {
        return {endpoint_, memory, rights};
    }
    Remote import_region(const RegionHandle& handle) {
        Remote remote{};
        Error::unless_ok(spindrift_region_import(get(), &handle, &remote));
        return remote;
    }

    [[nodiscard]] size_t post(std::span<const Op> ops, Status* why_not_all = nullptr) noexcept {
        return spindrift_post(get(), ops.data(), ops.size(), why_not_all);
    }
    [[nodiscard]] Status post(const Op& op) noexcept {
        Status status = SPINDRIFT_OK;
        spindrift_post(get(), &op, 1, &status);
        return status;
    }
    size_t poll(std::span<Completion> into) noexcept { return spindrift_poll(get(), into.data(), into.size()); }
    size_t wait(std::span<Completion> into, std::chrono::nanoseconds timeout) noexcept {
        const auto nanoseconds = static_cast<uint64_t>(std::max(timeout, timeout.zero()).count());
        return spindrift_wait(get(), into.data(), into.size(), nanoseconds);
    }
    std::optional<Completion> wait(std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max()) noexcept {
        Completion done{};
        return wait({&done, 1}, timeout) == 1 ? std::optional{done} : std::nullopt;
    }
    void wake() noexcept { spindrift_wake(get()); }
    int descriptor() {
        int number = -1;
        Error::unless_ok(spindrift_endpoint_descriptor(get(), &number));
        return number;
    }
    Status cancel(uint64_t context) noexcept { return spindrift_cancel(get(), context); }
    void shut_down() noexcept { spindrift_endpoint_shut_down(get()); }

    void swap_program(spindrift_program_kind kind, const std::string& choice, const std::string& peers = {}) {
        Error::unless_ok(spindrift_program_swap(get(), kind, choice.c_str(), peers.empty() ? nullptr : peers.c_str()));
    }
    void roll_back_program(spindrift_program_kind kind) { Error::unless_ok(spindrift_program_roll_back(get(), kind)); }

    std::map<std::string, uint64_t> counters() const {
        std::vector<uint64_t> values(spindrift_counter_count());
        spindrift_counters_read(get(), values.data(), values.size());
        std::map<std::string, uint64_t> named;
        for (size_t i = 0; i < values.size(); ++i) named[spindrift_counter_name(i)] = values[i];
        return named;
    }
    std::vector<spindrift_flow> flows() const { return table(spindrift_flows_read); }
    std::vector<spindrift_path> paths() const { return table(spindrift_paths_read); }
    std::vector<spindrift_anomaly> anomalies() const { return table(spindrift_anomalies_read); }

private:
    template <typename Row>
    std::vector<Row> table(size_t (*read)(spindrift_endpoint*, Row*, size_t, size_t)) const {
        std::vector<Row> all(read(get(), nullptr, sizeof(Row), 0));
        all.resize(std::min(all.size(), read(get(), all.data(), sizeof(Row), all.size())));
        return all;
    }

    std::shared_ptr<spindrift_endpoint> endpoint_;
};

// Ports and the threads that poll them. Closes when its last copy and its last endpoint have gone.
class Node {
public:
    using Options = std::vector<std::pair<std::string, std::string>>;  // such as {{"port", "udp"}, {"cc", "swift"}}

    explicit Node(const Options& given = {}) {
        std::vector<spindrift_setting> settings;
        settings.reserve(given.size());
        for (const auto& [name, value] : given) settings.push_back({name.c_str(), value.c_str()});
        spindrift_node_options options{};
        options.size = sizeof options;
        options.settings = settings.data();
        options.setting_count = settings.size();
        spindrift_node* opened = nullptr;
        Error::unless_ok(spindrift_node_open(&options, &opened));
        node_.reset(opened, spindrift_node_close);
    }
    explicit Node(std::shared_ptr<spindrift_node> opened) : node_{std::move(opened)} {}
    spindrift_node* get() const { return node_.get(); }
    Endpoint open_endpoint() { return Endpoint{node_}; }
    // Without a path, reads key-file again.
    void load_keys(const std::string& path = {}) { Error::unless_ok(spindrift_node_load_keys(get(), path.c_str())); }
    spindrift_node_info info() const {
        spindrift_node_info info{};
        info.size = sizeof info;
        Error::unless_ok(spindrift_node_query(get(), &info));
        return info;
    }

private:
    std::shared_ptr<spindrift_node> node_;
};

}  // namespace spindrift
