#include "network.hpp"

#include <cstring>
#include <random>
#include <thread>
#include <utility>

namespace spindrift::nccl {
namespace {

constexpr std::uint16_t kWordQueue = 1;

// NCCL makes one connection to a listener. Strangers' hellos must not use up memory.
constexpr std::size_t kMostWaiting = 16;
constexpr std::size_t kMostRefusalsWaiting = 64;

// What NCCL carries from a listener to its sender.
struct Handle {
    static constexpr std::uint64_t kFormat = 0x3174'6672'646e'7073;  // "spndrft1"

    std::uint64_t format = kFormat;
    std::uint64_t listener = 0;
    std::array<char, SPINDRIFT_ADDRESS_SIZE> address{};
};
static_assert(sizeof(Handle) <= kHandleBytes);

void check(spindrift_status status) {
    if (status == SPINDRIFT_OK) return;
    throw Failure{status == SPINDRIFT_INVALID_ARGUMENT ? Result::invalid_usage : Result::system_error, "{}",
                  spindrift_last_error()};
}

// Never destroyed, since NCCL's threads may outlive the program's static objects.
struct Sharing {
    std::mutex mutex;
    Network* network = nullptr;
    std::size_t users = 0;
    Network::Facts facts;
};
Sharing& sharing = *new Sharing;

}  // namespace

Network& Network::join() {
    const std::scoped_lock lock{sharing.mutex};
    if (sharing.network == nullptr) sharing.network = new Network;
    ++sharing.users;
    return *sharing.network;
}

void Network::leave() {
    const std::scoped_lock lock{sharing.mutex};
    if (--sharing.users == 0) delete std::exchange(sharing.network, nullptr);
}

Network::Facts Network::facts() {
    const std::scoped_lock lock{sharing.mutex};
    return sharing.facts;
}

// Numbers start at random, so that messages for an earlier process at this address meet nothing.
Network::Network() : last_number_{std::random_device{}()} {
    const auto defaults = std::to_array<spindrift_setting>(
        {{"port", "udp"}, {"interface", "auto"}, {"max-operations", "65536"}, {"max-regions", "65536"}});
    const spindrift_node_options options{
        .size = sizeof options, .defaults = defaults.data(), .default_count = defaults.size()};
    spindrift_node* node = nullptr;
    check(spindrift_node_open(&options, &node));
    node_.reset(node);
    check(spindrift_endpoint_open(node, &endpoint_));
    spindrift_node_info info{.size = sizeof info};
    check(spindrift_node_query(node, &info));
    sharing.facts = {fmt::format("{} on {}", spindrift_endpoint_address(endpoint_), info.description), info.link_gbps,
                     info.base_rtt_ns};
    await_word();
}

Listener* Network::listen(void* handle) {
    join();
    const std::scoped_lock lock{mutex_};
    const std::uint32_t number = ++last_number_;
    Handle ours{.listener = number};
    std::strncpy(ours.address.data(), spindrift_endpoint_address(endpoint_), ours.address.size() - 1);
    std::memcpy(handle, &ours, sizeof ours);
    return &listeners_.emplace(number, Listener{*this, number}).first->second;
}

Connection* Network::connect(const void* handle, std::uint8_t traffic_class) {
    Handle theirs;
    std::memcpy(&theirs, handle, sizeof theirs);
    if (theirs.format != Handle::kFormat || theirs.address.back() != 0)
        throw Failure{Result::invalid_usage, "the handle is not from this plug-in: load the same one on every rank"};
    spindrift_peer peer = 0;
    check(spindrift_peer_add(endpoint_, theirs.address.data(), &peer));
    join();
    const std::scoped_lock lock{mutex_};
    Connection& connection = add({endpoint_, peer, ++last_number_, traffic_class, true});
    say(connection.route, Word::hello, theirs.listener);
    return &connection;
}

Connection* Network::accept(Listener& listener) {
    std::unique_lock lock{mutex_};
    poll();
    if (listener.waiting.empty()) return nullptr;
    Connection* const connection = listener.waiting.front();
    listener.waiting.pop_front();
    lock.unlock();
    join();
    return connection;
}

void Network::close(Listener& listener) {
    {
        const std::scoped_lock lock{mutex_};
        for (Connection* connection : listener.waiting) remove(*connection);
        listeners_.erase(std::uint32_t{listener.number});
    }
    leave();
}

Request* Network::start(Connection& connection, std::span<const Buffer> buffers) {
    const std::scoped_lock lock{mutex_};
    Request* const request = connection.start(buffers);
    if (connection.route.sends) poll();  // its offer is usually here
    return request;
}

bool Network::test(Request& request, int* sizes) {
    const std::scoped_lock lock{mutex_};
    if (request.arrived < request.count) poll();
    return request.connection->test(request, sizes);
}

void Network::release(Connection& connection, std::optional<void*> memory) {
    std::unique_lock lock{mutex_};
    for (; connection.uses(memory); poll()) {
        connection.fail(Result::invalid_usage, "memory was deregistered while a request had it");
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds{50});
        lock.lock();
    }
}

