// The floor under the transport: the same payloads through the bare port, with 98 header bytes, one copy in and one
// copy out. Frames are numbered and each received burst is answered, so that an operation has an end to be timed by.
#pragma once

#include <atomic>

#include "apps/traffic/buffer.hpp"
#include "apps/traffic/meter.hpp"
#include "apps/traffic/polling.hpp"
#include "apps/traffic/work.hpp"
#include "port/port.hpp"
#include "wire/framer.hpp"

namespace spindrift::apps {

inline constexpr std::size_t kRawHeaderBytes = 98;
using RawHeader = std::array<std::byte, kRawHeaderBytes>;

class alignas(kCacheLine) RawTarget {
public:
    RawTarget(port::Port& port, const wire::Format& format, const Work& work);

    // Whether it found any frame of its own.
    bool poll();
    // Polls until the initiator says that it has finished or falls silent, or `stop` is set.
    void serve(const std::atomic<bool>& stop);

private:
    bool take(Bytes frame);
    void answer();

    port::Port& port_;
    wire::Format format_;
    Buffer memory_;
    std::optional<Pattern> expected_;
    IpAddress initiator_;  // whoever sent the first frame
    std::optional<RawHeader> answer_;
    std::uint64_t next_ = 0;
    std::uint64_t mismatches_ = 0;
    bool owes_answer_ = false;
    bool saw_gap_ = false;
    bool finished_ = false;
};

// A Load for measure().
class alignas(kCacheLine) RawInitiator {
public:
    struct Link {
        port::Port& port;
        wire::Route route;
        wire::Format format;
        std::uint32_t payload_mtu;
        Duration peer_timeout;
        RawTarget* same_thread = nullptr;  // a target that has no core of its own
    };

    RawInitiator(const Link& link, const Work& work);

    std::size_t post(std::span<const Time> beginnings);
    bool poll();
    std::size_t reap(Time now, Tally& tally);
    static bool settled() { return true; }

    NamedCounters counters() const;
    void say_finished();

private:
    void send();
    void take(Bytes frame);
    void go_back();

    Link link_;
    Work work_;
    Pattern source_;
    std::uint64_t frames_per_operation_;
    std::uint32_t last_payload_;
    RawHeader full_header_;
    RawHeader last_header_;
    std::vector<Time> beginnings_;  // a ring, by operation number

    // Numbers of operations, then of frames.
    std::uint64_t posted_ = 0;
    std::uint64_t ended_ = 0;
    std::uint64_t next_ = 0;
    std::uint64_t answered_ = 0;
    std::uint64_t went_back_to_ = ~0ULL;

    // Where frame `next_` lies.
    Cycle cycle_;
    std::uint64_t part_ = 0;

    Silence silence_;
    Duration next_retry_;
    bool gave_up_ = false;
    std::uint64_t mismatches_ = 0;
    std::uint64_t mismatches_reaped_ = 0;
    std::uint64_t tx_packets_ = 0, tx_bytes_ = 0, rx_packets_ = 0, retransmits_ = 0;
};

}  // namespace spindrift::apps
