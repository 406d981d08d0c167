// One of NCCL's one-way connections, as tagged messages.
//
// A message's tag is the connection's number and NCCL's tag. Messages of one tag keep their order, and so each meets
// the buffer that NCCL's rule gives it: the one with its tag in the oldest receive that still has one.
#pragma once

#include <array>
#include <list>
#include <optional>
#include <span>

#include "failure.hpp"
#include "spindrift/messages.h"

namespace spindrift::nccl {

inline constexpr int kMostGrouped = 8;
inline constexpr std::uint16_t kDataQueue = 0;

struct Buffer {
    void* data;
    std::uint64_t size;
    int tag;
    void* memory;  // its registration
};

class Network;
class Connection;
struct Request;

// One message. Its address is its operation's context.
struct Part {
    Request* request;
    Buffer buffer;
    bool posted = false;  // and not yet ended
    std::uint32_t length = 0;
};

struct Request {
    Connection* connection;
    std::array<Part, kMostGrouped> parts;
    std::size_t count = 0;
    std::size_t arrived = 0;
};

// Its network's lock guards it.
class Connection {
public:
    struct Route {
        spindrift_endpoint* endpoint;
        spindrift_peer peer;
        std::uint32_t number;  // which the sender chose
        std::uint8_t traffic_class;
        bool sends;
    };

    Connection(Network& owner, const Route& given) : network{owner}, route{given} {}

    Request* start(std::span<const Buffer> buffers);  // null for "try again"
    bool test(Request& request, int* sizes);          // frees a request that is done
    static void take(const spindrift_completion& completion);

    void fail(Result result, std::string_view why);
    void take_farewell(std::uint64_t messages);    // how many the other end has moved
    bool uses(std::optional<void*> memory) const;  // that registration, or any

    std::uint64_t moved() const { return moved_; }
    bool is_over() const { return other_end_closed_ || failure_; }

    Network& network;
    const Route route;

private:
    void post(Part& part);
    void end(Part& part, const spindrift_completion& completion);
    void cancel_all();
    std::string name() const;

    std::list<Request> requests_;  // oldest first
    std::list<Request> spare_;
    std::uint64_t started_ = 0;  // messages
    std::uint64_t moved_ = 0;
    bool other_end_closed_ = false;
    std::optional<Failure> failure_;
};

}  // namespace spindrift::nccl
