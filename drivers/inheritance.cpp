#include "drivers/inheritance.hpp"

#include <fmt/core.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace spindrift::drivers {
namespace {

template <typename Wanted>
std::vector<int> open_descriptors(Wanted wanted) {
    std::vector<int> found;
    std::error_code without_proc;
    for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd", without_proc}) {
        if (const int number = std::stoi(entry.path().filename()); wanted(number)) found.push_back(number);
    }
    return found;
}

}  // namespace

CloseOnForkDescriptor keep_from_children(int descriptor) {
    // A socket stays open for as long as its rings are mapped.
    if (struct stat status{}; fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode)) {
        const std::string name = fmt::format("socket:[{}]", status.st_ino);
        std::ifstream maps{"/proc/self/maps"};
        for (std::string line; std::getline(maps, line);) {
            if (!line.ends_with(name)) continue;
            void* start = nullptr;
            void* end = nullptr;
            char dash = 0;
            std::istringstream{line} >> start >> dash >> end;
            madvise(start, static_cast<std::size_t>(static_cast<char*>(end) - static_cast<char*>(start)),
                    MADV_DONTFORK);
        }
    }
    return CloseOnForkDescriptor::borrow(descriptor);
}

std::vector<int> tap_descriptors(const std::string& interface) {
    struct stat tun {};
    if (stat("/dev/net/tun", &tun) != 0) return {};
    return open_descriptors([&](int number) {
        struct stat status {};
        ifreq request{};
        return fstat(number, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == tun.st_rdev &&
               ioctl(number, TUNGETIFF, &request) == 0 && interface == request.ifr_name;
    });
}

std::vector<int> packet_ring_descriptors(const std::string& interface) {
    return open_descriptors([index = static_cast<int>(if_nametoindex(interface.c_str()))](int number) {
        sockaddr_ll link{};
        socklen_t link_size = sizeof link;
        int version = 0;
        socklen_t version_size = sizeof version;
        return getsockname(number, reinterpret_cast<sockaddr*>(&link), &link_size) == 0 &&
               link.sll_family == AF_PACKET && link.sll_ifindex == index &&
               getsockopt(number, SOL_PACKET, PACKET_VERSION, &version, &version_size) == 0 && version != TPACKET_V1;
    });
}

}  // namespace spindrift::drivers
