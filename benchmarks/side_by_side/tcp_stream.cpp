#include "benchmarks/side_by_side/tcp_stream.hpp"

#include <fmt/core.h>

#include <cmath>

namespace spindrift::bench {

using namespace testing;

TcpStream::TcpStream(const Ends& ends, std::string_view server_address, double seconds, const Meanwhile& meanwhile) {
    constexpr unsigned kPort = 5201;
    static const bool installed = run({"iperf3", "--version"}).status == 0;
    if (!installed) throw Unavailable{"iperf3 is not installed"};
    // It takes only whole seconds.
    const Method whole{.seconds = std::floor(seconds + 0.05) + 1};

    Process server{
        ends.at_server(words(fmt::format("iperf3 -4 --server --port {} --one-off --interval 0.1 --json", kPort)))};
    if (!eventually([&] { return listens(server, kPort); }, whole.patience())) require_success(server.stop());
    Process client{ends.at_client(words(
        fmt::format("iperf3 --client {} --port {} --time {} --interval 0", server_address, kPort, whole.seconds)))};
    if (meanwhile) meanwhile();
    require_success(client.wait(whole.patience()));
    const double ended_at = unix_time();
    const std::vector<Json> intervals = result_of(server.wait(whole.patience()))["intervals"].items();
    if (intervals.empty()) throw std::runtime_error{"the server reported nothing"};

    // Its own timestamp is in whole seconds too, but the client ends within milliseconds of the last interval.
    started_at = ended_at - intervals.back()["sum"]["end"].number();
    double total = 0;
    bits.add(started_at, total);
    for (const Json& interval : intervals) {
        bits.add(started_at + interval["sum"]["end"].number(), total += 8 * interval["sum"]["bytes"].number());
    }
}

Json TcpStream::result(double warm_up, double seconds) const {
    const double start = started_at + warm_up;
    return Json{}
        .set("gbit_per_s", bits.rate(start, start + seconds) / 1e9)
        .set("started_at", start)
        .set("seconds", seconds);
}

}  // namespace spindrift::bench
