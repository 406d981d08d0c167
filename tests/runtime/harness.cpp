#include "tests/runtime/harness.hpp"

namespace spindrift::testing {
namespace {

class CablePort final : public port::Port {
public:
    CablePort(std::shared_ptr<Cable> cable, std::size_t end) : cable_{std::move(cable)}, end_{end} {}

    std::span<const port::RxPacket> receive(Time /*now*/) override { return cable_->towards.at(end_).receive(); }
    void release() override { cable_->towards.at(end_).release(); }
    std::span<port::TxSlot> lend() override { return slots_.first(cable_->room); }
    void transmit(std::span<const port::TxRun> runs, Time now) override {
        if (!cable_->up || cable_->swallows) return;
        port::for_each_frame(runs, [&](const port::TxSlot& slot, const port::Destination& /*to*/) {
            cable_->towards.at(1 - end_).push({port::frame_in(slot), now});
            ++cable_->carried;
        });
    }
    bool drained() const override { return true; }
    bool link_up() override { return cable_->up; }

private:
    std::shared_ptr<Cable> cable_;
    std::size_t end_;
    port::ScratchSlots slots_{Cable::kMtu + port::kLinkHeaderBytes};
};

}  // namespace

std::unique_ptr<port::Port> plug(const std::shared_ptr<Cable>& cable, std::size_t end) {
    return std::make_unique<CablePort>(cable, end);
}

port::Link link_over(const std::vector<std::shared_ptr<Cable>>& cable_of_each_queue) {
    port::Link link(2);
    for (std::size_t end = 0; end < 2; ++end) {
        link[end].info = {.description = "cable", .peer_mac = MacAddress{}, .mtu = Cable::kMtu};
        for (const auto& cable : cable_of_each_queue) link[end].queues.push_back(plug(cable, end));
    }
    return link;
}

Node open_node(port::Link link, const Node::Options& options, Duration step) {
    // A loaded machine may keep a thread from its core for seconds.
    settings::Settings defaults{.linger = 2ms};
    defaults.engine.peer_timeout = 60s;
    const settings::Settings settings = settings::load_settings(options, defaults);
    const auto time = std::make_shared<std::atomic<std::int64_t>>(1);
    const Clock clock = step == 0s ? Clock{} : Clock{[=] { return time_at(*time += step.count()); }};
    return Node{std::make_shared<spindrift_node>(settings, std::move(link), clock)};
}

std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed) {
    std::vector<std::byte> bytes(size + 8);
    Random random{seed};
    for (std::size_t at = 0; at < size; at += 8) store_be(&bytes[at], random.next());
    bytes.resize(size);
    return bytes;
}

Pair::Pair(Endpoint from, Endpoint to)
    : initiator{std::move(from)},
      target{std::move(to)},
      region{target.expose(memory)},
      remote{initiator.import_region(region.handle())} {}

Completion Pair::next() {
    for (;;) {
        if (polls_target) target.poll({});
        if (const auto done = initiator.wait(polls_target ? 0s : 1s)) return *done;
    }
}

Completion Pair::finish(const Op& op) {
    const Status status = initiator.post(op);
    return status == SPINDRIFT_OK ? next() : Completion{.status = static_cast<std::uint16_t>(status)};
}

bool Pair::round_trip(std::size_t size) {
    const std::vector<std::byte> data = pattern(size, ++round);
    std::vector<std::byte> copy(size);
    return finish(op::write(remote, 0, data)).status == SPINDRIFT_OK &&
           finish(op::read(remote, 0, copy)).status == SPINDRIFT_OK && copy == data;
}

LogRecorder::LogRecorder() {
    const auto sink = [](void* user, spindrift_log_level /*level*/, const char* line) {
        auto& self = *static_cast<LogRecorder*>(user);
        const std::scoped_lock lock{self.mutex_};
        self.lines_.append(line).append("\n");
    };
    spindrift_set_log_sink(sink, this);
}

LogRecorder::~LogRecorder() { spindrift_set_log_sink(nullptr, nullptr); }

bool LogRecorder::saw(std::string_view text) {
    const std::scoped_lock lock{mutex_};
    return lines_.find(text) != std::string::npos;
}

}  // namespace spindrift::testing
