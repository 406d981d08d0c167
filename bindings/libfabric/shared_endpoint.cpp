#include "shared_endpoint.hpp"

#include <cstdio>
#include <span>
#include <vector>

#include "endpoint.hpp"

namespace spindrift::libfabric {
namespace {

// MPI spins on an empty queue even when ranks outnumber cores, and the rank that it waits for may need this one.
constexpr unsigned kPollsBeforeYield = 256;
constexpr int kLongestStallMs = 30'000;

constinit std::mutex seating;
constinit SharedEndpoint* instance = nullptr;
constinit unsigned seats = 0;

spindrift_status open_node(const Placement::Wish& wish, spindrift_node*& node) {
    // Telemetry would start EAL in every rank, which the udp port has no other need for.
    // All endpoints of a process share its operations, and full receive queues must leave some for the sends.
    std::vector<spindrift_setting> defaults{{"port", "udp"}, {"telemetry", "off"}, {"max-operations", "49152"}};
    if (!wish.address.empty()) defaults.push_back({"address", wish.address.c_str()});
    if (!wish.interface.empty()) defaults.push_back({"interface", wish.interface.c_str()});
    const spindrift_node_options options{
        .size = sizeof options, .defaults = defaults.data(), .default_count = defaults.size()};
    return spindrift_node_open(&options, &node);
}

}  // namespace

int error_of(spindrift_status status) {
    switch (status) {
        case SPINDRIFT_OK: return FI_SUCCESS;
        case SPINDRIFT_TRY_AGAIN: return FI_EAGAIN;
        case SPINDRIFT_INVALID_ARGUMENT:
        case SPINDRIFT_RANKS_DISAGREE:
        case SPINDRIFT_MISALIGNED: return FI_EINVAL;
        case SPINDRIFT_LIMIT_REACHED: return FI_ENOSPC;
        case SPINDRIFT_NOT_FOUND: return FI_ENOMSG;
        case SPINDRIFT_BAD_KEY: return FI_ENOKEY;
        case SPINDRIFT_BAD_RANGE:
        case SPINDRIFT_NO_RIGHT:
        case SPINDRIFT_BAD_JOB: return FI_EACCES;
        case SPINDRIFT_NO_ENDPOINT: return FI_ECONNREFUSED;
        case SPINDRIFT_NO_RECEIVE: return FI_ENORX;
        case SPINDRIFT_TOO_LONG: return FI_ETRUNC;
        case SPINDRIFT_UNSUPPORTED: return FI_EOPNOTSUPP;
        case SPINDRIFT_REMOTE_ERROR: return FI_EREMOTEIO;
        case SPINDRIFT_CANCELLED:
        case SPINDRIFT_DEPENDENCY_FAILED:
        case SPINDRIFT_CANCELLED_UNCONFIRMED: return FI_ECANCELED;
        case SPINDRIFT_TIMED_OUT:
        case SPINDRIFT_TIMED_OUT_UNCONFIRMED:
        case SPINDRIFT_PEER_TIMEOUT: return FI_ETIMEDOUT;
        case SPINDRIFT_PEER_GONE:
        case SPINDRIFT_PEER_RESET: return FI_ECONNRESET;
        case SPINDRIFT_MTU_MISMATCH: return FI_EMSGSIZE;
        case SPINDRIFT_CLOSED: return FI_ESHUTDOWN;
        case SPINDRIFT_KEY_MISMATCH:
        case SPINDRIFT_DOMAIN_STOPPED: return FI_EKEYREJECTED;
        default: return FI_EIO;
    }
}

void check(spindrift_status status) {
    if (status != SPINDRIFT_OK) throw Failure{error_of(status), "{}", spindrift_last_error()};
}

void tell_user(std::string_view line) {
    if (fi_log_enabled(&provider, FI_LOG_WARN, FI_LOG_CORE) != 0) return;
    std::fprintf(stderr, "spindrift: %.*s\n", static_cast<int>(line.size()), line.data());
}

SharedEndpoint::Seat SharedEndpoint::join(const fi_info& info) {
    const std::scoped_lock lock{seating};
    if (seats == 0) instance = new SharedEndpoint{info};
    ++seats;
    return Seat{instance};
}

void SharedEndpoint::Leave::operator()(SharedEndpoint* shared) const {
    const std::scoped_lock lock{seating};
    if (--seats == 0) delete shared;
}

// Exit may come from a signal handler inside one of our calls, so no lock is waited for long.
bool SharedEndpoint::seize() {
    constexpr int kAttempts = 100;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
        const bool has_state = state_.try_lock();
        if (has_state) spindrift_wake(transport_);
        std::this_thread::sleep_for(std::chrono::milliseconds{2});  // a thread that waits stops polling
        if (!has_state) continue;
        if (polling_.try_lock()) return true;
        state_.unlock();
    }
    return false;
}

