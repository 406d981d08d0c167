#include "endpoint.hpp"

#include <array>

#include "node.hpp"
#include "spindrift/messages.h"

namespace spindrift::python {
namespace {

using namespace pybind11::literals;

// Waiting for an operation also takes notifications from the library, so its own limit does not hold peers back.
constexpr std::size_t kMostNotifications = 65536;
constexpr Duration kIdleThreadStays = std::chrono::milliseconds{200};

void obey_signals() {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set{};
}

// Nobody could learn of its end, so it must not use up a notification.
bool is_abandoned(const Endpoint::RequestPtr& listener) { return listener.use_count() == 1; }

}  // namespace

spindrift_endpoint* Endpoint::handle() const {
    if (handle_ == nullptr || is_forked_child()) fail_as_closed("endpoint");
    return handle_;
}

void Endpoint::close() {
    spindrift_endpoint* const handle = std::exchange(handle_, nullptr);
    if (handle == nullptr || is_forked_child()) return;
    if (polling_) spindrift_wake(handle);
    while (polling_) turn_ended_.wait(Patience::kSlice);

    std::vector<RequestPtr> ended;
    for (spindrift_completion last{}; !posted_.empty() && spindrift_poll(handle, &last, 1) != 0;) take(last, ended);
    groups_.clear();
    without_gil([&] { spindrift_endpoint_close(handle); });
    node_.reset();

    const spindrift_completion closed{.status = SPINDRIFT_CLOSED};
    for (auto& [context, request] : std::exchange(posted_, {})) end(std::move(request), closed, ended);
    for (RequestPtr& listener : std::exchange(listeners_, {})) end(std::move(listener), closed, ended);
    notifications_.clear();
    turn_ended_.notify_all();
    callback_added_.notify_all();
    std::exchange(regions_, {}).clear();
    settle(ended);
}

spindrift_region Endpoint::expose(py::handle memory, unsigned rights) {
    const bool written = (rights & SPINDRIFT_REMOTE_WRITE) != 0;
    auto loan = std::make_unique<Loan>(memory, written ? Loan::Use::destination : Loan::Use::source, "the memory");
    spindrift_region region{};
    check(spindrift_region_expose(handle(), loan->data(), loan->size(), rights, &region));
    regions_.emplace(region.key, std::move(loan));
    return region;
}

void Endpoint::revoke(std::uint64_t key) {
    if (is_forked_child()) return;
    // Another thread may be closing the endpoint, and until it has, peers can reach the memory.
    while (handle_ == nullptr && node_) turn_ended_.wait(Patience::kSlice);
    if (handle_ == nullptr || !regions_.contains(key)) return;
    check(spindrift_region_revoke(handle_, key));
    regions_.extract(key);
}

void Endpoint::open_group(const spindrift_group_options& options) {
    spindrift_group* opened = nullptr;
    check(spindrift_group_open(handle(), &options, &opened));
    groups_.emplace(options.id, opened);
}

spindrift_group* Endpoint::group(std::uint32_t id) const {
    handle();
    const auto found = groups_.find(id);
    if (found == groups_.end()) fail_as_closed("group");
    return found->second;
}

void Endpoint::close_group(std::uint32_t id) {
    if (handle_ == nullptr || is_forked_child()) return;
    if (const auto entry = groups_.extract(id)) spindrift_group_close(entry.mapped());
}

template <typename Attempt>
void Endpoint::post_with(const RequestPtr& request, std::uint64_t timeout_ns, Attempt attempt) {
    request->context = ++last_context_;
    for (const Patience patience{timeout_ns}; !attempt();) {
        if (patience.is_over()) fail(SPINDRIFT_TRY_AGAIN, "too many operations were under way, until the deadline");
        // Room can also come without a completion.
        turn(std::min<Duration>(patience.slice(), std::chrono::milliseconds{1}));
        obey_signals();
    }
    posted_.emplace(request->context, request);
}

void Endpoint::post(const RequestPtr& request, spindrift_op op) {
    post_with(request, op.timeout_ns, [&] {
        op.context = request->context;
        spindrift_status status = SPINDRIFT_OK;
        if (spindrift_post(handle(), &op, 1, &status) == 1) return true;
        if (status == SPINDRIFT_TRY_AGAIN) return false;
        if (status != SPINDRIFT_INVALID_ARGUMENT) fail(status, spindrift_status_text(status));
        refuse("this endpoint has no peer {}, or {}", op.peer,
               op.verb == SPINDRIFT_DATAGRAM_SEND ? "the datagram is too long for payload-mtu"
                                                  : "the operation's arguments do not go together");
    });
}

void Endpoint::post(const RequestPtr& request, spindrift_collective collective) {
    post_with(request, collective.timeout_ns, [&] {
        collective.context = request->context;
        const spindrift_status status = spindrift_group_post(group(*request->group), &collective);
        if (status != SPINDRIFT_TRY_AGAIN) check(status);
        return status == SPINDRIFT_OK;
    });
}

Endpoint::RequestPtr Endpoint::next_notification() {
    handle();
    if (const std::uint64_t dropped = std::exchange(notifications_dropped_, 0)) {
        fail(SPINDRIFT_LIMIT_REACHED,
             fmt::format("{} notifications were dropped, because {} had not been taken", dropped, kMostNotifications));
    }
    auto request = std::make_shared<Request>();
    if (notifications_.empty()) {
        std::erase_if(listeners_, is_abandoned);
        return listeners_.emplace_back(std::move(request));
    }
    request->done = true;
    request->completion = notifications_.front();
    notifications_.pop_front();
    return request;
}

bool Endpoint::wait(const Request& request, Patience patience) {
    while (!request.done) {
        if (is_forked_child()) fail_as_closed("endpoint");
        turn(patience.slice());
        if (request.done || patience.is_over()) break;
        obey_signals();
    }
    return request.done;
}

void Endpoint::cancel(const RequestPtr& request) {
    if (request->done || handle_ == nullptr || is_forked_child()) return;
    if (request->context != 0) return void(spindrift_cancel(handle_, request->context));
    std::erase(listeners_, request);
    std::vector<RequestPtr> ended;
    end(request, {.status = SPINDRIFT_CANCELLED}, ended);
    if (polling_) spindrift_wake(handle_);
    settle(ended);
}

void Endpoint::turn(Duration longest) {
    if (polling_ || handle_ == nullptr) return turn_ended_.wait(longest);
    std::array<spindrift_completion, 64> batch;
    std::size_t count = 0;
    polling_ = true;
    without_gil([&, handle = handle_] { count = spindrift_wait(handle, batch.data(), batch.size(), longest.count()); });
    polling_ = false;

    std::vector<RequestPtr> ended;
    for (const spindrift_completion& completion : std::span{batch.data(), count}) take(completion, ended);
    turn_ended_.notify_all();
    settle(ended);
}

// This and end() run no Python code.
void Endpoint::take(const spindrift_completion& completion, std::vector<RequestPtr>& ended) {
    if (completion.verb != SPINDRIFT_NOTIFICATION) {
        if (auto entry = posted_.extract(completion.context)) end(std::move(entry.mapped()), completion, ended);
        return;
    }
    while (!listeners_.empty() && is_abandoned(listeners_.front())) listeners_.pop_front();
    if (!listeners_.empty()) {
        end(std::move(listeners_.front()), completion, ended);
        listeners_.pop_front();
    } else if (notifications_.size() < kMostNotifications) {
        notifications_.push_back(completion);
    } else {
        ++notifications_dropped_;
    }
}

void Endpoint::end(RequestPtr request, const spindrift_completion& completion, std::vector<RequestPtr>& ended) {
    request->done = true;
    request->completion = completion;
    if (completion.status != SPINDRIFT_OK && request->group && groups_.contains(*request->group))
        request->cause = spindrift_group_describe(groups_.at(*request->group));
    if (!request->callbacks.empty()) --with_callbacks_;
    ended.push_back(std::move(request));
}

// Gives the buffers back, and runs the callbacks. A failure in one must not keep the others from running.
void Endpoint::settle(std::span<const RequestPtr> ended) {
    for (const RequestPtr& request : ended) request->loans.clear();
    std::exception_ptr interruption;
    for (const RequestPtr& request : ended) {
        for (const py::object& callback : std::exchange(request->callbacks, {})) {
            try {
                callback();
            } catch (py::error_already_set& error) {
                if (error.matches(PyExc_Exception)) {
                    error.discard_as_unraisable(callback);
                } else {
                    interruption = std::current_exception();
                }
            }
        }
    }
    if (interruption) std::rethrow_exception(interruption);
}

void Endpoint::call_when_done(Request& request, py::object callback) {
    if (!request.done && is_forked_child()) fail_as_closed("endpoint");
    if (request.done) return void(callback());
    if (request.callbacks.empty()) ++with_callbacks_;
    request.callbacks.push_back(std::move(callback));
    if (std::exchange(serving_, true)) return callback_added_.notify_all();
    try {
        const py::cpp_function serve{[self = shared_from_this()] { self->serve_callbacks(); }};
        py::module_::import("threading")
            .attr("Thread")("target"_a = serve, "name"_a = "spindrift-callbacks", "daemon"_a = true)
            .attr("start")();
    } catch (...) {
        serving_ = false;
        throw;
    }
}

// The thread ends when it is idle, since it keeps the endpoint open.
void Endpoint::serve_callbacks() {
    while (handle_ != nullptr && !is_forked_child()) {
        if (with_callbacks_ == 0) callback_added_.wait(kIdleThreadStays);
        if (with_callbacks_ == 0) break;
        try {
            turn(std::chrono::seconds{1});
        } catch (py::error_already_set& error) {
            error.discard_as_unraisable("a callback of Spindrift");
        }
    }
    serving_ = false;
}

}  // namespace spindrift::python
