#pragma once

#include "apps/traffic/meter.hpp"
#include "apps/traffic/polling.hpp"
#include "apps/traffic/server.hpp"

namespace spindrift::apps {

// The near end's dealings with a Server. control.hpp has the exchange.
class Client {
public:
    struct Options {
        std::string server_address;
        Duration peer_timeout;
        Server* in_process = nullptr;
        bool drives_server = false;  // the server has no thread, so each poll gives it a turn
    };

    Client(Endpoint endpoint, Options options);

    // Nothing if the server could not be reached, which `tally` then records. Throws InputError if it refuses.
    std::optional<Control> open(const Work& work, Tally& tally);
    // Gives the server's report.
    std::optional<Control> close(const Control& offer, Tally& tally);

    Endpoint& endpoint() { return endpoint_; }
    // The open session's region, if it is in this process.
    const std::byte* local_region() const {
        return options_.in_process ? options_.in_process->latest_region() : nullptr;
    }

    // The completions are valid until the next poll.
    std::span<const Completion> poll() {
        if (options_.drives_server) options_.in_process->turn({});
        const std::size_t count = endpoint_.poll(completions_);
        if (count > 0) {
            silence_.broken();
        } else {
            silence_.lasts();  // lets other threads in, if this one has waited for long
        }
        return {completions_.data(), count};
    }

private:
    std::optional<Control> exchange(Op request, const Control& about, Control::Kind awaited, Tally& tally);

    Endpoint endpoint_;
    Options options_;
    Peer server_;
    std::uint64_t next_session_;
    Silence silence_;
    std::array<Completion, kMeterBatch> completions_{};
};

}  // namespace spindrift::apps
