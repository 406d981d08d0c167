#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#include <bit>

#include "address_vector.hpp"
#include "completion_queue.hpp"
#include "counter.hpp"
#include "operations.hpp"
#include "spindrift/collective.h"
#include "unread_failures.hpp"

namespace spindrift::libfabric {

// Marks fi_inject and its kin, which report no success and have no context. It is one of the provider's own flag bits.
inline constexpr std::uint64_t kSilent = std::uint64_t{1} << 60;

inline constexpr std::uint64_t kCollective = FI_COLLECTIVE | FI_SEND;

// A data transfer call, as libfabric's side of it goes.
struct Request {
    std::uint64_t kind;  // the flags of its completion, such as FI_TAGGED | FI_SEND
    fi_addr_t address;
    std::uint64_t flags;
    void* context;
    std::unique_ptr<Staging> staging;
};

// An endpoint for reliable or unreliable datagrams: one message queue of the shared endpoint.
class Endpoint final : public fid_ep, public Shared {
public:
    using Handle = fid_ep;
    static fi_ops fid_calls;

    Endpoint(Domain& domain, const fi_info& info, void* context);
    ~Endpoint();

    void close();  // hands the object to the shared endpoint

    // The flags of calls that take none.
    std::uint64_t transmit_flags() const { return transmit_.flags; }
    std::uint64_t receive_flags() const { return receive_.flags; }
    bool orders_atomic_reads() const { return (orders_ & kAtomicReadOrders) != 0; }

    // Each adds the peer, the context and what the flags mean, and posts. A transfer's parts have one completion.
    ssize_t transmit(std::span<spindrift_op> parts, Request& request);
    ssize_t receive(spindrift_op& op, Request& request);
    ssize_t collect(spindrift_collective& wanted, std::optional<fi_addr_t> root, Request& request);

    // For its groups, under the shared endpoint's lock.
    SharedEndpoint& shared() const { return shared_; }
    const AddressVector& addresses() const { return *addresses_; }
    EventQueue& events() const { return *events_; }
    const Name& name() const { return name_; }
    std::uint8_t traffic_class() const { return traffic_class_; }
    void leave(Group& group) { std::erase(groups_, &group); }

    // From the shared endpoint, under its lock.
    void complete(Operation& operation, const spindrift_completion& completion) noexcept;
    void notify(const spindrift_completion& notification) noexcept;
    static void end_unposted(const spindrift_op& op, spindrift_status status) noexcept;
    void cancel_receives_from(const Life& life);
    bool is_idle();

    int bind(struct fid* other, std::uint64_t flags);
    int control(int command, void* argument);
    ssize_t cancel(void* context);
    int join(const void* address, std::uint64_t flags, fid_mc** handle, void* context);
    int get_option(int level, int option, void* value, std::size_t* size);
    int set_option(int level, int option, const void* value, std::size_t size);
    int get_name(void* name, std::size_t* size);
    int set_name(void* name, std::size_t size);

private:
    struct Side {
        Use<CompletionQueue> queue;
        bool is_selective = false;
        std::uint64_t flags = 0;

        bool reports_success(std::uint64_t given) const {
            return queue && (given & kSilent) == 0 && (!is_selective || (given & FI_COMPLETION) != 0);
        }
    };

    // FI_READ, FI_WRITE, FI_RECV, FI_SEND, FI_REMOTE_READ and FI_REMOTE_WRITE are neighbouring bits.
    static constexpr std::uint64_t kDirections =
        FI_READ | FI_WRITE | FI_RECV | FI_SEND | FI_REMOTE_READ | FI_REMOTE_WRITE;
    Use<Counter>& counter_for(std::uint64_t kind) {
        return counters_[std::countr_zero(kind & kDirections) - std::countr_zero(kDirections)];
    }

    std::size_t largest_transfer() const { return is_datagram_ ? shared_.largest_datagram() : kLargestTransfer; }
    std::uint64_t known_transmit_flags() const { return is_datagram_ ? kDatagramFlags : kTransmitFlags; }
    ssize_t admit(const Side& side, const Request& request) {
        if (!enabled_) return -FI_EOPBADSTATE;
        if ((request.kind & kTransferCaps & caps_) == 0) return -FI_EOPNOTSUPP;
        if (side.queue) return side.queue->is_backed_up() ? -FI_EAGAIN : 0;
        return counter_for(request.kind) || (request.flags & kSilent) != 0 ? 0 : -FI_ENOCQ;
    }

    // Setting up and closing, in endpoint.cpp.
    void take_name(const Name& wanted);
    void bind_queue(CompletionQueue& queue, std::uint64_t flags);
    void bind_counter(Counter& counter, std::uint64_t flags);
    void enable();
    void finish_unreported();
    void abandon_operations();
    void discard_waiting(std::uint64_t kind);

    // The data path, in endpoint_transfers.cpp.
    Operation& standing_for(std::uint64_t kind);
    Operation& record(const spindrift_op& op, Request& request, const Side& side);
    bool is_ordered(std::uint64_t kind) const;
    spindrift_status post(spindrift_op& op, Operation& operation, Life* to = nullptr, bool must_accept = false);
    void end_part(Operation& operation, const spindrift_completion& completion);
    bool cancel_one(Operation& operation);
    void note_failure(const Operation& operation, const spindrift_completion& completion, spindrift_status status);
    ssize_t refuse(spindrift_status status, std::unique_lock<BriefLock>& locked);
    void describe_message(const Operation& operation, const spindrift_completion& completion,
                          Completion& described) const;
    fi_addr_t source_of(const spindrift_completion& completion) const;

    // In endpoint_groups.cpp.
    spindrift_status post(Group& group, spindrift_collective& wanted, Request& request);

    Use<Domain> domain_;
    SharedEndpoint& shared_;
    bool is_datagram_;
    std::uint64_t caps_;
    std::uint64_t orders_;
    std::uint8_t traffic_class_;
    bool enabled_ = false;
    std::uint16_t queue_ = 0;
    Name name_;
    std::size_t least_multi_receive_ = 64;

    Use<AddressVector> addresses_;
    Use<EventQueue> events_;
    Side transmit_;
    Side receive_;
    std::array<Use<Counter>, std::popcount(kDirections)> counters_;

    Operations operations_;
    UnreadFailures unread_failures_;
    std::size_t posted_ = 0;
    std::vector<Operation*> claims_;
    std::vector<Group*> groups_;
    std::array<Operation, 4> standing_;  // by FI_MSG, FI_RMA, FI_TAGGED and FI_ATOMIC
    Tally quiet_successes_{shared_};
    std::uint64_t quiet_ = 0;  // posted, and not known to have ended
};

}  // namespace spindrift::libfabric
