#include "apps/monitor/reading.hpp"

#include <fmt/core.h>
#include <glob.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <stdexcept>

#include "apps/frame/readable.hpp"
#include "base/descriptor.hpp"
#include "drivers/dpdk/runtime_folder.hpp"

namespace spindrift::apps::monitor {
namespace {

constexpr std::string_view kSocketName = "dpdk_telemetry.v2";
constexpr std::size_t kLongestReply = 1 << 16;
constexpr std::size_t kMostAnomalies = 64;

// ".../rte/dpdk_telemetry.v2:1" gives "rte:1".
std::string short_name(std::string_view path) {
    const std::size_t slash = path.rfind('/');
    if (slash == std::string_view::npos || !path.substr(slash + 1).starts_with(kSocketName)) return printable(path);
    const std::string_view folder = path.substr(0, slash);
    return printable(folder.substr(folder.rfind('/') + 1)) + printable(path.substr(slash + 1 + kSocketName.size()));
}

// Every failure throws.
class Connection {
public:
    explicit Connection(const std::string& path) : socket_{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)} {
        constexpr timeval kPatience{1, 0};
        for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
            setsockopt(socket_.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
        }
        sockaddr_un address{.sun_family = AF_UNIX};
        path.copy(address.sun_path, sizeof address.sun_path - 1);
        check(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
        pid_ = receive()["pid"].count();
    }

    std::uint64_t pid() const { return pid_; }

    Json ask(std::string_view topic, std::string_view parameters = {}) {
        const std::string command = fmt::format("/spindrift/{}", topic);
        const std::string line = fmt::format("{},{}", command, parameters);
        check(send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL) > 0);
        return receive()[command];  // if it is null, reading it throws
    }

private:
    static void check(bool good) {
        if (!good) throw std::runtime_error{"no answer"};
    }
    Json receive() {
        const ssize_t length = recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
        check(length > 0);
        return Json::parse({buffer_.data(), static_cast<std::size_t>(length)});
    }

    Descriptor socket_;
    std::vector<char> buffer_ = std::vector<char>(kLongestReply);
    std::uint64_t pid_ = 0;
};

std::vector<std::uint64_t> numbers_in(const Json& array) {
    std::vector<std::uint64_t> numbers;
    for (const Json& item : array.items()) numbers.push_back(item.count());
    return numbers;
}

Rows read_rows(Connection& connection, std::string_view table, std::uint64_t port, std::size_t most) {
    if (most == 0) return {connection.ask(table, fmt::format("{},{}", port, UINT32_MAX))["total"].count()};
    Rows rows;
    for (bool more = true; more;) {
        const std::size_t start = rows.first.size();
        const Json page = connection.ask(table, fmt::format("{},{}", port, start));
        rows.total = page["total"].count();
        while (rows.first.size() < most && page.has(std::to_string(rows.first.size()))) {
            rows.first.push_back(page[std::to_string(rows.first.size())]);
        }
        more = rows.first.size() > start && rows.first.size() < std::min<std::size_t>(most, rows.total);
    }
    return rows;
}

PortReading read_port(Connection& connection, std::uint64_t port, Extent extent) {
    PortReading reading{.pid = connection.pid(), .port = port, .info = connection.ask("info", std::to_string(port))};
    for (const std::uint64_t queue : numbers_in(reading.info["queues"])) {
        const Json stats = connection.ask("stats", fmt::format("{},{}", port, queue));
        for (const std::string& name : stats.keys()) reading.queues[queue][name] = stats[name].count();
    }
    reading.at = std::chrono::steady_clock::now();
    const Json latency = connection.ask("latency", std::to_string(port));
    reading.latency = {numbers_in(latency["bounds_ns"]), numbers_in(latency["counts"]), latency["samples"].count(),
                       latency["sum_ns"].count()};
    reading.peers = read_rows(connection, "peers", port, extent.peers);
    reading.paths = read_rows(connection, "paths", port, extent.paths);
    reading.anomalies = read_rows(connection, "anomalies", port, kMostAnomalies);
    return reading;
}

}  // namespace

Counts PortReading::counters() const {
    Counts sums;
    for (const auto& [queue, counts] : queues) {
        for (const auto& [name, value] : counts) sums[name] += value;
    }
    return sums;
}

void Selection::declare(Flags& flags) {
    flags.count("--pid", pid_, 1, INT32_MAX, "Only this process").default_text = "all of yours";
    flags.text("--socket", socket_, "PATH", "A telemetry socket outside DPDK's runtime folder");
}

std::vector<std::string> Selection::sockets() const {
    if (!socket_.empty()) return {socket_};
    glob_t found{};
    // NOLINTNEXTLINE(concurrency-mt-unsafe): it is unsafe only where it expands a tilde
    glob(fmt::format("{}/*/{}*", dpdk::runtime_folder(), kSocketName).c_str(), 0, nullptr, &found);
    std::vector<std::string> paths{found.gl_pathv, found.gl_pathv + found.gl_pathc};
    globfree(&found);
    return paths;
}

std::vector<PortReading> Selection::read(Extent extent) const {
    std::vector<PortReading> readings;
    for (const std::string& path : sockets()) {
        try {
            Connection connection{path};
            if (pid_ != 0 && connection.pid() != pid_) continue;
            for (const std::uint64_t port : numbers_in(connection.ask("list"))) {
                readings.emplace_back(read_port(connection, port, extent)).process = short_name(path);
            }
        } catch (const std::exception&) {
            continue;  // a killed process leaves its socket behind, and other DPDK programs have one too
        }
    }
    return readings;
}

std::string Selection::why_nothing() const {
    return fmt::format(
        "nothing to attach to: no Spindrift process{} answers {} '{}'. Start one as this user, such as `spindrift "
        "loopback`, and leave its setting telemetry on.",
        pid_ != 0 ? fmt::format(" with the PID {}", pid_) : "", socket_.empty() ? "under" : "on",
        printable(socket_.empty() ? dpdk::runtime_folder() : socket_));
}

}  // namespace spindrift::apps::monitor