// The locks are not given back, which keeps other threads away from the closed endpoint.
void SharedEndpoint::close_at_exit() noexcept {
    const std::unique_lock seated{seating, std::try_to_lock};
    if (!seated || seats == 0 || instance->process_ != getpid() || !instance->seize()) return;
    if (instance->unsent() != 0) {
        instance->polling_.unlock();
        instance->state_.unlock();
        instance->finish_unsent();
        if (!instance->seize()) return;
    }
    spindrift_endpoint_close(instance->transport_);
    std::this_thread::sleep_for(kLease);
}

SharedEndpoint::SharedEndpoint(const fi_info& info) {
    spindrift_node* node = nullptr;
    spindrift_status status = open_node(placement_.wish_of(info), node);
    node_.reset(node);
    if (status == SPINDRIFT_OK) status = spindrift_endpoint_open(node, &transport_);
    if (status != SPINDRIFT_OK) tell_user(spindrift_last_error());
    check(status);

    spindrift_node_info about{.size = sizeof about};
    check(spindrift_node_query(node, &about));
    largest_datagram_ = std::min<std::size_t>(kLargestDatagram, about.payload_mtu);
    placement_.settle(spindrift_endpoint_address(transport_), about);
    if (placement_.has_lost_service(info)) {
        tell_user(
            fmt::format("another process was at {} first, so a node and a service lead there. Peers of this one need "
                        "the name from fi_getname",
                        name().host()));
    }
    check(spindrift_region_expose_as(transport_, name().life(), nullptr, 0, SPINDRIFT_REMOTE_WRITE));
    next_queue_ = static_cast<std::uint16_t>(name().life());  // so that the messages of two lives do not mix
    log(FI_LOG_INFO, fmt::format("at {}: {}", name().place(), about.description));
    std::this_thread::sleep_for(kLease);  // peers may still trust a process that was killed at this address
}

// The address stays ours until no peer trusts it any more. Closing the node alone would not wait for injected messages.
SharedEndpoint::~SharedEndpoint() {
    finish_unsent();
    if (courier_.request_stop()) {
        wake_courier();
        courier_.join();
    }
    const bool still_sends = !std::ranges::all_of(closed_, &Endpoint::is_idle);
    if (!still_sends) {
        spindrift_region_revoke(transport_, name().life());
        await(kLease.count(), [] { return false; });
    }
    spindrift_endpoint_close(std::exchange(transport_, nullptr));
    if (still_sends) std::this_thread::sleep_for(kLease);
}

// Spindrift's own close waits only for what it has been given as injected.
void SharedEndpoint::finish_unsent() {
    for (std::size_t left = unsent(); left != 0; left = unsent()) {
        if (!await(kLongestStallMs, [&] { return unsent() != left; })) return;
    }
}

void SharedEndpoint::adopt(Endpoint* closed) {
    closed_.emplace_back(closed);
    std::erase_if(closed_, [](const std::unique_ptr<Endpoint>& endpoint) { return endpoint->is_idle(); });
}

void SharedEndpoint::cancel_receives_from(const Life& life) {
    for (Endpoint* const endpoint : endpoints_) {
        if (endpoint != nullptr) endpoint->cancel_receives_from(life);
    }
}

void SharedEndpoint::start_courier() {
    if (!courier_.joinable()) courier_ = std::jthread{[this](const std::stop_token& stop) { run_courier(stop); }};
}

