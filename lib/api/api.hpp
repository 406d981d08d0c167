#pragma once

#include <list>

#include "base/error.hpp"
#include "runtime/node.hpp"

namespace spindrift::api {
class Collectives;
}

// What the C interface's handles point to.

struct spindrift_endpoint {
    spindrift_endpoint(spindrift::runtime::Endpoint& opened, spindrift_node& owner);
    ~spindrift_endpoint();

    spindrift::runtime::Endpoint& endpoint;
    spindrift_node& node;
    std::string address;
    // Owned. The first group sets it, perhaps while another thread polls.
    std::atomic<spindrift::api::Collectives*> collectives{nullptr};
    std::atomic<bool> woken{false};  // until a wait has returned for it
};

struct spindrift_node : spindrift::runtime::Node {
    using Node::Node;
    ~spindrift_node();

    // A forked child may close its copy as it exits, which must touch nothing that the parent has.
    bool is_inherited() const { return process != getpid(); }

    const pid_t process = getpid();
    std::mutex mutex;
    std::list<spindrift_endpoint> handles;
};

namespace spindrift::api {

// Opens the port. With `telemetry`, answers /spindrift/... on DPDK's telemetry socket from now on, for every endpoint
// of the process. The socket is EAL's, so this starts EAL if no port has. A failure of that is logged: traffic does not
// depend on it.
port::Link open_observed_link(settings::Settings settings);

// A node for spindrift::Node, from settings that are loaded already. Throws InputError.
std::shared_ptr<spindrift_node> open_node(const settings::Settings& settings);

// Gives the status back, and leaves the text for spindrift_last_error().
spindrift_status fail(spindrift_status status, std::string_view why);

inline void require(const void* pointer) {
    if (pointer == nullptr) throw InputError{"an argument is null"};
}

// Makes the call unless a required pointer is null. No exception may reach a caller in C. A call that gives no status
// has succeeded if it returns.
template <typename Call>
spindrift_status guarded(std::initializer_list<const void*> required, Call&& call) noexcept {
    try {
        for (const void* pointer : required) require(pointer);
        if constexpr (std::is_void_v<decltype(call())>) {
            call();
            return SPINDRIFT_OK;
        } else {
            return call();
        }
    } catch (const InputError& error) {
        return fail(SPINDRIFT_INVALID_ARGUMENT, error.what());
    } catch (const std::bad_alloc&) {
        return fail(SPINDRIFT_SYSTEM_ERROR, "out of memory: lower the max- settings, or allow the process more");
    } catch (const std::exception& error) {
        return fail(SPINDRIFT_SYSTEM_ERROR, error.what());
    }
}

inline void require_size(std::size_t given, std::size_t known) {
    if (given < known) throw InputError{"set the structure's `size` to its sizeof"};
}

}  // namespace spindrift::api
