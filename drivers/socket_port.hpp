#pragma once

#include <sys/socket.h>

#include "base/close_on_fork.hpp"
#include "drivers/host_addresses.hpp"
#include "port/port.hpp"
#include "wire/framer.hpp"

namespace spindrift::drivers {

// A port on a socket of the kernel's. A trip through the kernel costs many times more than a packet's copy, so
// packets make it together: like ones leave as one message for it to segment, and what it has joined is split here.
class SocketPort : public port::Port {
public:
    std::span<const port::RxPacket> receive(Time now) final;
    void release() final {}
    std::span<port::TxSlot> lend() final { return std::span{slots_}.first(drained() ? slot_count_ : 0); }
    void transmit(std::span<const port::TxRun> runs, Time now) final;
    bool drained() const final { return sent_ == queued_; }
    int descriptor() const final { return socket_.get(); }
    Time prepare_to_sleep() final { return has_unread() ? Time{} : kNever; }
    void add_counters(port::PortCounters& totals) const final;

protected:
    static constexpr std::size_t kMostJoinedBytes = 65000;  // leaves IP room for headers

    // Frames that follow each other, and differ only in their UDP payloads. Those have one size, or the last less.
    // A frame that is not plain UDP stays alone.
    struct Outgoing {
        port::Destination to;
        MutableBytes frame;              // the first
        std::optional<wire::IpView> ip;  // of that frame, if it is plain UDP
        std::span<iovec> payloads;       // one more piece can be put before them
        std::size_t bytes = 0;           // of all those
        SocketAddress name;              // this and the next are for the driver to fill
        alignas(cmsghdr) std::array<std::byte, 96> scratch;
    };

    // An endpoint only asks whether a packet had a UDP checksum. What is passed on needs a true one.
    enum class Checksum : std::uint8_t { zero, any, valid };

    // UDP payloads that the kernel has joined, or just one.
    struct Joined {
        wire::Framer framer;  // gives each its headers, and no trailer
        wire::Stamp stamp;
        Bytes payloads;
        std::size_t size = 0;  // of each but the last; zero if there is one
        std::size_t lead = 0;  // bytes of each that are to be left out
        Checksum checksum = Checksum::zero;
    };

    // `socket` is the one that receives.
    SocketPort(CloseOnForkDescriptor socket, std::uint32_t mtu, std::size_t most_joined_bytes = kMostJoinedBytes);

    // Fills in the message, and gives the socket to send it on, or -1 to drop it.
    virtual int address(Outgoing& outgoing, msghdr& message) = 0;
    // Gives the frame that a message holds, or else calls split() or drop() and gives nothing.
    virtual Bytes open(msghdr& message, MutableBytes data) = 0;

    void split(const Joined& joined);
    void drop() { ++dropped_; }
    void stop_joining() { most_joined_bytes_ = 0; }

private:
    static constexpr std::size_t kMostMessages = 16;
    static constexpr std::size_t kMessageBytes = 0x1'0000 + 256;

    struct Incoming {
        SocketAddress name;
        iovec piece;
        alignas(cmsghdr) std::array<std::byte, 64> control;
    };

    bool has_unread() const { return is_splitting_ || opened_ != received_; }
    void fetch(Time now);
    MutableBytes payload_to_join(MutableBytes frame, const port::Destination& to) const;
    void flush(Time now);

    CloseOnForkDescriptor socket_;
    std::uint64_t dropped_ = 0;
    std::uint64_t deferred_ = 0;

    std::size_t most_joined_bytes_;
    Time joins_from_{};
    Duration pause_{};  // in joining, since the kernel refused a joined message
    std::size_t slot_count_;
    std::size_t queued_ = 0;
    std::size_t sent_ = 0;
    std::unique_ptr<std::byte[]> tx_buffers_;
    std::array<port::TxSlot, port::kLongestBurst> slots_{};
    std::array<iovec, 2 * port::kLongestBurst> tx_pieces_{};
    std::array<Outgoing, port::kLongestBurst> outgoing_{};
    std::array<mmsghdr, port::kLongestBurst> tx_messages_{};
    std::array<int, port::kLongestBurst> tx_sockets_{};

    port::ArrivalBound arrival_;
    Time arrived_{};
    std::size_t wanted_ = kMostMessages;
    std::size_t received_ = 0;
    std::size_t opened_ = 0;
    std::unique_ptr<std::byte[]> rx_buffers_ =
        std::make_unique_for_overwrite<std::byte[]>(kMostMessages * kMessageBytes);
    std::array<Incoming, kMostMessages> incoming_{};
    std::array<mmsghdr, kMostMessages> rx_messages_{};

    bool is_splitting_ = false;
    Joined unsplit_;
    std::unique_ptr<std::byte[]> frames_;
    std::array<port::RxPacket, port::kLongestBurst> packets_{};
};

// What a UDP checksum covers of the IP header.
inline std::uint32_t pseudo_header_sum(const wire::IpView& ip, std::size_t udp_length) {
    return wire::sum_words({ip.addresses(), ip.payload}) + wire::kProtocolUdp + static_cast<std::uint32_t>(udp_length);
}

// Stores the checksum of `covered` and `more` in a field that is part of the former.
inline void store_checksum(std::byte* field, Bytes covered, std::uint32_t more = 0) {
    const std::uint16_t checksum = wire::finish_checksum(wire::sum_words(covered) + more);
    store_be(field, checksum == 0 ? std::uint16_t{0xffff} : checksum);
}

template <typename Value>
bool set_option(const CloseOnForkDescriptor& socket, int level, int name, const Value& value) {
    return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

}  // namespace spindrift::drivers
