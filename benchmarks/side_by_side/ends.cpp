#include "benchmarks/side_by_side/ends.hpp"

#include <fmt/format.h>

#include <fstream>

#include "settings/cpus.hpp"

namespace spindrift::bench {

using namespace testing;

Words on_cpus(std::size_t first, std::size_t count) {
    const std::vector<unsigned> cpus = settings::caller_cpus();
    if (cpus.size() < first + count) throw Unavailable{"they need two CPUs"};
    return words(fmt::format("taskset -c {}", fmt::join(std::span{cpus}.subspan(first, count), ",")));
}

void require_hosts() {
    if (!Host::available()) throw Unavailable{std::string{Host::kWhyUnavailable}};
}

bool listens(const Process& process, unsigned port) {
    std::ifstream sockets{fmt::format("/proc/{}/net/tcp", process.pid())};
    const std::string wanted = fmt::format(":{:04X} 00000000:0000 0A", port);
    for (std::string line; std::getline(sockets, line);) {
        if (line.find(wanted) != std::string::npos) return true;
    }
    return false;
}

Words Ends::at_server(const Words& command) const { return on_cpus(0, 1) + server.inside(command); }
Words Ends::at_client(const Words& command) const { return on_cpus(1, 1) + client.inside(command); }

Process start_perf_server(const Ends& ends, const std::string& flags) {
    return Process{ends.at_server(tool("perf serve " + flags))};
}

Json run_perf_client(const Ends& ends, Process& server, const std::string& arguments, std::chrono::seconds patience,
                     const Meanwhile& meanwhile) {
    if (!server.await("Serving")) require_success(server.wait());
    Process client{ends.at_client(tool(fmt::format("perf {} --json", arguments)))};
    if (meanwhile) meanwhile();
    Json result = result_of(client.wait(patience));
    require_success(server.stop());
    return result;
}

Series bits_completed(const Json& result) {
    const double interval = result["intervals"]["seconds"].number();
    const double bits_in_one = 8 * result["size"].number();
    double time = result["started_at"].number();
    double total = 0;
    Series bits;
    bits.add(time, total);
    for (const Json& count : result["intervals"]["counts"].items()) {
        bits.add(time += interval, total += count.number() * bits_in_one);
    }
    return bits;
}

}  // namespace spindrift::bench
