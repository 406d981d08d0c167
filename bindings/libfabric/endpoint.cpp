#include "endpoint.hpp"

#include "event_queue.hpp"
#include "later_api.hpp"
#include "limits.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

constexpr int kFlushMs = 1000;

fi_ops_ep calls{.size = sizeof calls,
                .cancel = entry<&Endpoint::cancel>,
                .getopt = entry<&Endpoint::get_option>,
                .setopt = entry<&Endpoint::set_option>,
                .tx_ctx = absent,
                .rx_ctx = absent,
                .rx_size_left = absent,
                .tx_size_left = absent};

fi_ops_cm naming_calls{.size = sizeof naming_calls,
                       .setname = entry<&Endpoint::set_name>,
                       .getname = entry<&Endpoint::get_name>,
                       .getpeer = absent,
                       .connect = absent,
                       .listen = absent,
                       .accept = absent,
                       .reject = absent,
                       .shutdown = absent,
                       .join = entry<&Endpoint::join>};

Name name_in(const void* bytes, std::size_t size) {
    if (const std::optional<Name> name = Name::from_bytes(&required(static_cast<const char*>(bytes)), size))
        return *name;
    throw Failure{FI_EINVAL, "an endpoint's name is a socket address"};
}

bool is_least_multi_receive(int level, int option) {
    return level == FI_OPT_ENDPOINT && option == FI_OPT_MIN_MULTI_RECV;
}

}  // namespace

fi_ops Endpoint::fid_calls = fid_calls_of<Endpoint>();

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : fid_ep{{FI_CLASS_EP, context, &fid_calls},
             &calls,
             &naming_calls,
             &message_calls,
             &rma_calls,
             &tagged_calls,
             &atomic_calls,
             &collective_calls},
      domain_{domain},
      shared_{domain.shared()},
      is_datagram_{required(info.ep_attr).type == FI_EP_DGRAM},
      caps_{with_directions(info.caps != 0 ? info.caps : kCaps) & (is_datagram_ ? kDatagramCaps : kCaps)},
      orders_{required(info.tx_attr).msg_order},
      traffic_class_{
          traffic_class_of(info.tx_attr->tclass != FI_TC_UNSPEC ? info.tx_attr->tclass : domain.class_label())},
      transmit_{.flags = info.tx_attr->op_flags},
      receive_{.flags = required(info.rx_attr).op_flags} {
    for (const std::uint64_t kind : {FI_MSG | FI_SEND, FI_TAGGED | FI_SEND, FI_RMA | FI_WRITE, FI_ATOMIC | FI_WRITE}) {
        standing_for(kind) = {
            .endpoint = this, .flags = kind, .state = Operation::State::standing, .is_ordered = is_ordered(kind)};
    }
    take_name(info.src_addr != nullptr ? name_in(info.src_addr, info.src_addrlen) : Name::wildcard(AF_INET));
}

Endpoint::~Endpoint() = default;

void Endpoint::close() {
    {
        const auto locked = shared_.lock();
        enabled_ = false;  // from here on, nothing is reported
    }
    finish_unreported();
    abandon_operations();
    discard_waiting(FI_MSG);
    discard_waiting(FI_TAGGED);

    const Use<Domain> domain = std::move(domain_);  // keeps the shared endpoint open
    const auto locked = shared_.lock();
    shared_.endpoint_at(queue_) = nullptr;
    for (const std::uint64_t access : {FI_REMOTE_WRITE, FI_REMOTE_READ}) {
        if (const Use<Counter>& counter = counter_for(access)) domain->stop_counting_remote(access, *counter);
    }
    addresses_ = {};
    events_ = {};
    transmit_ = {};
    receive_ = {};
    counters_ = {};
    shared_.adopt(this);
}

bool Endpoint::is_idle() {
    quiet_ -= quiet_successes_.take_successes();
    return quiet_ == 0 && posted_ == 0;
}

// The program cannot know when these have arrived, so it cannot have waited for them. We do, while they keep arriving.
void Endpoint::finish_unreported() {
    const auto unfinished = [this] {
        const auto locked = shared_.lock();
        quiet_ -= quiet_successes_.take_successes();
        return quiet_ + std::ranges::count_if(operations_, [](const Operation& operation) {
                   return operation.state == Operation::State::posted && (operation.flags & FI_RECV) == 0 &&
                          !operation.reports_success;
               });
    };
    for (std::uint64_t left = unfinished(); left != 0; left = unfinished()) {
        if (!shared_.await(kFlushMs, [&] { return unfinished() < left; })) return;
    }
}

