// One of NCCL's one-way connections.
//
// The receiver exposes each buffer, and offers its key in a message whose tag is the connection's number and NCCL's
// tag. The sender receives an offer with its own tag, and writes there with a notification. Offers of one tag keep
// their order, so a send meets the buffer that NCCL's rule gives it: the one with its tag in the oldest receive.
#pragma once

#include <array>
#include <list>
#include <optional>
#include <span>
#include <unordered_map>

#include "failure.hpp"
#include "spindrift/messages.h"

namespace spindrift::nccl {

inline constexpr int kMostGrouped = 8;
inline constexpr std::uint16_t kOfferQueue = 0;

// The low bits of an operation's context. A Part's address has zeros there.
enum Purpose : std::uint64_t { kPart, kOfSender, kOfReceiver, kWatch, kWord, kDiscard, kFarewell, kPurposeMask = 7 };

struct Buffer {
    void* data;
    std::uint64_t size;
    int tag;
    void* memory;  // its registration
};

class Network;
class Connection;
struct Request;

// One buffer's transfer. Its address is the context of the sender's operations.
struct Part {
    Request* request;
    Buffer buffer;
    enum : std::uint8_t { idle, exposed, awaiting_offer, writing } state = idle;
    std::uint64_t key = 0;
    std::uint32_t length = 0;
};

static_assert(alignof(Part) > kPurposeMask);

using ExposedParts = std::unordered_map<std::uint64_t, Part*>;  // by key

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

        // The number is in the upper half. Two peers may have chosen the same.
        std::uint64_t context(Purpose purpose) const { return std::uint64_t{number} << 32 | peer << 3 | purpose; }
    };

    Connection(Network& owner, const Route& given, ExposedParts& exposed)
        : network{owner}, route{given}, exposed_{exposed} {}
    Connection(const Connection&) = delete;
    ~Connection();

    Request* start(std::span<const Buffer> buffers);  // null for "try again"
    bool test(Request& request, int* sizes);          // frees a request that is done
    void take(Part& part, const spindrift_completion& completion);

    void fail(Result result, std::string_view why);
    void take_farewell();
    bool uses(std::optional<void*> memory) const;  // that registration, or any

    Network& network;
    const Route route;

private:
    void offer(Part& part);
    void await_offer(Part& part);
    void write(Part& part, std::uint64_t key);
    bool post(spindrift_op op);
    void withdraw(Part& part);
    void fail_as_closed();
    std::uint64_t tag_of(const Part& part) const;

    ExposedParts& exposed_;
    std::list<Request> requests_;
    std::list<Request> spare_;
    bool watching_ = false;
    bool other_end_closed_ = false;
    std::optional<Failure> failure_;
};

}  // namespace spindrift::nccl