// It naps between polls, so that it keeps no other thread from polling.
void SharedEndpoint::run_courier(const std::stop_token& stop) {
    using namespace std::chrono_literals;
    pthread_setname_np(pthread_self(), "spindrift-names");
    for (std::uint32_t calls = courier_calls_; !stop.stop_requested(); calls = courier_calls_) {
        for (auto nap = 50us; lives_.held() + joins_ != 0 && !stop.stop_requested(); nap = std::min(2 * nap, 1000us)) {
            std::this_thread::sleep_for(nap);
            poll();
            const auto locked = lock();
            lives_.advance();
        }
        courier_calls_.wait(calls);
    }
}

// Queues are taken in turn, so that a late message for a closed endpoint does not reach the next one.
std::uint16_t SharedEndpoint::free_port() {
    for (unsigned tried = 0; tried < SPINDRIFT_QUEUES; ++tried) {
        const auto queue = static_cast<std::uint16_t>(next_queue_++ % SPINDRIFT_QUEUES);
        if (queue < kFirstGroupQueue && endpoint_at(queue) == nullptr) return Name::kFirstAutomaticPort + queue;
    }
    throw Failure{FI_ENOSPC, "this process has {} endpoints open, which is the most", kFirstGroupQueue};
}

spindrift_group* SharedEndpoint::open_group(spindrift_group_options options, std::uint32_t roster) {
    if (endpoint_at(kFirstGroupQueue) != nullptr || endpoint_at(kFirstGroupQueue + 1) != nullptr) {
        throw Failure{FI_EADDRINUSE, "groups need the ports that are {} and {} modulo {}, and an endpoint has one",
                      kFirstGroupQueue, kFirstGroupQueue + 1, unsigned{SPINDRIFT_QUEUES}};
    }
    options.id = roster + (groups_formed_.contains(roster) ? groups_formed_[roster] : 0);
    spindrift_group* group = nullptr;
    check(spindrift_group_open(transport_, &options, &group));
    ++groups_formed_[roster];
    return group;
}

void SharedEndpoint::poll() {
    if (!polling_.try_lock()) return;
    const std::size_t count = spindrift_poll(transport_, completions_.data(), completions_.size());
    if (count != 0) deliver(count);
    const bool idle = ++empty_polls_ % kPollsBeforeYield == 0;
    polling_.unlock();
    if (idle) std::this_thread::yield();
}

// One thread waits in Spindrift on behalf of all, and the others wait for it to come back.
void SharedEndpoint::wait(std::chrono::nanoseconds longest, std::uint32_t seen) {
    auto locked = lock();
    if (news_ != seen) return;
    if (has_waiter_) {
        if (longest.count() != 0) waiter_is_back_.wait_for(locked, longest);
        return;
    }
    has_waiter_ = true;
    locked.unlock();
    if (const std::scoped_lock polling{polling_}; news_ == seen) {
        const std::size_t count = spindrift_wait(transport_, completions_.data(), completions_.size(), longest.count());
        if (count != 0) deliver(count);
    }
    locked.lock();
    has_waiter_ = false;
    locked.unlock();
    waiter_is_back_.notify_all();
}

void SharedEndpoint::wake_waiters() {
    count_news();
    if (has_waiter_) spindrift_wake(transport_);
}

void SharedEndpoint::deliver(std::size_t count) {
    empty_polls_ = 0;
    const auto locked = lock();
    for (const spindrift_completion& completion : std::span{completions_}.first(count)) {
        if (completion.verb != SPINDRIFT_NOTIFICATION) [[likely]] {
            if (Lives::is_answer(completion)) [[unlikely]] {
                lives_.take_answer(completion);
                continue;
            }
            Operation& operation = *reinterpret_cast<Operation*>(completion.context);
            operation.endpoint->complete(operation, completion);
        } else if (completion.context == name().life()) {
            lives_.take_greeting(completion.peer, completion.value);
        } else if (Endpoint* const endpoint = endpoint_at(completion.queue)) {
            endpoint->notify(completion);
        }
    }
    count_news();
}

}  // namespace spindrift::libfabric