// Buffers are lent until their completions. What was injected has none, and goes on after the endpoint has closed.
void Endpoint::abandon_operations() {
    {
        const auto locked = shared_.lock();
        for (Operation& operation : operations_) {
            if (!operation.is_injected) cancel_one(operation);
        }
    }
    shared_.await(-1, [this] {
        const auto locked = shared_.lock();
        while (!claims_.empty()) {
            spindrift_op op{.verb = SPINDRIFT_MESSAGE_RECEIVE,
                            .flags = SPINDRIFT_TAGGED | SPINDRIFT_CLAIM | SPINDRIFT_DISCARD};
            claims_.back()->state = Operation::State::posted;
            const spindrift_status status = post(op, *claims_.back());
            if (status == SPINDRIFT_TRY_AGAIN) return false;
            if (status != SPINDRIFT_OK) operations_.give_back(*claims_.back());
            claims_.pop_back();
        }
        return std::ranges::none_of(operations_, [](const Operation& operation) {
            return operation.state != Operation::State::free && !operation.is_injected;
        });
    });
}

// Messages that nobody will receive hold memory that other endpoints need, and their senders may be waiting.
void Endpoint::discard_waiting(std::uint64_t kind) {
    constexpr int kMostDiscards = 1 << 20;  // a peer may go on sending
    for (int discards = 0; discards < kMostDiscards; ++discards) {
        spindrift_op op{.verb = SPINDRIFT_MESSAGE_RECEIVE, .flags = SPINDRIFT_PEEK | SPINDRIFT_DISCARD};
        if (kind == FI_TAGGED) {
            op.flags |= SPINDRIFT_TAGGED;
            op.ignore = ~std::uint64_t{0};
        }
        auto locked = shared_.lock();
        Request request{.kind = kind | FI_RECV};
        Operation& operation = record(op, request, receive_);
        if (post(op, operation) != SPINDRIFT_OK) return operations_.give_back(operation);
        locked.unlock();
        shared_.await(-1, [&] {
            const auto looking = shared_.lock();
            return operation.state == Operation::State::free;
        });
        if (operation.status != SPINDRIFT_OK) return;
    }
}

void Endpoint::take_name(const Name& wanted) {
    Name name = shared_.name();
    if (!wanted.is_wildcard() && !wanted.is_loopback() && wanted.host() != name.host()) {
        throw Failure{FI_EADDRNOTAVAIL, "this process is at {}, so none of its endpoints can be at {}", name.host(),
                      wanted.host()};
    }
    const auto locked = shared_.lock();
    name.set_port(wanted.port() != 0 ? wanted.port() : shared_.free_port());
    if (shared_.is_kept_for_groups(name.queue())) {
        throw Failure{FI_EADDRINUSE, "this process has joined a group, which takes port {}: choose another",
                      name.port()};
    }
    Endpoint*& holder = shared_.endpoint_at(name.queue());
    if (holder != nullptr && holder != this) {
        throw Failure{FI_EADDRINUSE, "another endpoint of this process has port {}, or one that is equal modulo {}",
                      name.port(), unsigned{SPINDRIFT_QUEUES}};
    }
    if (name_.port() != 0) shared_.endpoint_at(queue_) = nullptr;
    holder = this;
    name_ = name;
    queue_ = name.queue();
}

int Endpoint::get_name(void* name, std::size_t* size) {
    return name_.copy_to(name, required(size)) ? 0 : -FI_ETOOSMALL;
}

int Endpoint::set_name(void* name, std::size_t size) {
    if (enabled_) throw Failure{FI_EOPBADSTATE, "name an endpoint before enabling it"};
    take_name(name_in(name, size));
    return 0;
}

int Endpoint::bind(struct fid* other, std::uint64_t flags) {
    const auto locked = shared_.lock();
    if (enabled_) throw Failure{FI_EOPBADSTATE, "bind to an endpoint before enabling it"};
    if (auto* const queue = try_object_of<CompletionQueue>(other)) {
        bind_queue(*queue, flags);
    } else if (auto* const counter = try_object_of<Counter>(other)) {
        bind_counter(*counter, flags);
    } else if (auto* const addresses = try_object_of<AddressVector>(other); addresses != nullptr && !addresses_) {
        addresses_ = use_within(*domain_, *addresses);
    } else if (auto* const events = try_object_of<EventQueue>(other); events != nullptr && !events_) {
        events_ = Use{*events};
    } else {
        throw Failure{FI_EINVAL,
                      "an endpoint takes completion queues, counters, one address vector and one event queue"};
    }
    return 0;
}

