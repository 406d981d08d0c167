#include "apps/traffic/client.hpp"

#include <fmt/core.h>

#include "base/error.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kRequest = 1;
constexpr std::uint64_t kReply = 2;

std::string_view explain(Refusal refusal) {
    switch (refusal) {
        case Refusal::memory:
            return "it would need more memory than it allows. Lower --size or --depth, or raise `perf serve "
                   "--max-memory`";
        case Refusal::clients: return "it has too many clients. Try again later";
        default: return "raw needs the whole port. Run it alone, against a server with one worker and progress inline";
    }
}

// The server fills its memory before it answers, on a bad day at no more than this many bytes in a nanosecond.
Duration time_to_prepare(const Work& work) {
    constexpr double kFillRate = 0.1;
    const std::uint64_t bytes = std::min(2 * work.slot_bytes() + work.cycle_bytes(), Work::kMaxMemory);
    return 1s + Duration{static_cast<std::int64_t>(static_cast<double>(bytes) / kFillRate)};
}

}  // namespace

Client::Client(Endpoint endpoint, Options options)
    : endpoint_{std::move(endpoint)},
      options_{std::move(options)},
      server_{endpoint_.add_peer(options_.server_address)},
      next_session_{mix_bits(std::chrono::system_clock::now().time_since_epoch().count())} {}

std::optional<Control> Client::open(const Work& work, Tally& tally) {
    const Control hello{.kind = Control::Kind::hello, .session = next_session_++, .work = work};
    const Control::Wire wire = hello.encode();
    const std::optional<Control> offer = exchange(op::send(server_, wire), hello, Control::Kind::offer, tally);
    if (offer && offer->refusal != Refusal::none) {
        throw InputError{
            fmt::format("the server at {} refused: {}.", options_.server_address, explain(offer->refusal))};
    }
    return offer;
}

std::optional<Control> Client::close(const Control& offer, Tally& tally) {
    const Op goodbye = op::write_notify(endpoint_.import_region(offer.region), 0, {}, offer.session);
    return exchange(goodbye, offer, Control::Kind::report, tally);
}

std::optional<Control> Client::exchange(Op request, const Control& about, Control::Kind awaited, Tally& tally) {
    const Duration patience = options_.peer_timeout + time_to_prepare(about.work);
    request.context = kRequest;
    request.timeout_ns = patience.count();
    Control::Wire wire{};
    const Op receive = with_context(op::receive(wire), kReply);
    Outbox outbox;
    outbox.add(request);
    outbox.add(receive);

    const Clock clock;
    const Time deadline = clock.now() + 2 * patience;
    std::optional<Control> reply;
    std::string failure;
    bool cancelled = false;
    bool may_resend = awaited == Control::Kind::offer;  // a restarted server resets the old connections one by one
    for (int under_way = 2; under_way > 0;) {
        outbox.flush(endpoint_);
        for (const Completion& done : poll()) {
            --under_way;
            if (done.context == kRequest) {
                if (done.status == SPINDRIFT_PEER_RESET && !cancelled && std::exchange(may_resend, false)) {
                    outbox.add(request);
                    ++under_way;
                } else if (done.status != SPINDRIFT_OK && failure.empty()) {
                    failure = status_text(done);
                }
                continue;
            }
            if (done.status == SPINDRIFT_OK) reply = Control::decode(Bytes{wire}.first(done.length));
            if (reply && (reply->session != about.session || reply->kind != awaited)) reply.reset();
            if (!reply && !cancelled) {  // it was meant for an earlier client at this address
                outbox.add(receive);
                ++under_way;
            }
        }
        if (failure.empty() && clock.now() > deadline) failure = "it does not answer as `spindrift perf serve` does";
        if (failure.empty() && interrupted() && options_.in_process == nullptr && awaited == Control::Kind::offer) {
            failure = "interrupted before it answered";
        }
        if (!failure.empty() && outbox.empty() && !std::exchange(cancelled, true)) {
            endpoint_.cancel(kRequest);
            endpoint_.cancel(kReply);
        }
    }
    if (!reply) tally.fail(fmt::format("the server at {}: {}", options_.server_address, failure));
    return reply;
}

}  // namespace spindrift::apps
