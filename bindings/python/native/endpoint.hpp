// An endpoint, and all the memory that it may touch.
//
// The GIL guards everything here. Python code can run wherever an object is made or dropped, and may close the
// endpoint, so what handle() gives is good for one call only. One thread at a time polls, without the GIL, and ends
// the operations of all.
#pragma once

#include <deque>
#include <forward_list>
#include <optional>
#include <span>
#include <unordered_map>

#include "loan.hpp"
#include "spindrift/collective.h"
#include "waiting.hpp"

namespace spindrift::python {

// An operation, a collective, or a wish for the next notification. It does not refer to its endpoint, so that an
// endpoint which nothing else refers to closes.
struct Request {
    Loan& borrow(py::handle object, Loan::Use use, const char* name) { return loans.emplace_front(object, use, name); }

    std::uint64_t context = 0;  // zero for a notification
    std::optional<std::uint32_t> group;
    std::forward_list<Loan> loans;
    std::vector<spindrift_keyed_piece> pieces;
    std::vector<std::uint64_t> shares;
    std::vector<py::object> callbacks;
    py::object decode;  // if set, makes the result's value from its bits

    bool done = false;
    spindrift_completion completion{};
    std::string cause;  // of a failure, where there is more to say than its status does
};

class Endpoint : public std::enable_shared_from_this<Endpoint> {
public:
    using RequestPtr = std::shared_ptr<Request>;

    Endpoint(std::shared_ptr<spindrift_node> node, spindrift_endpoint* handle)
        : node_{std::move(node)}, handle_{handle} {}
    Endpoint(const Endpoint&) = delete;
    ~Endpoint() { close(); }

    spindrift_endpoint* handle() const;  // raises once it is closed
    void close();

    spindrift_region expose(py::handle memory, unsigned rights);
    void revoke(std::uint64_t key);

    void open_group(const spindrift_group_options& options);
    spindrift_group* group(std::uint32_t id) const;  // as handle()
    void close_group(std::uint32_t id);

    // These wait for room, until the deadline.
    void post(const RequestPtr& request, spindrift_op op);
    void post(const RequestPtr& request, spindrift_collective collective);
    RequestPtr next_notification();

    bool wait(const Request& request, Patience patience);  // gives whether it is done
    void cancel(const RequestPtr& request);
    void call_when_done(Request& request, py::object callback);

private:
    template <typename Attempt>
    void post_with(const RequestPtr& request, std::uint64_t timeout_ns, Attempt attempt);
    void turn(Duration longest);
    void take(const spindrift_completion& completion, std::vector<RequestPtr>& ended);
    void end(RequestPtr request, const spindrift_completion& completion, std::vector<RequestPtr>& ended);
    static void settle(std::span<const RequestPtr> ended);
    void serve_callbacks();

    std::shared_ptr<spindrift_node> node_;
    spindrift_endpoint* handle_;  // null from the moment that closing begins
    std::unordered_map<std::uint64_t, std::unique_ptr<Loan>> regions_;
    std::unordered_map<std::uint32_t, spindrift_group*> groups_;
    std::unordered_map<std::uint64_t, RequestPtr> posted_;
    std::uint64_t last_context_ = 0;

    std::deque<spindrift_completion> notifications_;
    std::uint64_t notifications_dropped_ = 0;
    std::deque<RequestPtr> listeners_;

    bool polling_ = false;
    Condition turn_ended_;

    std::size_t with_callbacks_ = 0;  // requests
    bool serving_ = false;
    Condition callback_added_;
};

}  // namespace spindrift::python
