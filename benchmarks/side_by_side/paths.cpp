// Bulk writes through routers, against one TCP stream on the same paths.
#include <fmt/core.h>

#include "benchmarks/side_by_side/contest.hpp"
#include "benchmarks/side_by_side/groups.hpp"
#include "benchmarks/side_by_side/routed.hpp"
#include "benchmarks/side_by_side/tcp_stream.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;
using namespace std::chrono_literals;

constexpr double kWarmUp = 0.2;

struct Course {
    std::string title;
    RoutedHosts hosts;
    double of_tcp;                      // the target
    std::optional<double> most_resent;  // in per cent
};

Contender tcp_on(const Course& course, const Method& method) {
    const auto run = [&] {
        const TcpStream stream{
            {course.hosts.server, course.hosts.client}, RoutedHosts::kServerKernel, kWarmUp + method.seconds};
        return stream.result(kWarmUp, method.seconds);
    };
    return {fmt::format("{}: iperf3", course.title), kTcpStream, run, true};
}

Contender spindrift_on(const Course& course, const Method& method, const std::string& port) {
    return verified(fmt::format("{}: {}", course.title, port), "Spindrift on " + port, [&](const std::string& flags) {
        return write_through(course.hosts, port, method.seconds, fmt::format("--warm-up {}s {}", kWarmUp, flags));
    });
}

}  // namespace

Findings compare_through_routers(const Method& asked) {
    require_hosts();
    const Method method = for_routers(asked);
    const std::array<Course, 3> courses{{
        {"Four paths of 200 Mb/s", RoutedHosts{kFourPaths}, 3.5, 3},
        {"One path of 100 Mb/s", RoutedHosts{{.megabits_per_s = 100}}, 0.85, {}},
        {"1 Gb/s with a 2 ms round trip", RoutedHosts{{.megabits_per_s = 1000, .round_trip = 2ms}}, 0.85, {}},
    }};
    std::vector<Row> rows;
    for (const Course& course : courses) {
        for (const std::string& port : kRoutedPorts) {
            const std::string work = fmt::format("{}, {}", course.title, port);
            const Contender subject = spindrift_on(course, method, port);
            rows.push_back({work, Figure::bandwidth, subject, tcp_on(course, method), at_least(course.of_tcp)});
            rows.push_back(
                {work, Figure::resent, subject, {}, course.most_resent ? at_most(*course.most_resent) : Target{}});
        }
    }
    Findings findings = hold_contest(method, rows);
    findings.text += conditions(method, method.seconds);
    return findings;
}

}  // namespace spindrift::bench
