#include "port/capture.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pcap/pcap.h>
#include <sys/stat.h>

#include <mutex>

#include "base/close_on_fork.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/file_size_limit.hpp"
#include "base/log.hpp"
#include "port/frames.hpp"

namespace spindrift::port {

class CaptureFile {
public:
    CaptureFile(std::string path, Time now)
        : path_{std::move(path)},
          to_wall_clock_{std::chrono::system_clock::now().time_since_epoch() - now.time_since_epoch()} {
        FILE* file = open_private_file();
        std::setvbuf(file, buffer_.data(), _IOFBF, buffer_.size());
        dumper_.reset(pcap_dump_fopen(format_.get(), file));
        if (!dumper_) refuse(pcap_geterr(format_.get()));
    }
    ~CaptureFile() {
        if (size_ > limit_) log_warning(fmt::format("capture: '{}' is incomplete: raise ulimit -f", path_));
        if (pcap_dump_flush(dumper_.get()) == 0 && std::ferror(pcap_dump_file(dumper_.get())) == 0) return;
        log_warning(fmt::format("capture: '{}' is incomplete: is the disk full?", path_));
    }

    void write(Bytes frame, Time now) {
        const std::int64_t nanoseconds = nanoseconds_of(now + to_wall_clock_);
        const auto length = static_cast<std::uint32_t>(frame.size());
        const pcap_pkthdr header{{nanoseconds / std::nano::den, nanoseconds % std::nano::den}, length, length};
        const std::scoped_lock lock{mutex_};
        size_ += kRecordHeader + length;
        if (size_ > limit_) return;
        pcap_dump(reinterpret_cast<u_char*>(dumper_.get()), &header, reinterpret_cast<const u_char*>(frame.data()));
    }

private:
    static constexpr std::size_t kRecordHeader = 16;

    [[noreturn]] void refuse(std::string_view cause) const {
        throw InputError{"capture: cannot write '{}': {}", path_, cause};
    }

    // Frames hold the user's data, and the keys of regions. A pipe or a device is left as it is.
    FILE* open_private_file() {
        const Descriptor file{open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)};
        struct stat status {};
        if (!file || fstat(file.get(), &status) != 0) refuse(error_text());
        if (S_ISREG(status.st_mode)) {
            if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && fchmod(file.get(), S_IRUSR | S_IWUSR) != 0)
                refuse("others may open it, and its permissions cannot be changed");
            limit_ = soft_limit(RLIMIT_FSIZE);
            if (size_ > limit_) refuse("raise ulimit -f");
            if (ftruncate(file.get(), 0) != 0) refuse(error_text());
        }
        file_ = CloseOnForkDescriptor{[&] { return fcntl(file.get(), F_DUPFD_CLOEXEC, 0); }};
        FILE* const stream = file_ ? fopencookie(&file_, "w", {.write = write_out}) : nullptr;
        if (stream == nullptr) refuse(error_text());
        return stream;
    }

    // A forked child has a copy of the buffer, which its exit() flushes. There the descriptor is closed.
    static ssize_t write_out(void* file, const char* bytes, std::size_t size) {
        std::size_t done = 0;
        while (done < size) {
            const ssize_t count = ::write(static_cast<CloseOnForkDescriptor*>(file)->get(), bytes + done, size - done);
            if (count < 0 && errno == EINTR) continue;
            if (count <= 0) break;
            done += static_cast<std::size_t>(count);
        }
        return static_cast<ssize_t>(done);
    }

    std::string path_;
    CloseOnForkDescriptor file_;
    std::uint64_t limit_ = UINT64_MAX;
    std::uint64_t size_ = sizeof(pcap_file_header);  // with the frames that did not fit
    Duration to_wall_clock_;
    std::mutex mutex_;
    std::vector<char> buffer_ = std::vector<char>(1 << 16);
    std::unique_ptr<pcap_t, void (*)(pcap_t*)> format_{
        pcap_open_dead_with_tstamp_precision(DLT_EN10MB, UINT16_MAX, PCAP_TSTAMP_PRECISION_NANO), pcap_close};
    std::unique_ptr<pcap_dumper_t, void (*)(pcap_dumper_t*)> dumper_{nullptr, pcap_dump_close};
};

namespace {

class CapturingPort final : public PortLayer {
public:
    CapturingPort(std::unique_ptr<Port> lower, std::shared_ptr<CaptureFile> file)
        : PortLayer{std::move(lower)}, file_{std::move(file)} {}

    std::span<const RxPacket> receive(Time now) override {
        const auto burst = lower().receive(now);
        for (const RxPacket& packet : burst) file_->write(packet.frame, now);
        return burst;
    }

    void transmit(std::span<const TxRun> runs, Time now) override {
        for_each_frame(runs, [&](const TxSlot& slot, const Destination& /*to*/) { file_->write(frame_in(slot), now); });
        lower().transmit(runs, now);
    }

private:
    std::shared_ptr<CaptureFile> file_;
};

}  // namespace

std::shared_ptr<CaptureFile> open_capture(const std::string& path, Time now) {
    return std::make_shared<CaptureFile>(path, now);
}

std::unique_ptr<Port> with_capture(std::unique_ptr<Port> lower, std::shared_ptr<CaptureFile> file) {
    return std::make_unique<CapturingPort>(std::move(lower), std::move(file));
}

}  // namespace spindrift::port
