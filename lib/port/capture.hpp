#pragma once

#include "port/port.hpp"

namespace spindrift::port {

// A pcap file that any number of ports write to. It is complete once the last of them has gone.
class CaptureFile;
std::shared_ptr<CaptureFile> open_capture(const std::string& path, Time now);  // throws InputError

std::unique_ptr<Port> with_capture(std::unique_ptr<Port> lower, std::shared_ptr<CaptureFile> file);

}  // namespace spindrift::port
