#pragma once

#include "benchmarks/side_by_side/ends.hpp"

namespace spindrift::bench {

inline const std::string kTcpStream = "one iperf3 stream";

// A run of iperf3 that lasts longer than `seconds`.
struct TcpStream {
    TcpStream(const Ends& ends, std::string_view server_address, double seconds, const Meanwhile& meanwhile = {});
    // In the form of `spindrift perf --json`.
    Json result(double warm_up, double seconds) const;

    double started_at = 0;
    Series bits;  // that the receiving program has read
};

}  // namespace spindrift::bench
