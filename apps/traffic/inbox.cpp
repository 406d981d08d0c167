#include "apps/traffic/inbox.hpp"

namespace spindrift::apps {

void Inbox::recycle(const Completion& done) { queue(done.context); }

void Inbox::flush() {
    if (cancelled_ || !ready()) {
        if (!std::exchange(cancelled_, true)) {
            for (std::uint64_t context = 0; context < offsets_.size(); ++context) endpoint_.cancel(context);
        }
        if (unposted_.size() < offsets_.size()) return;
        rebuild();
    }
    if (!unposted_.empty()) unposted_.erase(unposted_.begin(), unposted_.begin() + post_some(endpoint_, unposted_));
}

void Inbox::rebuild() {
    shape_ = wanted_;
    cancelled_ = false;
    memory_ = Buffer{shape_.memory()};
    cycle_ = Cycle{Work{.size = shape_.message_bytes}};
    offsets_.resize(shape_.receives());
    unposted_.clear();
    for (std::uint64_t context = 0; context < offsets_.size(); ++context) queue(context);
}

void Inbox::queue(std::uint64_t context) {
    offsets_[context] = shape_.overlapping ? cycle_.offset() : context * shape_.capacity();
    cycle_.advance();
    unposted_.push_back(with_context(op::receive({memory_.data() + offsets_[context], shape_.capacity()}), context));
}

}  // namespace spindrift::apps
