#pragma once

#include <xdp/xsk.h>

#include "base/close_on_fork.hpp"
#include "port/port.hpp"

namespace spindrift::xdp {

// An AF_XDP socket on one queue of an interface, with its own buffers.
class Socket {
public:
    static constexpr std::uint32_t kLargestFrame = 4096 - XDP_PACKET_HEADROOM;

    // Throws InputError.
    Socket(const std::string& interface, std::uint32_t queue, std::uint32_t frame_bytes, bool native);
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;

    // Fills in frames that stay valid until release(), and gives their number.
    std::size_t receive(std::span<port::RxPacket> packets);
    void release();

    std::span<port::TxSlot> lend();
    void transmit(std::span<const port::TxRun> runs);
    // Has the kernel send what is queued.
    void kick();
    bool drained() const;

    int descriptor() const { return xsk_socket__fd(socket_.get()); }
    bool zero_copy() const { return zero_copy_; }
    std::uint64_t dropped() const;

private:
    struct Unmap {
        std::size_t bytes;
        void operator()(std::byte* memory) const;
    };

    int open(const std::string& interface, std::uint32_t queue, bool native);
    void reclaim();

    std::uint32_t chunk_bytes_;
    std::unique_ptr<std::byte, Unmap> memory_;
    xsk_ring_prod fill_{};
    xsk_ring_cons completed_{};
    xsk_ring_cons rx_{};
    xsk_ring_prod tx_{};
    std::unique_ptr<xsk_umem, int (*)(xsk_umem*)> umem_{nullptr, xsk_umem__delete};
    std::unique_ptr<xsk_socket, void (*)(xsk_socket*)> socket_{nullptr, xsk_socket__delete};
    CloseOnForkDescriptor uninherited_;
    bool zero_copy_ = false;

    std::uint32_t first_held_ = 0;
    std::uint32_t held_ = 0;
    // A stack, so that the buffers in use stay warm. Its top is what lend() gives.
    std::vector<port::TxSlot> free_;
    std::size_t lent_ = 0;
};

}  // namespace spindrift::xdp