void Network::close(Connection& connection) {
    release(connection, std::nullopt);
    {
        const std::scoped_lock lock{mutex_};
        remove(connection);
    }
    leave();
}

Connection& Network::add(const Connection::Route& route) {
    return connections_.try_emplace({route.sends, route.peer, route.number}, *this, route, exposed_).first->second;
}

void Network::remove(Connection& connection) {
    const Connection::Route route = connection.route;
    say(route, route.sends ? Word::sender_closed : Word::receiver_closed);
    if (route.sends) discard(route.peer, route.number);
    connections_.erase({route.sends, route.peer, route.number});
}

Connection* Network::find(const Key& key) {
    const auto found = connections_.find(key);
    return found != connections_.end() ? &found->second : nullptr;
}

// In the connection's traffic class, and so in order with its offers.
void Network::say(const Connection::Route& route, Word word, std::uint64_t value) {
    post({.verb = SPINDRIFT_MESSAGE_SEND,
          .traffic_class = route.traffic_class,
          .flags = SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE,
          .peer = route.peer,
          .queue = kWordQueue,
          .peer_queue = kWordQueue,
          .tag = std::uint64_t{route.number} << 32 | std::uint64_t{route.traffic_class} << 8 | static_cast<int>(word),
          .value = value,
          .context = route.context(word == Word::hello ? kOfSender : kFarewell)});
}

void Network::await_word() {
    post({.verb = SPINDRIFT_MESSAGE_RECEIVE,
          .flags = SPINDRIFT_TAGGED,
          .queue = kWordQueue,
          .ignore = UINT64_MAX,
          .context = kWord});
}

// Drops one waiting offer of a closed connection. Its completion asks for the next.
void Network::discard(spindrift_peer peer, std::uint32_t number) {
    post({.verb = SPINDRIFT_MESSAGE_RECEIVE,
          .flags = SPINDRIFT_TAGGED | SPINDRIFT_FROM_PEER | SPINDRIFT_PEEK | SPINDRIFT_DISCARD,
          .peer = peer,
          .queue = kOfferQueue,
          .peer_queue = kOfferQueue,
          .tag = std::uint64_t{number} << 32,
          .ignore = UINT32_MAX,
          .context = kDiscard});
}

void Network::post(const spindrift_op& op) {
    backlog_.push_back(op);
    flush();
}

void Network::flush() {
    for (spindrift_status status = SPINDRIFT_OK; !backlog_.empty(); backlog_.pop_front()) {
        if (spindrift_post(endpoint_, &backlog_.front(), 1, &status) == 0 && status == SPINDRIFT_TRY_AGAIN) return;
    }
}

void Network::poll() {
    std::array<spindrift_completion, 32> batch;
    const std::size_t count = spindrift_poll(endpoint_, batch.data(), batch.size());
    for (const spindrift_completion& completion : std::span{batch}.first(count)) take(completion);
    flush();
}

void Network::take(const spindrift_completion& completion) {
    const auto status = static_cast<spindrift_status>(completion.status);
    const auto pass_to = [&](Part& part) { part.request->connection->take(part, completion); };
    if (completion.verb == SPINDRIFT_NOTIFICATION) {
        if (const auto found = exposed_.find(completion.context); found != exposed_.end()) pass_to(*found->second);
        return;
    }
    switch (const std::uint64_t purpose = completion.context & kPurposeMask) {
        case kPart: return pass_to(*reinterpret_cast<Part*>(completion.context));
        case kOfSender:
        case kOfReceiver:
        case kWatch:
            if (status == SPINDRIFT_OK) return;
            if (Connection* connection = find({purpose == kOfSender, completion.peer, completion.context >> 32}))
                connection->fail(Result::system_error, spindrift_status_text(status));
            return;
        case kWord:
            if (status == SPINDRIFT_OK) take_word(completion);
            return await_word();
        case kDiscard:
            if (status == SPINDRIFT_OK) discard(completion.peer, static_cast<std::uint32_t>(completion.tag >> 32));
            return;
        default: return;
    }
}

void Network::take_word(const spindrift_completion& completion) {
    const auto word = static_cast<Word>(completion.tag);
    const Connection::Route route{endpoint_, completion.peer, static_cast<std::uint32_t>(completion.tag >> 32),
                                  static_cast<std::uint8_t>((completion.tag >> 8) % SPINDRIFT_TRAFFIC_CLASSES),
                                  word == Word::receiver_closed};
    Connection* const known = find({route.sends, route.peer, route.number});
    if (word == Word::hello && known == nullptr) {
        const auto listener = listeners_.find(static_cast<std::uint32_t>(completion.value));
        if (listener != listeners_.end() && listener->second.waiting.size() < kMostWaiting) {
            listener->second.waiting.push_back(&add(route));
        } else if (backlog_.size() < kMostRefusalsWaiting) {
            say(route, Word::receiver_closed);
        }
    } else if (word != Word::hello && known != nullptr) {
        known->take_farewell();
    } else if (word == Word::receiver_closed) {
        discard(route.peer, route.number);  // what it offered before it heard of our close
    }
}

}  // namespace spindrift::nccl
