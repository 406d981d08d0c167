#include "waiting.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "completion_queue.hpp"
#include "counter.hpp"
#include "event_queue.hpp"

namespace spindrift::libfabric {
namespace {

fi_ops_wait wait_calls{sizeof wait_calls, entry<&WaitSet::wait>};
fi_ops_poll poll_calls{sizeof poll_calls, entry<&PollSet::poll>, entry<&PollSet::add>, entry<&PollSet::remove>};

fi_wait_obj kind_for_set(const fi_wait_attr& attributes) {
    require_flags_within(attributes.flags, 0, "fi_wait_open");
    const fi_wait_obj kind = attributes.wait_obj;
    if (kind == FI_WAIT_NONE || kind == FI_WAIT_SET) throw Failure{FI_EINVAL, "a wait set needs a wait object"};
    return kind == FI_WAIT_UNSPEC || kind == FI_WAIT_YIELD ? FI_WAIT_FD : kind;
}

}  // namespace

fi_ops WaitSet::fid_calls = fid_calls_of<WaitSet>();
fi_ops PollSet::fid_calls = fid_calls_of<PollSet>();

Waitable* Waitable::behind(fid* handle) {
    if (auto* const queue = try_object_of<CompletionQueue>(handle)) return queue;
    if (auto* const counter = try_object_of<Counter>(handle)) return counter;
    if (auto* const queue = try_object_of<EventQueue>(handle)) return queue;
    return try_object_of<WaitSet>(handle);
}

Waitable::Waitable(fi_wait_obj kind, fid_wait* set) : kind_{kind} {
    switch (kind) {
        case FI_WAIT_NONE:
        case FI_WAIT_UNSPEC:
        case FI_WAIT_YIELD: return;
        case FI_WAIT_SET: set_ = Use{required(try_object_of<WaitSet>(&required(set).fid))}; return;
        case FI_WAIT_FD:
            descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
            if (descriptor_ >= 0) return;
            throw Failure{errno, "cannot make a descriptor to wait on: {}", std::strerror(errno)};
        default: throw Failure{FI_ENOSYS, "this wait object is not supported: use FI_WAIT_FD or FI_WAIT_UNSPEC"};
    }
}

Waitable::~Waitable() {
    if (descriptor_ >= 0) close(descriptor_);
}

void Waitable::join_set() {
    if (!set_) return;
    const std::scoped_lock lock{set_->mutex_};
    set_->members_.push_back(this);
}

void Waitable::leave_set() {
    if (!set_) return;
    const std::scoped_lock lock{set_->mutex_};
    std::erase(set_->members_, this);
}

void Waitable::raise() noexcept {
    if (set_) return set_->raise();
    if (!raised_.exchange(true)) eventfd_write(descriptor_, 1);
}

bool Waitable::prepare_to_sleep() {
    if (descriptor_ < 0) throw Failure{FI_EINVAL, "fi_trywait needs objects that were opened with FI_WAIT_FD"};
    eventfd_t ignored = 0;
    eventfd_read(descriptor_, &ignored);
    raised_ = false;
    return !has_news();
}

void Waitable::require_blocking() const {
    if (kind_ == FI_WAIT_NONE) throw Failure{FI_EINVAL, "blocking needs a wait object: open with FI_WAIT_UNSPEC"};
}

int Waitable::describe_wait(int command, void* argument) const {
    if (command == FI_GETWAITOBJ) {
        required(static_cast<fi_wait_obj*>(argument)) = kind_;
        return 0;
    }
    if (command != FI_GETWAIT) return -FI_ENOSYS;
    if (descriptor_ < 0) throw Failure{FI_ENODATA, "FI_GETWAIT needs an object that was opened with FI_WAIT_FD"};
    required(static_cast<int*>(argument)) = descriptor_;
    return 0;
}

WaitSet::WaitSet(Fabric& fabric, const fi_wait_attr& attributes)
    : fid_wait{{FI_CLASS_WAIT, nullptr, &fid_calls}, &wait_calls},
      Waitable{kind_for_set(attributes), nullptr},
      fabric_{fabric} {}

WaitSet::~WaitSet() = default;

bool WaitSet::has_news() {
    const std::scoped_lock lock{mutex_};
    return std::ranges::any_of(members_, &Waitable::has_news);
}

int WaitSet::wait(int timeout_ms) {
    if (!prepare_to_sleep()) return 0;
    pollfd news{descriptor(), POLLIN, 0};
    const int result = ::poll(&news, 1, timeout_ms);
    if (result < 0) return -errno;
    return result == 0 ? -FI_ETIMEDOUT : 0;
}

PollSet::PollSet(Domain& domain, const fi_poll_attr& attributes)
    : fid_poll{{FI_CLASS_POLL, nullptr, &fid_calls}, &poll_calls}, domain_{domain} {
    require_flags_within(attributes.flags, 0, "fi_poll_open");
}

PollSet::~PollSet() = default;

// Each call starts where the last one stopped, so that a short array starves no member.
int PollSet::poll(void** contexts, int count) {
    const std::scoped_lock lock{mutex_};
    int found = 0;
    for (std::size_t seen = 0; seen < members_.size() && found < count; ++seen) {
        const Member& member = members_[next_++ % members_.size()];
        if (member.object->has_news()) contexts[found++] = member.handle->context;
    }
    return found;
}

int PollSet::add(struct fid* member, std::uint64_t flags) {
    require_flags_within(flags, 0, "fi_poll_add");
    Waitable* const object = Waitable::behind(member);
    if (object == nullptr || (member->fclass != FI_CLASS_CQ && member->fclass != FI_CLASS_CNTR)) {
        throw Failure{FI_EINVAL, "a poll set takes completion queues and counters"};
    }
    const std::scoped_lock lock{mutex_};
    if (std::ranges::count(members_, member, &Member::handle) == 0) members_.push_back({member, Use{*object}});
    return 0;
}

int PollSet::remove(struct fid* member, std::uint64_t flags) {
    require_flags_within(flags, 0, "fi_poll_del");
    const std::scoped_lock lock{mutex_};
    return std::erase_if(members_, [&](const Member& each) { return each.handle == member; }) != 0 ? 0 : -FI_ENOENT;
}

}  // namespace spindrift::libfabric
