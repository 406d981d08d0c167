#pragma once

#include <atomic>
#include <functional>
#include <map>

#include "apps/traffic/inbox.hpp"
#include "base/clock.hpp"

namespace spindrift::apps {

// How long a thread that has nothing else to do waits in one turn, and so how late it notices that it should stop.
inline constexpr Duration kServerTurn = std::chrono::milliseconds{50};

// The far end of `perf` and `loopback`, in this process or in another: it gives each client a region, takes its
// messages and checks them. control.hpp has the exchange.
class Server {
public:
    struct Options {
        std::uint64_t max_memory = Work::kMaxMemory;  // for all clients together
        bool single_client = false;
        Duration stall{0};  // a fault: it does not poll for this long, in every ten times as long
        std::function<void(const std::string&)> log;  // may be empty
        // Takes over the port until the client has finished. If empty, `raw` is refused.
        std::function<void(const Work&)> serve_raw;
        MacAddress mac{};
    };

    Server(Endpoint endpoint, Options options);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

    // Deals with what has completed, waiting at most so long for something to.
    void turn(Duration patience);

    // The memory of the latest client, for one in this process to check its writes by. Any thread may ask.
    const std::byte* latest_region() const { return latest_region_.load(std::memory_order_acquire); }
    std::uint64_t clients_served() const { return clients_served_; }
    std::uint64_t mismatches() const { return mismatches_; }

private:
    struct Session {
        Control state;  // what the client asked for, and what it will be told
        Buffer memory;
        std::optional<Pattern> pattern;
        Region region;
        bool offered = false;
        bool probing = false;
    };
    struct Reply {
        Control::Wire wire;
        std::optional<Work> then_raw;
        bool resent = false;
    };

    bool stalls(Duration& patience) const;
    void dispatch(const Completion& done);
    void on_message(Peer client, Bytes message);
    void on_hello(Peer client, Control hello);
    void on_goodbye(const Completion& notification);
    void on_probed(const Completion& probe);
    void on_replied(const Completion& done);

    Refusal judge(const Work& work) const;
    Inbox::Shape inbox_shape(std::optional<Work> newcomer = {}) const;
    void open_session(Peer client, const Control& hello);
    void probe_sessions();
    void send_offers();
    void reply(Peer client, const Control& message);
    void send_reply(Peer client, std::uint64_t context);
    void note(Peer client, std::string_view what);

    Endpoint endpoint_;
    Options options_;
    Clock clock_;
    Inbox inbox_{endpoint_};
    Outbox outbox_;
    std::map<Peer, Session> sessions_;
    std::map<std::uint64_t, Reply> replies_;  // in flight, by context
    std::uint64_t next_reply_ = Inbox::kContexts;
    bool offers_owed_ = false;
    std::array<Completion, 64> completions_{};
    std::atomic<const std::byte*> latest_region_{nullptr};
    std::uint64_t clients_served_ = 0;
    std::uint64_t mismatches_ = 0;
};

}  // namespace spindrift::apps
