#include "tests/model/network.hpp"

#include <unistd.h>

#include "port/frames.hpp"
#include "wire/ufh.hpp"

namespace spindrift::model {
namespace {

constexpr std::uint32_t kMtu = 4352;
constexpr std::size_t kQueueDepth = 1024;
constexpr std::uint32_t kMostRecorded = 2048;
constexpr std::uint32_t kForwardingBytes = 34;  // no CRC of UET's covers the DSCP, so only the link's protects these

}  // namespace

class Network::Port final : public port::Port {
public:
    Port(Network& network, Socket& socket) : network_{network}, socket_{socket} { socket.plugged = true; }
    ~Port() override { socket_ = {}; }

    std::span<const port::RxPacket> receive(Time now) override {
        if (socket_.on_receive) socket_.on_receive();
        taken_ = 0;
        for (const Frame& frame : socket_.frames) {
            if (taken_ == socket_.burst || frame.arrives > now) break;
            burst_[taken_++] = {frame.bytes, frame.arrives};
        }
        if (taken_ != 0) network_.stir();
        return {burst_.data(), taken_};
    }
    void release() override {
        for (; taken_ > 0; --taken_) {
            network_.spare_.push_back(std::move(socket_.frames.front().bytes));
            socket_.frames.pop_front();
        }
    }
    std::span<port::TxSlot> lend() override { return slots_.first(room()); }
    void transmit(std::span<const port::TxRun> runs, Time /*now*/) override {
        std::size_t count = 0;
        for (const port::TxRun& run : runs) count += run.frames.size();
        if (count == room()) network_.stir();  // it has more to send
        if (socket_.cut) return;
        port::for_each_frame(runs, [&](const port::TxSlot& slot, const auto&) { network_.send(port::frame_in(slot)); });
    }
    bool drained() const override { return true; }

private:
    // More than a burst can ask for in ACKs, or a busy host would never send anything else.
    std::size_t room() const { return std::min(socket_.burst + 2, port::kBurst); }

    Network& network_;
    Socket& socket_;
    port::ScratchSlots slots_{kMtu + port::kLinkHeaderBytes};
    std::array<port::RxPacket, port::kBurst> burst_{};
    std::size_t taken_ = 0;
};

port::Link Network::plug(std::uint8_t address) {
    port::Link link(1);
    link[0].info = {
        .description = "model", .peer_mac = MacAddress{}, .mtu = kMtu, .link_gbps = 25, .base_rtt = 6 * kLatency};
    link[0].info.shared_memory_network = "model" + std::to_string(getpid());
    link[0].queues.push_back(std::make_unique<Port>(*this, socket(address)));
    return link;
}

void Network::advance(Duration longest) {
    now_ += std::clamp((now_ - stirred_) / 2, kLatency, longest);
    while (!delayed_.empty() && delayed_.begin()->first <= now_) {
        deliver(delayed_.begin()->second.to, delayed_.begin()->second.bytes);
        delayed_.erase(delayed_.begin());
    }
}

void Network::send(Bytes bytes) {
    wire::IpView header{};
    if (wire::parse_forwarding(bytes, header) != wire::Reject::none) throw std::runtime_error{"a frame has no address"};
    const IpAddress destination = header.destination();
    const auto to = std::to_integer<std::uint8_t>(destination.bytes().back());
    const auto copy = [&] { return Frame{now_, to, {bytes.begin(), bytes.end()}}; };
    const auto strikes = [&](double chance) { return chance != 0 && random_.chance(chance); };
    // Mostly by a few frames, and now and then by longer than loss recovery waits.
    const auto later = [&] { return now_ + Duration{random_.below(random_.chance(0.1) ? 1'000'000 : 20'000)}; };

    // A connection's first frames are the ones that can run again, and they tend to follow a silence.
    if (faults.replay != 0 && (now_ - stirred_ > kLatency || random_.chance(0.2))) {
        if (recorded_.size() < kMostRecorded) recorded_.emplace_back();
        recorded_[recorded_.size() < kMostRecorded ? recorded_.size() - 1 : random_.below(kMostRecorded)] = copy();
    }
    if (strikes(faults.replay) && !recorded_.empty())
        delayed_.emplace(later(), recorded_[random_.below(static_cast<std::uint32_t>(recorded_.size()))]);
    if (strikes(faults.duplicate)) delayed_.emplace(later(), copy());
    if (strikes(faults.loss)) return;
    if (strikes(faults.corrupt) && bytes.size() > kForwardingBytes) {
        Frame damaged = copy();
        damaged.bytes[kForwardingBytes + random_.below(static_cast<std::uint32_t>(bytes.size()) - kForwardingBytes)] ^=
            static_cast<std::byte>(1 << random_.below(8));
        return deliver(to, damaged.bytes);
    }
    strikes(faults.reorder) ? void(delayed_.emplace(later(), copy())) : deliver(to, bytes);
}

void Network::deliver(std::uint8_t to, Bytes bytes) {
    Socket& there = socket(to);
    if (!there.plugged || there.cut || bytes.size() > there.largest || there.frames.size() == kQueueDepth) return;
    if (spare_.empty()) spare_.emplace_back();
    spare_.back().assign(bytes.begin(), bytes.end());
    there.frames.push_back({now_ + kLatency, to, std::move(spare_.back())});
    spare_.pop_back();
    stir();
}

}  // namespace spindrift::model
