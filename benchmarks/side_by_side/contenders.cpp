#include "benchmarks/side_by_side/contenders.hpp"

#include <fmt/format.h>

#include <csignal>
#include <filesystem>

#include "benchmarks/side_by_side/tcp_stream.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;

// These keep its network providers off the loopback interface, and the PSM libraries that it loads from turning a
// crash into an ordinary exit and a file in the current folder.
constexpr std::string_view kLibfabricVariables =
    "FI_TCP_IFACE=eth0 FI_UDP_IFACE=eth0 IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1";

std::string built(const std::string& file, std::string_view package) {
    if (std::filesystem::exists(build_path(file))) return build_path(file);
    throw Unavailable{fmt::format("the build folder was set up without {}", package)};
}

}  // namespace

std::string Work::arguments() const { return fmt::format("{} --size {} --depth {}", operation, size, depth); }

Contender on_ring(const Method& method, const Work& work, const std::string& label, const std::string& flags,
                  std::size_t cpus) {
    const std::string arguments = flags.empty() ? work.arguments() : work.arguments() + ' ' + flags;
    const Words command = tool(fmt::format("perf {} --seconds {} --json", arguments, method.seconds));
    return verified(fmt::format("perf {}{}", arguments, cpus == 1 ? ", on one CPU" : ""), label,
                    [=](const std::string& more) {
                        return result_of(Process{on_cpus(0, cpus) + command + words(more)}.wait(method.patience()));
                    });
}

Contender minimal_loop(const Method& method, const Work& work) {
    const std::string arguments =
        fmt::format("{} {}", work.depth == 1 ? "ping" : "stream", work.size == kLargeWrites.size ? "4096" : work.size);
    const Words command =
        Words{build_path("benchmarks/minimal_loop")} + words(fmt::format("{} {}", arguments, method.seconds));
    return {"minimal_loop " + arguments, "minimal loop", [=] { return result_of(run(on_cpus(0, 2) + command)); }};
}

Contender cipher_alone(const Method& method) {
    const Words command{build_path("benchmarks/cipher_loop"), fmt::format("{}", method.seconds)};
    return {"cipher_loop", "the cipher alone", [=] { return result_of(run(on_cpus(0, 1) + command)); }};
}

const TwoHosts& TwoProcesses::hosts() {
    require_hosts();
    if (!hosts_) {
        hosts_ = std::make_unique<TwoHosts>();
        hosts_->server.shell("mount -t tmpfs tmpfs /dev/shm");  // so that a peer that crashes leaves nothing behind
        // With no IPv6 address to choose, every stack uses IPv4.
        for (const Host* host : {&hosts_->server, &hosts_->client}) host->shell("ip -6 address flush dev eth0");
    }
    return *hosts_;
}

Ends TwoProcesses::ends(bool one_host) { return {hosts().server, one_host ? hosts().server : hosts().client}; }

Words TwoProcesses::at(End end, bool one_host, const Words& command) {
    return end == End::server ? ends(one_host).at_server(command) : ends(one_host).at_client(command);
}

Process TwoProcesses::serve(const std::string& port, const std::string& flags) {
    return start_perf_server(ends(false), fmt::format("{} {}", hosts().server_flags(port), flags));
}

Json TwoProcesses::ask(Process& server, const std::string& port, const std::string& arguments) {
    return run_perf_client(ends(false), server, fmt::format("{} {}", arguments, hosts().client_flags(port)),
                           method_.patience());
}

Contender TwoProcesses::spindrift(const Work& work, const std::string& port) {
    return verified(fmt::format("perf {} --port {}", work.arguments(), port),
                    fmt::format("{} on {}", work.operation == "raw" ? "raw" : "Spindrift", port),
                    [=, this](const std::string& flags) {
                        Process server = serve(port);
                        return ask(server, port,
                                   fmt::format("{} --seconds {} {}", work.arguments(), method_.seconds, flags));
                    });
}

Contender TwoProcesses::spindrift_on_one_host(const Work& work) {
    return verified(fmt::format("perf {} --port udp, on one host", work.arguments()), "Spindrift on udp",
                    [=, this](const std::string& flags) {
                        Process server = start_perf_server(ends(true), "--port udp");
                        const std::string arguments = fmt::format("{} --seconds {} {} --port udp --peer 127.0.0.1",
                                                                  work.arguments(), method_.seconds, flags);
                        return run_perf_client(ends(true), server, arguments, method_.patience());
                    });
}

