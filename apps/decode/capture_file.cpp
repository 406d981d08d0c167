#include "apps/decode/capture_file.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>

#include <array>

#include "base/error.hpp"
#include "wire/ip.hpp"

namespace spindrift::apps {

CaptureFile::CaptureFile(std::string path) : path_{std::move(path)}, handle_{nullptr, pcap_close} {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    handle_.reset(pcap_open_offline_with_tstamp_precision(path_.c_str(), PCAP_TSTAMP_PRECISION_NANO, error.data()));
    if (!handle_) {
        std::string_view cause = error.data();
        if (cause.starts_with(path_ + ": ")) cause.remove_prefix(path_.size() + 2);
        throw InputError{fmt::format("cannot read '{}': {}. Give an uncompressed pcap or pcapng file", path_, cause)};
    }
    link_type_ = pcap_datalink(handle_.get());
    constexpr std::array kKnown{DLT_EN10MB, DLT_LINUX_SLL, DLT_LINUX_SLL2, DLT_RAW, DLT_IPV4, DLT_IPV6};
    if (std::ranges::find(kKnown, link_type_) == kKnown.end()) {
        throw InputError{fmt::format("'{}' has the link type {}. Capture Ethernet, raw IP or Linux's 'any' device",
                                     path_, pcap_datalink_val_to_description_or_dlt(link_type_))};
    }
}

std::optional<CapturedFrame> CaptureFile::next() {
    pcap_pkthdr* header = nullptr;
    const u_char* data = nullptr;
    const int status = pcap_next_ex(handle_.get(), &header, &data);
    if (status == PCAP_ERROR_BREAK) return std::nullopt;
    if (status != 1) {
        throw InputError{
            fmt::format("'{}' is cut or damaged after frame {}: {}", path_, frames_read_, pcap_geterr(handle_.get()))};
    }
    ++frames_read_;
    // A damaged file may claim any time; 32 bits of seconds cannot overflow.
    const std::chrono::seconds seconds{static_cast<std::uint32_t>(header->ts.tv_sec)};
    return CapturedFrame{.bytes = as_ethernet(std::as_bytes(std::span{data, header->caplen})),
                         .time = seconds + std::chrono::nanoseconds{header->ts.tv_usec},
                         .cut = header->caplen < header->len};
}

Bytes CaptureFile::as_ethernet(Bytes captured) {
    if (link_type_ == DLT_EN10MB) return captured;
    const std::size_t header_size = link_type_ == DLT_LINUX_SLL    ? SLL_HDR_LEN
                                    : link_type_ == DLT_LINUX_SLL2 ? SLL2_HDR_LEN
                                                                   : 0;
    if (captured.size() <= header_size) return {};
    std::uint16_t ether_type = wire::kEtherTypeIpv4;
    if (header_size != 0) {
        ether_type =
            load_be<std::uint16_t>(&captured[link_type_ == DLT_LINUX_SLL ? offsetof(sll_header, sll_protocol)
                                                                         : offsetof(sll2_header, sll2_protocol)]);
    } else if (wire::ip_field::kVersion.read(captured.data()) == 6) {
        ether_type = wire::kEtherTypeIpv6;
    }
    rebuilt_.assign(wire::kEthernetSize + captured.size() - header_size, std::byte{});
    store_be(&rebuilt_[wire::kEthernetSize - 2], ether_type);
    std::ranges::copy(captured.subspan(header_size), &rebuilt_[wire::kEthernetSize]);
    return rebuilt_;
}

}  // namespace spindrift::apps
