#include "shm/links.hpp"

#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include <algorithm>
#include <stdexcept>

#include "base/file_size_limit.hpp"
#include "base/log.hpp"
#include "shm/memory.hpp"

namespace spindrift::shm {
namespace {

using Step = Greeting::Step;

// Bounds on the work of one check.
constexpr int kMaxEvents = 64;
constexpr int kMaxAccepts = 16;
constexpr int kMaxMessages = 4;

constexpr Duration kListenInterval = std::chrono::seconds{1};
constexpr Duration kOfferInterval = std::chrono::milliseconds{10};

enum class Stage : std::uint8_t {
    accepted,    // it has not said who it is
    heard,       // it has, and waits for the answer while the peer has another connection
    said_hello,  // from here to `draining`, this is the peer's one connection
    answered,
    offering,
    attached,
    draining,  // the socket is closed, but the ring may hold packets
    ended,
};

bool stands_for_peer(Stage stage) { return stage >= Stage::said_hello && stage <= Stage::draining; }
bool has_rings(Stage stage) { return stage == Stage::attached || stage == Stage::draining; }

bool precedes(const Address& a, const Address& b) {
    return a.ip == b.ip ? a.endpoint < b.endpoint : std::ranges::lexicographical_compare(a.ip.bytes(), b.ip.bytes());
}

bool watch(int epoll, int operation, const Socket& socket, std::uint32_t events, void* owner) {
    epoll_event event{.events = events, .data = {.ptr = owner}};
    return epoll_ctl(epoll, operation, socket.get(), &event) == 0;
}

}  // namespace

struct Links::Connection : Link {
    Stage stage = Stage::accepted;
    State ending = State::gone;  // what to report once drained
    Time late_at = kNever;       // set only while `connecting`
    Nonce nonce{};
    Nonce peer_nonce{};
    SharedMemory memory;
};

Links::Links(Config config) : config_{std::move(config)}, epoll_{[] { return epoll_create1(EPOLL_CLOEXEC); }} {
    if (config_.scope.size() > kMaxScope || config_.ring_size < wire::kMinRingSize || config_.ring_size % 4096 != 0) {
        throw std::invalid_argument{fmt::format(
            "shared memory needs a scope of at most {} characters, and rings of {} bytes or more in steps of 4096",
            kMaxScope, wire::kMinRingSize)};
    }
    if (!epoll_) {
        warn_if_exhausted();
    } else if (!user_) {
        warn(
            "this user namespace cannot tell the process's user from strangers. Run it as a mapped user other than "
            "nobody");
    } else {
        listen(Time{});
    }
}

Links::~Links() = default;

State Links::connect(const Address& peer, Time now) {
    if (const Connection* known = find(peer)) {
        return has_rings(known->stage) ? State::attached : known->late_at == kNever ? State::late : State::connecting;
    }
    if (!epoll_ || peer == config_.self.address) return State::refused;
    Socket socket = connect_to(config_.scope, peer);
    if (!socket) {
        if (errno == ECONNREFUSED) return State::absent;
        warn_if_exhausted();
        return State::refused;
    }
    Connection* const connection = add(std::move(socket));
    if (connection == nullptr) return State::refused;
    if (!greet(*connection, Step::hello)) {
        end(*connection, State::refused);
        return State::refused;
    }
    connection->peer.address = peer;
    connection->stage = Stage::said_hello;
    connection->late_at = now + kPatience;
    next_check_ = std::min(next_check_, now + kBusyCheckInterval);
    return State::connecting;
}

std::optional<Time> Links::prepare_to_sleep() {
    Time deadline = kNever;
    for (const auto& connection : connections_) {
        const Stage stage = connection->stage;
        if (has_rings(stage) && !connection->reader.prepare_to_sleep()) {
            for (Link* link : attached_) link->reader.awake();
            return std::nullopt;
        }
        // These wait for a check, and not for a socket.
        if (stage == Stage::offering) deadline = std::min(deadline, std::max(next_check_, next_offer_));
        if (stage >= Stage::draining || connection->reader.broken()) {
            deadline = std::min(deadline, next_check_);
        }
        deadline = std::min(deadline, connection->late_at);
    }
    return deadline;
}

void Links::awake() {
    for (Link* link : attached_) link->reader.awake();
    next_check_ = Time{};
}

std::span<const Change> Links::check(Time now) {
    changes_.clear();
    std::erase_if(connections_, [](const auto& connection) { return connection->stage == Stage::ended; });
    if (!listener_ && epoll_ && user_ && now >= next_listen_) listen(now);

    std::array<epoll_event, kMaxEvents> events;
    const int count = epoll_wait(epoll_.get(), events.data(), kMaxEvents, 0);
    for (int index = 0; index < count; ++index) {
        if (auto* connection = static_cast<Connection*>(events[index].data.ptr)) {
            receive(*connection);
        } else {
            backlog_ = true;
        }
    }
    // Oldest first, so that a peer's old life ends before its new one is answered.
    for (const auto& connection : connections_) advance(*connection, now);
    if (backlog_) accept(now);

    const bool busy =
        std::ranges::any_of(connections_, [](const auto& connection) { return connection->late_at != kNever; });
    next_check_ = now + (busy ? kBusyCheckInterval : kCheckInterval);
    return changes_;
}

// The name may be free later, as when the last holder was still dying. Meanwhile this end can still connect.
void Links::listen(Time now) {
    next_listen_ = now + kListenInterval;
    listener_ = listen_at(config_.scope, config_.self.address);
    // Edge-triggered, or a connection that finds no descriptor would keep the process awake.
    if (listener_ && watch(epoll_.get(), EPOLL_CTL_ADD, listener_, EPOLLIN | EPOLLET, nullptr)) return;
    listener_ = {};
    if (errno == EADDRINUSE) {
        warn(
            "another process holds this endpoint's socket name. Find it with `ss -xlp | grep @spindrift`, and stop it");
    }
    warn_if_exhausted();
}

void Links::accept(Time now) {
    for (int turn = 0; turn < kMaxAccepts; ++turn) {
        Socket socket = accept_from(listener_);
        if (!socket) {
            backlog_ = errno != EAGAIN;
            return warn_if_exhausted();
        }
        if (Connection* connection = add(std::move(socket))) {
            receive(*connection);
            advance(*connection, now);
        }
    }
    // Renews the edge for those that are left.
    watch(epoll_.get(), EPOLL_CTL_MOD, listener_, EPOLLIN | EPOLLET, nullptr);
}

Links::Connection* Links::add(Socket socket) {
    if (!peer_is(socket, user_)) return nullptr;
    const std::size_t limit = std::min(config_.max_links, soft_limit(RLIMIT_NOFILE) / 2);
    const auto is_open = [](const auto& connection) { return connection->stage != Stage::ended; };
    if (static_cast<std::size_t>(std::ranges::count_if(connections_, is_open)) >= limit) {
        const auto waiting =
            std::ranges::find_if(connections_, [](const auto& each) { return each->stage <= Stage::heard; });
        if (waiting == connections_.end()) {
            warn(fmt::format("the endpoint has {} links, its limit. {}", limit,
                             limit < config_.max_links ? "Raise `ulimit -n`" : "Run fewer endpoints on this host"));
            return nullptr;
        }
        end(**waiting, State::refused);
    }
    auto connection = std::make_unique<Connection>();
    if (getrandom(connection->nonce.data(), sizeof(Nonce), GRND_NONBLOCK) != sizeof(Nonce) ||
        !watch(epoll_.get(), EPOLL_CTL_ADD, socket, EPOLLIN, connection.get())) {
        warn_if_exhausted();
        return nullptr;
    }
    connection->socket = std::move(socket);
    return connections_.emplace_back(std::move(connection)).get();
}

Links::Connection* Links::find(const Address& peer) const {
    for (const auto& connection : connections_) {
        if (stands_for_peer(connection->stage) && connection->peer.address == peer) return connection.get();
    }
    return nullptr;
}

void Links::receive(Connection& connection) {
    for (int turn = 0; turn < kMaxMessages && connection.socket; ++turn) {
        GreetingBytes buffer;
        Descriptor file;
        const ssize_t length = receive_message(connection.socket, buffer, file);
        if (length < 0 && errno == EAGAIN) return;
        // A reset comes ahead of what the peer sent last.
        if (length < 0 && errno == ECONNRESET) continue;
        if (length < 0) warn_if_exhausted();

        if (connection.stage != Stage::attached) {
            if (length != std::ssize(buffer) || !take_greeting(connection, buffer, file))
                end(connection, State::refused);
        } else if (length != 1 || buffer[0] != kWakeUp[0]) {
            connection.stage = Stage::draining;
            connection.ending = length == 0 ? State::gone : State::refused;
            close_socket(connection, connection.ending);
        }
    }
}

bool Links::take_greeting(Connection& connection, Bytes message, const Descriptor& file) {
    const std::optional<Greeting> greeting = decode(message);
    if (!greeting || greeting->ring_size != config_.ring_size) return false;
    const bool is_fresh = greeting->echo == connection.nonce;

    if (connection.stage == Stage::answered) {
        if (greeting->step != Step::offer || !is_fresh || greeting->sender != connection.peer) return false;
        if (!connection.memory.map(file.get(), 2 * std::size_t{config_.ring_size})) {
            warn_if_exhausted();
            return false;
        }
        attach(connection, false);
        return true;
    }
    const Address& sender = greeting->sender.address;
    const bool is_hello =
        connection.stage == Stage::accepted && greeting->step == Step::hello && sender != config_.self.address;
    const bool is_answer = connection.stage == Stage::said_hello && greeting->step == Step::answer && is_fresh &&
                           sender == connection.peer.address;
    if (!(is_hello || is_answer) || (config_.admit && !config_.admit(greeting->sender))) return false;
    connection.peer = greeting->sender;
    connection.peer_nonce = greeting->nonce;
    connection.stage = is_hello ? Stage::heard : Stage::offering;
    return true;
}

void Links::advance(Connection& connection, Time now) {
    if (connection.stage == Stage::heard) answer(connection, now);
    if (connection.stage == Stage::offering && now >= next_offer_) offer(connection, now);
    if (has_rings(connection.stage) && connection.reader.broken()) end(connection, State::broken);
    if (connection.stage == Stage::draining && connection.reader.empty()) end(connection, connection.ending);
    if (connection.late_at != kNever && now >= connection.late_at) {
        connection.late_at = kNever;
        changes_.push_back({State::late, connection.peer, nullptr});
    }
}

void Links::answer(Connection& connection, Time now) {
    // If both ends connect at once, the connection from the lower address is kept.
    Connection* const other = find(connection.peer.address);
    if (other != nullptr && (other->stage != Stage::said_hello || precedes(config_.self.address, other->peer.address)))
        return;
    allow_descriptors(connection.socket, true);
    if (!greet(connection, Step::answer)) return end(connection, State::refused);
    connection.stage = Stage::answered;
    connection.late_at = other != nullptr ? other->late_at : now + kPatience;
    if (other != nullptr) end(*other, State::refused, false);
}

void Links::offer(Connection& connection, Time now) {
    const std::size_t size = 2 * std::size_t{config_.ring_size};
    const Descriptor file = make_sealed_memory(size);
    if (file && greet(connection, Step::offer, file.get()) && connection.memory.map(file.get(), size)) {
        // Fresh memory is slow to come. With one link a check, the endpoint still answers while a large job starts.
        next_offer_ = now + Duration{1};
        return attach(connection, true);
    }
    // RLIMIT_NOFILE also bounds the descriptors in flight between all of a user's processes. A large job meets that
    // bound as it starts, until its peers have read their offers.
    if (errno == ETOOMANYREFS || errno == EINTR) {
        next_offer_ = now + kOfferInterval;
        return;
    }
    warn_if_exhausted();
    if (!file) warn("no file in memory could be made (" + error_text() + "). Let the sandbox allow memfd_create");
    end(connection, State::refused);
}

bool Links::greet(Connection& connection, Step step, int file) {
    const Greeting greeting{step, config_.self, config_.ring_size, connection.nonce, connection.peer_nonce};
    return send_message(connection.socket, encode(greeting), file);
}

void Links::attach(Connection& connection, bool offered) {
    const MutableBytes first = connection.memory.bytes().first(config_.ring_size);
    const MutableBytes second = connection.memory.bytes().last(config_.ring_size);
    connection.writer = wire::RingWriter{offered ? first : second};
    connection.reader = wire::RingReader{offered ? second : first};
    connection.stage = Stage::attached;
    connection.late_at = kNever;
    attached_.push_back(&connection);
    changes_.push_back({State::attached, connection.peer, &connection});
}

void Links::close_socket(Connection& connection, State why) {
    if (!connection.socket) return;
    // Or the peer would take the hang-up for a death.
    if (why != State::gone) send_message(connection.socket, kRefusal);
    // Closing is not enough while a child that is being spawned has a copy.
    watch(epoll_.get(), EPOLL_CTL_DEL, connection.socket, 0, nullptr);
    connection.socket = {};
}

void Links::end(Connection& connection, State why, bool report) {
    if (report && stands_for_peer(connection.stage)) {
        changes_.push_back({why, connection.peer, has_rings(connection.stage) ? &connection : nullptr});
    }
    close_socket(connection, why);
    std::erase(attached_, &connection);
    connection.stage = Stage::ended;
    connection.late_at = kNever;
}

void Links::warn(const std::string& cause_and_fix) {
    if (std::exchange(warned_, true)) return;
    log_warning("some peers on this host will be reached by the network, not by shared memory: " + cause_and_fix);
}

void Links::warn_if_exhausted() {
    switch (errno) {
        case EMFILE: return warn("the process is out of file descriptors. Raise `ulimit -n`");
        case ENFILE: return warn("the host is out of file descriptors. Raise the sysctl fs.file-max");
        case EFBIG: return warn("the limit on a file's size is too low. Raise `ulimit -f`");
        case ENOMEM:
        case ENOBUFS:
        case ENOSPC: return warn("memory is short. Free some, or raise `ulimit -v` or the container's limit");
        default: return;
    }
}

}  // namespace spindrift::shm