Contender TwoProcesses::tcp_stream(bool one_host) {
    constexpr double kWarmUp = 0.1;  // its shortest interval
    return {one_host ? "iperf3, on one host" : "iperf3", kTcpStream,
            [=, this] {
                const TcpStream stream{ends(one_host), TwoHosts::kServerKernel, kWarmUp + method_.seconds};
                return stream.result(kWarmUp, method_.seconds);
            },
            true};
}

Json TwoProcesses::drive(const std::string& driver, const Work& work, bool one_host, const std::string& variables,
                         const std::string& provider) {
    const TemporaryFolder folder;
    const auto command = [&](End end) {
        return at(
            end, one_host,
            words("env " + variables) + Words{driver, end == End::server ? "serve" : "measure", folder.path()} +
                words(fmt::format("{} {} {} {} {}", work.operation, work.size, work.depth, method_.seconds, provider)));
    };
    Process server{command(End::server)};
    Process client{command(End::client)};
    eventually([&] { return client.ended() || server.ended(); }, method_.patience());
    if (server.ended()) require_success(server.wait());
    Json result = result_of(client.wait(std::chrono::seconds{0}));
    server.signal(SIGINT);
    require_success(server.wait(method_.patience()));
    return result;
}

Contender TwoProcesses::ucx(const Work& work, const std::string& transport) {
    const bool shared = transport == "sm";
    // UCX would write its log to standard output, among the results.
    const std::string variables =
        fmt::format("UCX_TLS={} UCX_LOG_FILE=stderr {}", transport, shared ? "" : "UCX_NET_DEVICES=eth0");
    const std::string label = shared ? "UCX shared memory" : "UCX TCP";
    return {fmt::format("{}: {}", label, work.arguments()), label,
            [=, this] { return drive(built("benchmarks/ucx-driver", "libucx-dev"), work, shared, variables, {}); },
            true};
}

Contender TwoProcesses::libfabric(const Work& work, const std::string& provider) {
    const std::string label = "libfabric " + provider;
    return {fmt::format("{}: {}", label, work.arguments()), label,
            [=, this] {
                return drive(built("benchmarks/libfabric-driver", "libfabric-dev"), work, provider == "shm",
                             std::string{kLibfabricVariables}, provider);
            },
            true};
}

Json TwoProcesses::ping_pong(const std::string& provider, const PingPong& game, const std::string& port) {
    constexpr unsigned kControlPort = 47592;
    const auto command = [&](End end) {
        Words variables = words(kLibfabricVariables);
        if (provider == "spindrift") {
            built("libspindrift-fi.so", "libfabric-dev");
            variables.push_back("FI_PROVIDER_PATH=" + build_path(""));
        }
        if (!port.empty()) {
            const Words flags = words(end == End::server ? hosts().server_flags(port) : hosts().client_flags(port));
            variables = variables + Words{"SPINDRIFT_PORT=" + flags.at(1), "SPINDRIFT_ADDRESS=" + flags.at(3)};
        }
        const auto count = std::max(1U, static_cast<unsigned>(method_.seconds * game.round_trips_per_second));
        return at(end, game.one_host,
                  Words{"env"} + variables +
                      words(fmt::format("fi_pingpong -p {} -e rdm -m tagged -S {} -I {} {}", provider, game.bytes,
                                        count, end == End::client ? TwoHosts::kServerKernel : "")));
    };
    Process server{command(End::server)};
    if (!eventually([&] { return listens(server, kControlPort); }, method_.patience())) require_success(server.stop());
    const Outcome outcome = Process{command(End::client)}.wait(method_.patience());
    require_success(outcome);
    require_success(server.wait(method_.patience()));

    // The last line ends with the microseconds of one transfer, which is half a round trip, and the rate.
    const Words figures = words(outcome.out);
    return Json{}.set("latency_ns", Json{}.set("mean", 2e3 * std::stod(figures.at(figures.size() - 2))));
}

Contender TwoProcesses::fi_pingpong(const std::string& provider, const PingPong& game, const std::string& port) {
    return {fmt::format("fi_pingpong -p {} -S {}, on {}", provider, game.bytes,
                        !port.empty()   ? port
                        : game.one_host ? "one host"
                                        : "two hosts"),
            provider, [=, this] { return ping_pong(provider, game, port); }, provider != "spindrift"};
}

}  // namespace spindrift::bench
