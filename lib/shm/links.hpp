#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "shm/socket.hpp"
#include "wire/packet_ring.hpp"

namespace spindrift::shm {

struct Config {
    std::string scope;  // only ends with the same scope meet, as in "udp:4793"; at most kMaxScope characters
    Identity self;
    std::uint32_t ring_size = 224 * 1024;  // each way; a multiple of 4096, and the same at both ends
    // Half-open ones count too. Each holds a descriptor, so at most half of RLIMIT_NOFILE are allowed as well.
    std::size_t max_links = 1024;
    std::function<bool(const Identity&)> admit;  // if empty, every peer is admitted; must not call Links
};

// After the greetings, a socket carries only these.
inline constexpr std::array kWakeUp{std::byte{'W'}};
inline constexpr std::array kRefusal{std::byte{'R'}};

// Shared memory with one peer.
struct Link {
    wire::RingReader reader;
    wire::RingWriter writer;
    Identity peer;
    Socket socket;            // for Links
    void* context = nullptr;  // the caller's

    // Call it after a burst of commits. It makes a system call only if the peer sleeps.
    void flush() {
        if (writer.reader_needs_waking()) [[unlikely]]
            send_message(socket, kWakeUp);
    }
};

enum class State : std::uint8_t {
    absent,      // nobody listens at that address on this host
    connecting,  // hold its packets: another state follows within kPatience
    late,        // it is on this host but does not answer; `attached` or `refused` follows if it ever does
    attached,
    refused,  // by either end, for any reason, and perhaps after `attached`
    broken,   // it wrote nonsense to its ring
    gone,     // it closed or died while attached, and all that it sent has been read
};

struct Change {
    State state;
    Identity peer;  // the life is known only if there is a link
    Link* link;     // with `attached`, and with the change that ends it; after that one, valid until the next poll()
};

// One endpoint's links to the other endpoints of its host and user. For one thread at a time; no call blocks.
// A peer may connect by itself, so changes also come for peers that were never asked for, or were absent or refused.
class Links {
public:
    static constexpr Duration kPatience = std::chrono::milliseconds{50};
    // How often poll() makes a system call, and how often while a peer is connecting.
    static constexpr Duration kCheckInterval = std::chrono::milliseconds{1};
    static constexpr Duration kBusyCheckInterval = std::chrono::microseconds{20};

    // Throws std::invalid_argument for a faulty Config. Whatever the system denies only draws a warning.
    explicit Links(Config config);
    ~Links();

    // The state of the link to that peer, which is begun if there is none. `absent` and `refused` are not remembered.
    State connect(const Address& peer, Time now);

    // Serves the sockets if it is time to. The changes are valid until the next poll().
    std::span<const Change> poll(Time now) { return now < next_check_ ? std::span<const Change>{} : check(now); }
    // In no order, and valid until the next poll(). The caller reads their rings.
    std::span<Link* const> attached() const { return attached_; }

    // To sleep, wait until descriptor() is readable or the time returned has come, and then call awake(). Nothing is
    // returned if a packet is waiting. Room in a full ring wakes nobody.
    std::optional<Time> prepare_to_sleep();
    void awake();
    int descriptor() const { return epoll_.get(); }  // negative if the process had none to spare

private:
    struct Connection;

    std::span<const Change> check(Time now);
    void listen(Time now);
    void accept(Time now);
    Connection* add(Socket socket);
    Connection* find(const Address& peer) const;
    void receive(Connection& connection);
    bool take_greeting(Connection& connection, Bytes message, const Descriptor& file);
    void advance(Connection& connection, Time now);
    void answer(Connection& connection, Time now);
    void offer(Connection& connection, Time now);
    bool greet(Connection& connection, Greeting::Step step, int file = -1);
    void attach(Connection& connection, bool offered);
    void close_socket(Connection& connection, State why);
    void end(Connection& connection, State why, bool report = true);
    void warn(const std::string& cause_and_fix);
    void warn_if_exhausted();

    Time next_check_{};
    std::vector<Link*> attached_;
    Config config_;
    std::optional<uid_t> user_ = own_user();
    CloseOnForkDescriptor epoll_;
    Socket listener_;
    std::vector<std::unique_ptr<Connection>> connections_;  // oldest first
    std::vector<Change> changes_;
    Time next_listen_{};
    Time next_offer_{};
    bool backlog_ = false;  // the listener may hold connections that were not accepted
    bool warned_ = false;
};

}  // namespace spindrift::shm
