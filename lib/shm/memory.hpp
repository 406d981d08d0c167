#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"
#include "base/file_size_limit.hpp"

namespace spindrift::shm {

// A file in memory whose size is sealed and whose pages exist, so that touching it draws no SIGBUS. Sets errno if it
// returns nothing.
inline Descriptor make_sealed_memory(std::size_t size) {
    const FileSizeGuard guard;
    Descriptor file{memfd_create("spindrift-link", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (!file || fallocate(file.get(), 0, 0, static_cast<off_t>(size)) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return {};
    }
    return file;
}

// A mapping of such a file, which a forked child does not inherit.
class SharedMemory {
public:
    SharedMemory() = default;
    SharedMemory(const SharedMemory&) = delete;
    SharedMemory& operator=(const SharedMemory&) = delete;
    ~SharedMemory() {
        // A child may have something else at that address by now.
        if (!bytes_.empty() && owner_ == getpid()) munmap(bytes_.data(), bytes_.size());
    }

    // Call it once. On failure it sets errno, to EINVAL if the file is of another kind or size, or could shrink.
    bool map(int file, std::size_t size) {
        // The seal comes first, since the size could change until then. Huge pages can fail to fault in, sealed or not.
        const int seals = fcntl(file, F_GET_SEALS);
        struct stat status {};
        struct statfs kind {};
        if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstatfs(file, &kind) != 0 || kind.f_type != TMPFS_MAGIC ||
            fstat(file, &status) != 0 || status.st_size != static_cast<off_t>(size)) {
            errno = EINVAL;
            return false;
        }
        void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
        if (start == MAP_FAILED) return false;
        bytes_ = {static_cast<std::byte*>(start), size};
        owner_ = getpid();
        return madvise(start, size, MADV_DONTFORK) == 0;
    }
    MutableBytes bytes() const { return bytes_; }

private:
    MutableBytes bytes_;
    pid_t owner_ = 0;
};

}  // namespace spindrift::shm
