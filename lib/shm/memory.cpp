#include "shm/memory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file_size_limit.hpp"

namespace spindrift::shm {

Descriptor make_sealed_memory(std::size_t size) {
    const FileSizeGuard guard;
    Descriptor file{memfd_create("spindrift-link", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (!file || fallocate(file.get(), 0, 0, static_cast<off_t>(size)) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return {};
    }
    return file;
}

bool SharedMemory::map(int file, std::size_t size) {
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

SharedMemory::~SharedMemory() {
    // A child may have something else at that address by now.
    if (!bytes_.empty() && owner_ == getpid()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace spindrift::shm
