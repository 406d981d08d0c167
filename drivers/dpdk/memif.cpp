// DPDK's memif driver unmaps the shared rings on its interrupt thread as soon as the peer hangs up, even under a
// burst in progress, and its client never reconnects. So the driver is given a private socket, and a thread of ours
// relays the control messages: it stops the bursts before the driver learns of a hang-up, and it connects again.
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <rte_ethdev.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <random>
#include <thread>

#include "base/close_on_fork.hpp"
#include "base/error.hpp"
#include "base/file_size_limit.hpp"
#include "base/spin_lock.hpp"
#include "drivers/dpdk/device.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/dpdk/ports.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;
using port::RxPacket;
using Socket = CloseOnForkDescriptor;

constexpr int kNapMs = 20;
constexpr unsigned kRingBits = 9;

template <typename Condition>
bool within(Duration patience, Condition holds) {
    for (Duration waited{}; waited < patience && !holds(); waited += 1ms) std::this_thread::sleep_for(1ms);
    return holds();
}

class Address {
public:
    Address(const std::string& name, bool abstract) {
        fmt::format_to_n(&address_.sun_path[abstract ? 1 : 0], sizeof address_.sun_path - 2, "{}", name);
        if (abstract) size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
    }
    Socket connect() const {
        Socket channel = open();
        return ::connect(channel.get(), raw(), size_) == 0 ? std::move(channel) : Socket{};
    }
    Socket listen() const {
        Socket listener = open();
        return bind(listener.get(), raw(), size_) == 0 && ::listen(listener.get(), 16) == 0 ? std::move(listener)
                                                                                            : Socket{};
    }

private:
    static Socket open() {
        return Socket{[] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }};
    }
    const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&address_); }

    sockaddr_un address_{.sun_family = AF_UNIX};
    socklen_t size_ = sizeof address_;
};

Socket accept_soon(const Socket& listener) {
    pollfd waiting{listener.get(), POLLIN, 0};
    poll(&waiting, 1, kNapMs);
    return Socket{[&] { return accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); }};
}

// One message, with the descriptor that it may carry. False once either side has gone.
bool forward(const Socket& from, const Socket& to) {
    std::array<std::byte, 256> message{};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> rights{};
    iovec part{message.data(), message.size()};
    msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_control = rights.data(), .msg_controllen = rights.size()};
    const ssize_t size = recvmsg(from.get(), &header, MSG_CMSG_CLOEXEC);
    if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
    int carried = -1;
    if (const cmsghdr* control = CMSG_FIRSTHDR(&header)) std::memcpy(&carried, CMSG_DATA(control), sizeof carried);
    const Descriptor our_copy{carried};
    part.iov_len = size;
    return sendmsg(to.get(), &header, MSG_NOSIGNAL) == size;
}

// The socket file at which the two processes meet. Whichever comes first listens.
class Meeting {
public:
    explicit Meeting(std::string path) : path_{std::move(path)}, address_{path_, false} {
        if (path_.size() > sizeof(sockaddr_un::sun_path) - 2)
            throw InputError{fmt::format("memif socket '{}' is too long: the most is 106 bytes", path_)};
        const std::size_t slash = path_.rfind('/');
        const Descriptor folder{
            open(slash == std::string::npos ? "." : path_.substr(0, slash + 1).c_str(), O_RDONLY | O_CLOEXEC)};
        if (folder) within(1s, [&] { return flock(folder.get(), LOCK_EX | LOCK_NB) == 0; });  // both may start at once

        first_ = address_.connect();
        if (first_) return;
        const bool abandoned = errno == ECONNREFUSED;
        if (struct stat file{}; lstat(path_.c_str(), &file) == 0) {
            if (!S_ISSOCK(file.st_mode))
                throw InputError{fmt::format("'{}' exists and is not a socket: name another path for memif", path_)};
            if (abandoned) unlink(path_.c_str());
        }
        listener_ = address_.listen();
        if (!listener_)
            throw InputError{fmt::format(
                "cannot make memif socket '{}': {}; name a path in a folder that you may write", path_, error_text())};
    }
    Meeting(const Meeting&) = delete;
    Meeting& operator=(const Meeting&) = delete;
    ~Meeting() {
        if (listens()) unlink(path_.c_str());
    }

    bool listens() const { return static_cast<bool>(listener_); }

    // Empty if no peer turns up within a nap.
    Socket next_peer() {
        if (listens()) return accept_soon(listener_);
        if (first_) return std::move(first_);
        poll(nullptr, 0, kNapMs);
        return address_.connect();
    }

private:
    std::string path_;
    Address address_;
    Socket listener_;
    Socket first_;
};

