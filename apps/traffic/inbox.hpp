#pragma once

#include "apps/traffic/buffer.hpp"
#include "apps/traffic/control.hpp"

namespace spindrift::apps {

// A server's posted receives. They take messages from any peer, oldest first, so all must fit the largest that any
// client sends; to grow, the inbox cancels them and posts a new set.
class Inbox {
public:
    // Receives have contexts below this.
    static constexpr std::uint64_t kContexts = Work::kMaxDepth;

    struct Shape {
        std::uint64_t message_bytes = 0;
        std::uint32_t depth = 0;  // the sum over clients
        // Receives overlap in one cycling buffer, as unverified writes do. Only for a server with one client,
        // since a message of another's could be overwritten.
        bool overlapping = false;

        std::size_t receives() const { return std::min<std::size_t>(2 * depth, kContexts / 2) + 4; }
        std::size_t capacity() const { return std::max(message_bytes, Control::kSize); }
        std::uint64_t memory() const { return overlapping ? Work::kCycleBytes + capacity() : receives() * capacity(); }
        friend bool operator==(const Shape&, const Shape&) = default;
    };

    explicit Inbox(Endpoint& endpoint) : endpoint_{endpoint} { rebuild(); }

    void reshape(const Shape& shape) { wanted_ = shape; }
    bool ready() const { return shape_ == wanted_; }

    // What a successful receive holds. The bytes are valid until flush().
    Bytes message(const Completion& done) const { return {memory_.data() + offsets_[done.context], done.length}; }
    // Due for each receive that completes, well or badly.
    void recycle(const Completion& done);
    void flush();

private:
    void rebuild();
    void queue(std::uint64_t context);

    Endpoint& endpoint_;
    Shape shape_;
    Shape wanted_;
    Buffer memory_;
    Cycle cycle_{Work{}};
    std::vector<std::uint64_t> offsets_;  // by context
    std::vector<Op> unposted_;
    bool cancelled_ = false;
};

}  // namespace spindrift::apps
