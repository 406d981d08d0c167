// The process's one endpoint, and how connections begin and end on it.
//
// A sender says hello, and may post at once, since its sends wait for offers. Each end says farewell as it closes,
// so that the other's requests fail and do not wait for ever. NCCL's calls do the polling. Any thread may call.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "connection.hpp"

namespace spindrift::nccl {

struct Listener {
    Network& network;
    std::uint32_t number;
    std::deque<Connection*> waiting;
};

class Network {
public:
    // One network serves all users, and closes with the last: communicators, listeners and connections.
    static Network& join();
    void leave();

    struct Facts {
        std::string description;
        double link_gbps = 0;
        std::uint64_t base_rtt_ns = 0;
    };
    static Facts facts();  // of the latest network

    Listener* listen(void* handle);
    Connection* connect(const void* handle, std::uint8_t traffic_class);
    Connection* accept(Listener& listener);  // null until a sender has come
    void close(Listener& listener);

    Request* start(Connection& connection, std::span<const Buffer> buffers);
    bool test(Request& request, int* sizes);

    // NCCL frees memory after these, so they return only once the endpoint has let go of it.
    void release(Connection& connection, std::optional<void*> memory);
    void close(Connection& connection);

private:
    enum class Word : std::uint8_t { hello, sender_closed, receiver_closed };
    using Key = std::tuple<bool, spindrift_peer, std::uint32_t>;  // whether it sends, the peer, and the number

    Network();

    Connection& add(const Connection::Route& route);
    void remove(Connection& connection);
    Connection* find(const Key& key);

    void say(const Connection::Route& route, Word word, std::uint64_t value = 0);
    void await_word();
    void discard(spindrift_peer peer, std::uint32_t number);
    void post(const spindrift_op& op);
    void flush();

    void poll();
    void take(const spindrift_completion& completion);
    void take_word(const spindrift_completion& completion);

    std::unique_ptr<spindrift_node, void (*)(spindrift_node*)> node_{nullptr, spindrift_node_close};
    spindrift_endpoint* endpoint_ = nullptr;

    std::mutex mutex_;
    std::uint32_t last_number_;
    std::map<std::uint32_t, Listener> listeners_;
    ExposedParts exposed_;
    std::map<Key, Connection> connections_;
    std::deque<spindrift_op> backlog_;  // our own operations, for which the endpoint had no room
};

}  // namespace spindrift::nccl
