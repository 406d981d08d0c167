#include "drivers/inheritance.hpp"

#include <fmt/core.h>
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
    std::vector<int> found;
    std::error_code without_proc;
    for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd", without_proc}) {
        const int number = std::stoi(entry.path().filename());
        struct stat status {};
        ifreq request{};
        if (fstat(number, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == tun.st_rdev &&
            ioctl(number, TUNGETIFF, &request) == 0 && interface == request.ifr_name)
            found.push_back(number);
    }
    return found;
}

}  // namespace spindrift::drivers