class MemifPort final : public port::PortLayer {
public:
    MemifPort(std::unique_ptr<Meeting> meeting, std::shared_ptr<Device> device, const std::string& private_name)
        : PortLayer{device->open_queue(0, 0)},
          meeting_{std::move(meeting)},
          device_{std::move(device)},
          private_address_{private_name, true},
          private_listener_{meeting_->listens() ? Socket{} : private_address_.listen()},
          relay_{[this](const std::stop_token& stop) { run(stop); }} {
        if (!meeting_->listens()) within(1s, [this] { return link_up(); });
    }

    std::span<const RxPacket> receive(Time now) override {
        const std::scoped_lock lock{bursts_};
        return up_ ? lower().receive(now) : std::span<const RxPacket>{};
    }

    void transmit(std::span<const port::TxRun> runs, Time now) override {
        const std::scoped_lock lock{bursts_};
        if (up_) return lower().transmit(runs, now);
        port::for_each_frame(runs, [this](const auto&... /*frame*/) { ++dropped_; });
        lower().transmit({}, now);
    }

    bool link_up() override {
        const std::scoped_lock lock{bursts_};
        return up_;
    }

    void add_counters(port::PortCounters& totals) const override {
        lower().add_counters(totals);
        totals.drop_port += dropped_;
    }

private:
    void set_up(bool up) {
        const std::scoped_lock lock{bursts_};
        up_ = up;
    }

    void run(const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            const Socket peer = meeting_->next_peer();
            if (!peer) continue;
            relay(peer, reach_driver(), stop);
            within(1s, [this] { return !device_->link_up(); });
            poll(nullptr, 0, kNapMs);  // the driver marks the link down before it has finished with the rings
        }
    }

    Socket reach_driver() {
        if (meeting_->listens()) return private_address_.connect();
        const auto lock = lock_control();
        if (std::exchange(started_, true)) rte_eth_dev_stop(device_->port());
        return rte_eth_dev_start(device_->port()) == 0 ? accept_soon(private_listener_) : Socket{};
    }

    // Once the link is up, the only thing left for the peer to say is goodbye.
    void relay(const Socket& peer, const Socket driver, const std::stop_token& stop) {
        bool up = false;
        while (driver && !stop.stop_requested()) {
            std::array<pollfd, 2> sides{{{peer.get(), POLLIN, 0}, {driver.get(), POLLIN, 0}}};
            poll(sides.data(), sides.size(), up ? kNapMs : 1);
            if (sides[0].revents != 0 && (up || !forward(peer, driver))) break;
            if (!up && device_->link_up()) set_up(up = true);
            if (sides[1].revents != 0 && !forward(driver, peer)) break;
        }
        set_up(false);
    }

    SpinLock bursts_;
    bool up_ = false;
    std::uint64_t dropped_ = 0;

    std::unique_ptr<Meeting> meeting_;
    std::shared_ptr<Device> device_;
    Address private_address_;
    Socket private_listener_;
    bool started_ = false;
    std::jthread relay_;
};

// The end that connects keeps both rings in a file in memory. Each slot has a buffer and a small descriptor.
void require_room_for_rings(std::uint64_t buffer_bytes) {
    const std::uint64_t needed = 2 * (buffer_bytes + kCacheLine) << kRingBits;
    if (needed <= soft_limit(RLIMIT_FSIZE)) return;
    throw InputError{fmt::format("memif needs a shared file of {} KiB, and the limit is {} KiB: raise ulimit -f",
                                 needed >> 10, soft_limit(RLIMIT_FSIZE) >> 10)};
}

}  // namespace

port::LinkEnd open_memif(const settings::Settings& settings, std::string_view socket) {
    start_eal(EalArguments{settings.eal});
    auto meeting = std::make_unique<Meeting>(std::string{socket});
    const bool listens = meeting->listens();
    std::random_device entropy;
    const std::string private_name = fmt::format("spindrift-memif-{:08x}{:08x}", entropy(), entropy());
    const std::uint32_t mtu = memory_port_mtu(settings);
    if (!listens) require_room_for_rings(mtu + kCacheLine);
    const auto device =
        Device::plug(fmt::format("{},role={},socket={},bsize={},rsize={}", unique_name("net_memif"),
                                 listens ? "server" : "client", private_name, mtu + kCacheLine, kRingBits));
    // Both processes would have to agree on a number of queues.
    device->configure({.mtu = mtu, .start = listens});

    port::LinkEnd end{device->info(settings.workers), {}};
    end.info.description += fmt::format(", {} {}", listens ? "listening at" : "connected to", socket);
    end.info.peer_mac.emplace().fill(std::byte{0xff});
    describe_memory_port(end.info);
    end.queues.push_back(std::make_unique<MemifPort>(std::move(meeting), device, private_name));
    return end;
}

}  // namespace spindrift::dpdk
