#pragma once

#include <list>

#include "base/error.hpp"
#include "runtime/node.hpp"

namespace spindrift::api {

// Stands between the application and an endpoint's completions, to run operations that are made of several others.
class Interposer {
public:
    virtual ~Interposer() = default;
    virtual engine::Posted post(std::span<const spindrift_op> operations) = 0;
    virtual std::size_t poll(std::span<spindrift_completion> completions) = 0;
    virtual std::size_t wait(std::span<spindrift_completion> completions, Duration timeout) = 0;
    // Takes what a call that began before the interposer was there has taken from the endpoint.
    virtual void adopt(std::span<const spindrift_completion> arrived) = 0;
    virtual std::size_t cancel(std::uint64_t context) = 0;
    virtual void close() = 0;  // before the endpoint does
};

}  // namespace spindrift::api

// What the C interface's handles point to.

struct spindrift_endpoint {
    spindrift_endpoint(spindrift::runtime::Endpoint& opened, spindrift_node& owner, std::string at)
        : endpoint{opened}, node{owner}, address{std::move(at)} {}

    spindrift::runtime::Endpoint& endpoint;
    spindrift_node& node;
    std::string address;
    // Set by the first group of collectives, perhaps while another thread polls.
    std::unique_ptr<spindrift::api::Interposer> owned_interposer;
    std::atomic<spindrift::api::Interposer*> interposer{nullptr};
};

struct spindrift_node : spindrift::runtime::Node {
    using Node::Node;
    ~spindrift_node();

    std::mutex mutex;
    std::list<spindrift_endpoint> handles;
};

namespace spindrift::api {

// spindrift_node_open(), for whoever links in the drivers.
spindrift_status open_node(const spindrift_node_options* options, spindrift_node** node,
                           port::Link (*open_link)(const settings::Settings&));

// Gives the status back, and leaves the text for spindrift_last_error().
spindrift_status fail(spindrift_status status, std::string_view why);

// No exception may reach a caller in C.
template <typename Call>
spindrift_status guarded(Call&& call) noexcept {
    try {
        return call();
    } catch (const InputError& error) {
        return fail(SPINDRIFT_INVALID_ARGUMENT, error.what());
    } catch (const std::bad_alloc&) {
        return fail(SPINDRIFT_SYSTEM_ERROR, "out of memory: lower the max- settings, or allow the process more");
    } catch (const std::exception& error) {
        return fail(SPINDRIFT_SYSTEM_ERROR, error.what());
    }
}

template <typename... Pointers>
void require(const Pointers*... pointers) {
    if (((pointers == nullptr) || ...)) throw InputError{"an argument is null"};
}

inline void require_size(std::size_t given, std::size_t known) {
    if (given < known) throw InputError{"set the structure's `size` to its sizeof"};
}

}  // namespace spindrift::api
