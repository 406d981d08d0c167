#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

struct pcap;

namespace spindrift::apps {

struct CapturedFrame {
    Bytes bytes;  // an Ethernet frame, whatever the file's link type; valid until the next is read
    std::chrono::nanoseconds time;
    bool cut;  // the capture kept only its start
};

// A pcap or pcapng file, or "-" for standard input. Throws InputError.
class CaptureFile {
public:
    explicit CaptureFile(std::string path);
    std::optional<CapturedFrame> next();

private:
    Bytes as_ethernet(Bytes captured);

    std::string path_;
    std::unique_ptr<pcap, void (*)(pcap*)> handle_;
    int link_type_ = 0;
    std::uint64_t frames_read_ = 0;
    std::vector<std::byte> rebuilt_;
};

}  // namespace spindrift::apps
