#include "domain.hpp"

#include "endpoint.hpp"
#include "event_queue.hpp"
#include "info.hpp"
#include "limits.hpp"
#include "memory_region.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

template <typename Object, typename Attributes>
int open(Domain& domain, Attributes* attributes, typename Object::Handle** handle, void* context) {
    typename Object::Handle*& opened = required(handle);
    opened = new Object{domain, required(attributes), context};
    return 0;
}

int open_endpoint(Domain& domain, fi_info* info, fid_ep** endpoint, void* context) {
    require_offered(required(info), domain.api_version());
    return open<Endpoint>(domain, info, endpoint, context);
}

int open_poll_set(Domain& domain, fi_poll_attr* attributes, fid_poll** set) {
    fid_poll*& opened = required(set);
    opened = new PollSet{domain, required(attributes)};
    return 0;
}

fi_ops_domain calls{.size = sizeof calls,
                    .av_open = entry<open<AddressVector, fi_av_attr>>,
                    .cq_open = entry<open<CompletionQueue, fi_cq_attr>>,
                    .endpoint = entry<open_endpoint>,
                    .scalable_ep = absent,
                    .cntr_open = entry<open<Counter, fi_cntr_attr>>,
                    .poll_open = entry<open_poll_set>,
                    .stx_ctx = absent,
                    .srx_ctx = absent,
                    .query_atomic = entry<query_atomic>,
                    .query_collective = entry<query_collective>,
                    .endpoint2 = absent};

}  // namespace

fi_ops Domain::fid_calls = fid_calls_of<Domain>();

Domain::Domain(Fabric& fabric, const fi_info& info, void* context)
    : fid_domain{{FI_CLASS_DOMAIN, context, &fid_calls}, &calls, &registration_calls},
      fabric_{fabric},
      shared_{SharedEndpoint::join(info)},
      draws_keys_{(required(info.domain_attr).mr_mode & (FI_MR_PROV_KEY | kBasicRegistration)) != 0},
      class_label_{info.domain_attr->tclass} {
    if (const Name& name = shared_->name(); name.family() != configured_name().family()) {
        const Failure failure{
            FI_EINVAL,
            "names must have their size before a domain opens: give this process's address, {}, in its "
            "own SPINDRIFT_ADDRESS and not in a file",
            name.host()};
        tell_user(failure.what());
        throw Failure{failure};
    }
}

Domain::~Domain() = default;

int Domain::bind(struct fid* other, std::uint64_t flags) {
    require_flags_within(flags, kReportRegistrations, "fi_domain_bind");
    auto* const events = try_object_of<EventQueue>(other);
    if (events == nullptr || events_) throw Failure{FI_EINVAL, "a domain takes one event queue"};
    events_ = Use{*events};
    reports_registrations_ = flags != 0;
    return 0;
}

void Domain::start_pump() {
    const auto locked = shared_->lock();
    if (pump_.joinable()) return;
    pump_ = std::jthread{[this](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), "spindrift-pump");
        const std::stop_callback wake{stop, [this] {
                                          const auto waking = shared_->lock();
                                          shared_->wake_waiters();
                                      }};
        shared_->await(
            -1,
            [&] {
                const auto collecting = shared_->lock();
                collect_remote();
                return stop.stop_requested();
            },
            [this] { return may_sleep(); });
    }};
}

bool Domain::may_sleep() const {
    const auto locked = shared_->lock();
    return watched_.empty() && subscribers_.empty();
}

void Domain::watch(RemoteAccesses& accesses) {
    watched_.push_back(&accesses);
    shared_->wake_waiters();
}

void Domain::forget(RemoteAccesses& accesses) {
    collect_remote();
    std::erase(watched_, &accesses);
}

void Domain::count_remote(std::uint64_t access, Counter& counter) {
    subscribers_.reserve(subscribers_.size() + 1);
    collect_remote();
    if (subscribers_.empty()) {  // nobody has been taking these
        writes_.tally.take_successes();
        reads_.tally.take_successes();
    }
    subscribers_.push_back({access, &counter});
    shared_->wake_waiters();
}

void Domain::stop_counting_remote(std::uint64_t access, Counter& counter) {
    collect_remote();
    subscribers_.erase(std::ranges::find(subscribers_, Subscriber{access, &counter}));
}

void Domain::collect_remote() {
    const auto collect = [this](RemoteAccesses& accesses) {
        const std::uint64_t count = accesses.tally.take_successes();
        if (count == 0) return;
        if (accesses.counter != nullptr) accesses.counter->count(count, 0);
        for (auto subscriber = subscribers_.begin(); subscriber != subscribers_.end(); ++subscriber) {
            // A counter that several endpoints share counts an access once.
            const bool is_first = std::find(subscribers_.begin(), subscriber, *subscriber) == subscriber;
            if (subscriber->access == accesses.access && is_first) subscriber->counter->count(count, 0);
        }
    };
    for (RemoteAccesses* const accesses : watched_) collect(*accesses);
    if (subscribers_.empty()) return;
    collect(writes_);
    collect(reads_);
}

}  // namespace spindrift::libfabric