void Endpoint::bind_queue(CompletionQueue& queue, std::uint64_t flags) {
    require_flags_within(flags, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION, "binding a completion queue");
    const bool transmits = (flags & FI_TRANSMIT) != 0;
    const bool receives = (flags & FI_RECV) != 0;
    if (!transmits && !receives)
        throw Failure{FI_EBADFLAGS, "bind a completion queue for FI_TRANSMIT, FI_RECV or both"};
    if ((transmits && transmit_.queue) || (receives && receive_.queue)) {
        throw Failure{FI_EINVAL, "this endpoint has a completion queue for that direction already"};
    }
    for (Side* const side : {transmits ? &transmit_ : nullptr, receives ? &receive_ : nullptr}) {
        if (side == nullptr) continue;
        side->queue = use_within(*domain_, queue);
        side->is_selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
    }
}

void Endpoint::bind_counter(Counter& counter, std::uint64_t flags) {
    require_flags_within(flags, kDirections, "binding a counter");
    for (std::uint64_t rest = flags; rest != 0; rest &= rest - 1) {
        if (counter_for(rest)) throw Failure{FI_EINVAL, "this endpoint has a counter for those operations already"};
    }
    for (std::uint64_t rest = flags; rest != 0; rest &= rest - 1) {
        const std::uint64_t direction = rest & -rest;
        Use<Counter> bound = use_within(*domain_, counter);
        if (direction == FI_REMOTE_WRITE || direction == FI_REMOTE_READ) domain_->count_remote(direction, counter);
        counter_for(direction) = std::move(bound);
    }
}

void Endpoint::enable() {
    if (!addresses_) throw Failure{FI_ENOAV, "bind an address vector before enabling an endpoint"};
    const bool counts = std::ranges::any_of(counters_, &Use<Counter>::get);
    if (!transmit_.queue && !receive_.queue && !counts && (caps_ & (FI_SEND | FI_RECV | FI_READ | FI_WRITE)) != 0) {
        throw Failure{FI_ENOCQ, "bind a completion queue before enabling an endpoint"};
    }
    const auto locked = shared_.lock();
    enabled_ = true;
}

int Endpoint::control(int command, void* argument) {
    if (command == FI_ENABLE) {
        enable();
        return 0;
    }
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
    std::uint64_t& flags = required(static_cast<std::uint64_t*>(argument));
    const std::uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
    if (!std::has_single_bit(direction)) throw Failure{FI_EINVAL, "name either FI_TRANSMIT or FI_RECV in the flags"};
    Side& side = direction == FI_TRANSMIT ? transmit_ : receive_;
    if (command == FI_GETOPSFLAG) {
        flags = side.flags;
    } else {
        require_flags_within(flags, direction | (direction == FI_TRANSMIT ? known_transmit_flags() : kReceiveFlags),
                             "FI_SETOPSFLAG");
        side.flags = flags & ~direction;
    }
    return 0;
}

int Endpoint::get_option(int level, int option, void* value, std::size_t* size) {
    const auto is_among = [&](int first) { return level == FI_OPT_ENDPOINT && option >= first && option < first + 4; };
    std::size_t answer = least_multi_receive_;
    if (is_among(later::kLargestSizeOptions)) {
        answer = largest_transfer();
    } else if (is_among(later::kInjectedSizeOptions)) {
        answer = SPINDRIFT_INJECT_LIMIT;
    } else if (!is_least_multi_receive(level, option)) {
        return -FI_ENOPROTOOPT;
    }
    if (std::exchange(required(size), sizeof answer) < sizeof answer) return -FI_ETOOSMALL;
    required(static_cast<std::size_t*>(value)) = answer;
    return 0;
}

int Endpoint::set_option(int level, int option, const void* value, std::size_t size) {
    if (!is_least_multi_receive(level, option)) return -FI_ENOPROTOOPT;
    if (size != sizeof least_multi_receive_) throw Failure{FI_EINVAL, "FI_OPT_MIN_MULTI_RECV takes a size_t"};
    least_multi_receive_ = required(static_cast<const std::size_t*>(value));
    return 0;
}

}  // namespace spindrift::libfabric
