#include "drivers/socket_port.hpp"

#include <linux/sock_diag.h>
#include <sys/syscall.h>

namespace spindrift::drivers {
namespace {

using namespace port;

constexpr int kSocketBytes = 8 << 20;  // An overflow is loss.
constexpr Duration kFirstPause = std::chrono::milliseconds{10};
constexpr Duration kLongestPause = std::chrono::minutes{1};
constexpr std::size_t kLargestFrame = 9216;
constexpr std::size_t kFrameSpace = (kBurst + 1) * kLargestFrame;

constexpr std::size_t in_whole_lines(std::size_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine; }

std::byte* first_line_of(const std::unique_ptr<std::byte[]>& memory) {
    return memory.get() + -reinterpret_cast<std::uintptr_t>(memory.get()) % kCacheLine;
}

std::optional<wire::IpView> plain_udp_in(Bytes frame) {
    wire::IpView ip;
    const bool is_plain = wire::parse_ip(frame, ip) == wire::Reject::none && ip.plain && ip.whole &&
                          ip.csig_size == 0 && ip.protocol == wire::kProtocolUdp && ip.payload_size >= wire::kUdpSize &&
                          wire::ip_field::kUdpLength.read(ip.payload) == ip.payload_size;
    return is_plain ? std::optional{ip} : std::nullopt;
}

bool same_bytes(const std::byte* start, const std::byte* end, const std::byte* other) {
    return std::memcmp(start, other, static_cast<std::size_t>(end - start)) == 0;
}

// The kernel takes longer over each piece than we take to move a short one up against the piece before it. The pieces
// after the first lie in order in our buffers, with nothing between them that is still needed.
void close_gaps(msghdr& message) {
    constexpr std::size_t kShort = 256;
    if (message.msg_iovlen < 3 || message.msg_iov[2].iov_len > kShort) return;
    iovec& whole = message.msg_iov[1];
    for (const iovec& piece : std::span{message.msg_iov, message.msg_iovlen}.subspan(2)) {
        std::memmove(static_cast<std::byte*>(whole.iov_base) + whole.iov_len, piece.iov_base, piece.iov_len);
        whole.iov_len += piece.iov_len;
    }
    message.msg_iovlen = 2;
}

}  // namespace

SocketPort::SocketPort(CloseOnForkDescriptor socket, std::uint32_t mtu, std::size_t most_joined_bytes)
    : socket_{std::move(socket)},
      most_joined_bytes_{most_joined_bytes},
      frames_{std::make_unique_for_overwrite<std::byte[]>(kFrameSpace + 2 * kCacheLine)} {
    // The forced size needs privilege; without it, the kernel grants up to net.core.rmem_max.
    if (!set_option(socket_, SOL_SOCKET, SO_RCVBUFFORCE, kSocketBytes))
        set_option(socket_, SOL_SOCKET, SO_RCVBUF, kSocketBytes);

    // As many as fill whole messages, so that a long run leaves no short one over.
    const std::size_t in_message =
        std::min(kLongestBurst, most_joined_bytes / (mtu - wire::kIpv4Size - wire::kUdpSize));
    slot_count_ = kLongestBurst / in_message * in_message;
    const std::size_t frame_bytes = in_whole_lines(mtu + kLinkHeaderBytes + wire::kWideCsigSize);
    tx_buffers_ = std::make_unique_for_overwrite<std::byte[]>(slot_count_ * frame_bytes + kCacheLine);
    for (std::size_t i = 0; i < slot_count_; ++i) slots_[i].data = first_line_of(tx_buffers_) + i * frame_bytes;
    for (std::size_t i = 0; i < kMostMessages; ++i) {
        Incoming& each = incoming_[i];
        each.piece = {first_line_of(rx_buffers_) + i * kMessageBytes, kMessageBytes - 2 * kCacheLine};
        rx_messages_[i].msg_hdr = {&each.name, sizeof each.name, &each.piece, 1, &each.control, sizeof each.control};
    }
}

void SocketPort::fetch(Time now) {
    for (mmsghdr& used : std::span{rx_messages_}.first(received_)) {
        used.msg_hdr.msg_namelen = sizeof(Incoming::name);
        used.msg_hdr.msg_controllen = sizeof(Incoming::control);
    }
    // libc's wrappers would make each call a point of thread cancellation, at the cost of two atomics.
    const long result = syscall(SYS_recvmmsg, socket_.get(), rx_messages_.data(), wanted_, 0, nullptr);
    received_ = static_cast<std::size_t>(std::max(result, 0L));
    opened_ = 0;
    arrived_ = arrival_.after_poll(now, received_ < wanted_);
    // Asking for a second message would delay a lone one. Long ones are taken singly too, to be read from the cache.
    const std::size_t fitting = received_ == 0 ? 1 : kMessageBytes / (rx_messages_[received_ - 1].msg_len + 1);
    wanted_ = std::clamp<std::size_t>(fitting, 1, kMostMessages);
}

void SocketPort::split(const Joined& joined) {
    unsplit_ = joined;
    if (joined.size == 0) unsplit_.size = joined.payloads.size();
    is_splitting_ = unsplit_.size <= kLargestFrame;
    if (!is_splitting_) drop();
}

std::span<const RxPacket> SocketPort::receive(Time now) {
    if (!drained()) flush(now);
    if (!has_unread()) fetch(now);
    std::size_t count = 0;
    std::size_t used = 0;
    while (has_unread() && count < packets_.size()) {
        if (!is_splitting_) {
            auto& [message, length] = rx_messages_[opened_];
            const MutableBytes data{static_cast<std::byte*>(incoming_[opened_++].piece.iov_base), length};
            const Bytes frame = (message.msg_flags & MSG_TRUNC) == 0 ? open(message, data) : data;
            if (frame.size() > kLargestFrame) {
                drop();
            } else if (!frame.empty()) {
                packets_[count++] = {frame, arrived_};
            }
            continue;
        }
        auto& [framer, stamp, payloads, size, lead, checksum] = unsplit_;
        const Bytes segment = payloads.first(std::min(size, payloads.size()));
        if (used + wire::Framer::kMaxOverhead + segment.size() > kFrameSpace) break;
        std::byte* const frame = first_line_of(frames_) + used;
        std::byte* const body = framer.body(frame);
        const std::uint32_t length = framer.finish(frame, body, segment.subspan(std::min(lead, segment.size())), stamp);
        std::byte* const sum = body - sizeof(std::uint16_t);
        if (checksum == Checksum::any) store_be(sum, std::uint16_t{0xffff});
        if (const auto ip = checksum == Checksum::valid ? plain_udp_in({frame, length}) : std::nullopt)
            store_checksum(sum, {ip->payload, ip->payload_size}, pseudo_header_sum(*ip, ip->payload_size));
        packets_[count++] = {{frame, length}, arrived_};
        used += in_whole_lines(length);
        payloads = payloads.subspan(segment.size());
        is_splitting_ = !payloads.empty();
    }
    return std::span{packets_}.first(count);
}

// Gives the frame's UDP payload if it can leave in the last message, and else nothing.
MutableBytes SocketPort::payload_to_join(MutableBytes frame, const Destination& to) const {
    if (queued_ == 0) return {};
    const Outgoing& last = outgoing_[queued_ - 1];
    const std::size_t full = last.payloads.front().iov_len;
    if (!last.ip || last.payloads.back().iov_len != full || last.bytes + full > most_joined_bytes_ ||
        to.address != last.to.address || to.endpoint != last.to.endpoint) {
        return {};
    }
    const auto headers = static_cast<std::size_t>(last.ip->payload + wire::kUdpSize - last.frame.data());
    if (frame.size() == last.frame.size() && same_bytes(frame.data(), frame.data() + headers, last.frame.data()))
        return frame.subspan(headers, full);

    // A shorter one differs in its lengths.
    const std::optional<wire::IpView> ip = plain_udp_in(frame);
    const bool is_alike = ip && ip->payload + wire::kUdpSize == frame.data() + headers &&
                          ip->payload_size < last.ip->payload_size && ip->traffic_class == last.ip->traffic_class &&
                          same_bytes(frame.data(), ip->header, last.frame.data()) &&
                          same_bytes(ip->addresses(), ip->payload + 2 * sizeof(std::uint16_t), last.ip->addresses());
    return is_alike ? frame.subspan(headers, ip->payload_size - wire::kUdpSize) : MutableBytes{};
}

void SocketPort::transmit(std::span<const TxRun> runs, Time now) {
    sent_ = queued_ = 0;
    iovec* piece = tx_pieces_.data();
    for_each_frame(runs, [&](const TxSlot& slot, const Destination& to) {
        const MutableBytes frame{slot.data, slot.length};
        MutableBytes payload = now >= joins_from_ ? payload_to_join(frame, to) : MutableBytes{};
        if (payload.empty()) {
            const std::optional<wire::IpView> ip = plain_udp_in(frame);
            Outgoing& fresh = outgoing_[queued_++];
            std::tie(fresh.to, fresh.frame, fresh.ip, fresh.bytes) = std::tuple{to, frame, ip, 0};
            fresh.payloads = {++piece, std::size_t{0}};
            if (ip) payload = frame.subspan(ip->payload - slot.data, ip->payload_size).subspan(wire::kUdpSize);
        }
        Outgoing& last = outgoing_[queued_ - 1];
        *piece = {payload.data(), payload.size()};
        last.bytes += payload.size();
        last.payloads = {last.payloads.data(), ++piece};
    });
    for (std::size_t i = 0; i < queued_; ++i) {
        msghdr& message = tx_messages_[i].msg_hdr = {};
        tx_sockets_[i] = address(outgoing_[i], message);
        close_gaps(message);
    }
    flush(now);
    if (!drained()) ++deferred_;
}

void SocketPort::flush(Time now) {
    while (!drained()) {
        const int socket = tx_sockets_[sent_];
        unsigned count = 1;
        while (sent_ + count < queued_ && tx_sockets_[sent_ + count] == socket) ++count;
        if (const long result = syscall(SYS_sendmmsg, socket, &tx_messages_[sent_], count, 0); result > 0) {
            if (outgoing_[sent_].payloads.size() > 1) pause_ = {};
            sent_ += static_cast<std::size_t>(result);
        } else if (errno == EAGAIN || errno == EINTR) {
            return;
        } else {  // One peer without a route must not hold up the others.
            const std::size_t frames = outgoing_[sent_++].payloads.size();
            dropped_ += frames;
            // The kernel may be unable to segment on this route. But a route that is gone for a moment says the same.
            if (frames > 1 && (errno == EIO || errno == EINVAL) && now >= joins_from_) {
                pause_ = std::clamp(2 * pause_, kFirstPause, kLongestPause);
                joins_from_ = now + pause_;
            }
        }
    }
}

void SocketPort::add_counters(PortCounters& totals) const {
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    getsockopt(socket_.get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
    totals.drop_port += dropped_ + memory[SK_MEMINFO_DROPS];
    totals.tx_deferred += deferred_;
}

}  // namespace spindrift::drivers
