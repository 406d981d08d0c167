#include "tests/support/delay_line.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <array>
#include <deque>
#include <future>

#include "base/descriptor.hpp"

namespace spindrift::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Waking for each packet would take much of a core from the hosts. A packet is late by up to two naps.
constexpr auto kNap = 50us;
constexpr int kIdleMilliseconds = 20;

struct Packet {
    Clock::time_point due;
    std::vector<char> bytes;
};

// Leaves the calling thread in the host's network namespace.
Descriptor open_tun(const Host& host, const std::string& interface) {
    const auto require = [](bool done) {
        if (!done) throw std::runtime_error{"cannot make a TUN device: " + error_text()};
    };
    const Descriptor network{open(fmt::format("/proc/{}/ns/net", host.pid()).c_str(), O_RDONLY | O_CLOEXEC)};
    require(network && setns(network.get(), CLONE_NEWNET) == 0);
    Descriptor tun{open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC)};
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = IFF_TUN | IFF_NO_PI;
    require(tun && ioctl(tun.get(), TUNSETIFF, &request) == 0);
    return tun;
}

void carry(const std::stop_token& stop, const Descriptor& tun, Clock::duration delay) {
    // Hosts that poll would keep this thread waiting for a whole time slice. Where this is refused, they do.
    const sched_param priority{.sched_priority = 1};
    sched_setscheduler(0, SCHED_FIFO, &priority);

    std::deque<Packet> line;
    std::array<char, 2048> buffer{};
    while (!stop.stop_requested()) {
        if (line.empty()) {
            pollfd arrival{.fd = tun.get(), .events = POLLIN, .revents = 0};
            poll(&arrival, 1, kIdleMilliseconds);
        } else {
            std::this_thread::sleep_for(kNap);
        }
        for (ssize_t size = 0; (size = read(tun.get(), buffer.data(), buffer.size())) > 0;) {
            line.push_back({Clock::now() + delay, {buffer.data(), buffer.data() + size}});
        }
        for (; !line.empty() && line.front().due <= Clock::now(); line.pop_front()) {
            std::ignore = write(tun.get(), line.front().bytes.data(), line.front().bytes.size());
        }
    }
}

}  // namespace

DelayLine::DelayLine(const Host& host, const std::string& interface, std::chrono::microseconds delay)
    : thread_{carry, std::async(std::launch::async, [&] { return open_tun(host, interface); }).get(), delay} {
    // The queue is long enough that the line itself never drops a burst.
    host.shell(fmt::format("ip link set {} txqueuelen 16384 up", interface));
}

}  // namespace spindrift::testing
