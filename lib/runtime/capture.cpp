#include "runtime/capture.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <mutex>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "runtime/frames.hpp"
#include "runtime/log.hpp"

namespace spindrift::runtime {

class CaptureFile {
public:
    CaptureFile(std::string path, Time now)
        : path_{std::move(path)},
          to_wall_clock_{std::chrono::system_clock::now().time_since_epoch() - now.time_since_epoch()} {
        FILE* file = std::fopen(path_.c_str(), "wbe");
        if (file == nullptr) throw InputError{fmt::format("capture: cannot write '{}': {}", path_, error_text())};
        std::setvbuf(file, buffer_.data(), _IOFBF, buffer_.size());
        dumper_.reset(pcap_dump_fopen(format_.get(), file));
        if (!dumper_)
            throw InputError{fmt::format("capture: cannot write '{}': {}", path_, pcap_geterr(format_.get()))};
    }
    CaptureFile(const CaptureFile&) = delete;
    CaptureFile& operator=(const CaptureFile&) = delete;
    ~CaptureFile() {
        if (pcap_dump_flush(dumper_.get()) == 0 && std::ferror(pcap_dump_file(dumper_.get())) == 0) return;
        log_warning(fmt::format("capture: '{}' is incomplete: is the disk full?", path_));
    }

    void write(Bytes frame, Time now) {
        const std::int64_t nanoseconds = nanoseconds_of(now + to_wall_clock_);
        const auto length = static_cast<std::uint32_t>(frame.size());
        const pcap_pkthdr header{{nanoseconds / std::nano::den, nanoseconds % std::nano::den}, length, length};
        const std::scoped_lock lock{mutex_};
        pcap_dump(reinterpret_cast<u_char*>(dumper_.get()), &header, reinterpret_cast<const u_char*>(frame.data()));
    }

private:
    std::string path_;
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

    std::span<TxSlot> lend() override { return lent_ = lower().lend(); }

    void transmit(std::size_t count, Time now) override {
        for (const TxSlot& slot : lent_.first(count)) file_->write(frame_in(slot), now);
        lower().transmit(count, now);
    }

private:
    std::shared_ptr<CaptureFile> file_;
    std::span<TxSlot> lent_;
};

}  // namespace

std::shared_ptr<CaptureFile> open_capture(const std::string& path, Time now) {
    return std::make_shared<CaptureFile>(path, now);
}

std::unique_ptr<Port> with_capture(std::unique_ptr<Port> lower, std::shared_ptr<CaptureFile> file) {
    return std::make_unique<CapturingPort>(std::move(lower), std::move(file));
}

}  // namespace spindrift::runtime
