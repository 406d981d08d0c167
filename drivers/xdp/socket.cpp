#include "drivers/xdp/socket.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "drivers/inheritance.hpp"

namespace spindrift::xdp {
namespace {

using namespace std::chrono_literals;
using port::kBurst;

constexpr std::uint32_t kRxBuffers = 2048;
constexpr std::uint32_t kTxBuffers = 512;

}  // namespace

void Socket::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

Socket::Socket(const std::string& interface, std::uint32_t queue, std::uint32_t frame_bytes, bool native)
    : chunk_bytes_{frame_bytes + XDP_PACKET_HEADROOM <= 2048 ? 2048U : 4096U} {
    const std::size_t bytes = std::size_t{kRxBuffers + kTxBuffers} * chunk_bytes_;
    void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw InputError{fmt::format("cannot get memory for AF_XDP: {}", error_text())};
    memory_ = {static_cast<std::byte*>(memory), Unmap{bytes}};
    madvise(memory, bytes, MADV_DONTFORK);  // The kernel has pinned it, so fork() would copy it all.

    // The kernel frees a closed socket's queue a little later, so a restart may find it still taken.
    int error = open(interface, queue, native);
    for (int tries = 0; error == EBUSY && tries < 150; ++tries) {
        std::this_thread::sleep_for(20ms);
        error = open(interface, queue, native);
    }
    if (error != 0) {
        const char* const fix = error == EBUSY                        ? "Stop the program that has a socket there"
                                : error == ENOBUFS || error == ENOMEM ? "Raise `ulimit -l`, or grant CAP_IPC_LOCK"
                                                                      : "Run `spindrift doctor`";
        throw InputError{fmt::format("cannot open an AF_XDP socket on queue {} of {}: {}. {}", queue, interface,
                                     error_text(error), fix)};
    }
    uninherited_ = drivers::keep_from_children(descriptor());
    xdp_options options{};
    socklen_t size = sizeof options;
    getsockopt(descriptor(), SOL_XDP, XDP_OPTIONS, &options, &size);
    zero_copy_ = (options.flags & XDP_OPTIONS_ZEROCOPY) != 0;

    std::uint32_t at = 0;
    xsk_ring_prod__reserve(&fill_, kRxBuffers, &at);
    for (std::uint64_t i = 0; i < kRxBuffers; ++i) *xsk_ring_prod__fill_addr(&fill_, at++) = i * chunk_bytes_;
    xsk_ring_prod__submit(&fill_, kRxBuffers);
    for (std::size_t i = 0; i < kTxBuffers; ++i) free_.push_back({memory_.get() + (kRxBuffers + i) * chunk_bytes_});
}

// Gives zero, or an errno.
int Socket::open(const std::string& interface, std::uint32_t queue, bool native) {
    umem_.reset();
    // The fill ring has room to spare, because the kernel reports what it has taken from it late.
    const xsk_umem_config buffers{.fill_size = 2 * kRxBuffers, .comp_size = kTxBuffers, .frame_size = chunk_bytes_};
    xsk_umem* umem = nullptr;
    int result = xsk_umem__create(&umem, memory_.get(), memory_.get_deleter().bytes, &fill_, &completed_, &buffers);
    if (result != 0) return -result;
    umem_.reset(umem);

    xsk_socket_config rings{.rx_size = kRxBuffers, .tx_size = kTxBuffers};
    rings.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD;
    rings.bind_flags = XDP_USE_NEED_WAKEUP | (native ? 0 : XDP_COPY);
    xsk_socket* socket = nullptr;
    result = xsk_socket__create(&socket, interface.c_str(), queue, umem, &rx_, &tx_, &rings);
    if (result == 0) socket_.reset(socket);
    return -result;
}

std::size_t Socket::receive(std::span<port::RxPacket> packets) {
    held_ = xsk_ring_cons__peek(&rx_, static_cast<std::uint32_t>(packets.size()), &first_held_);
    for (std::uint32_t i = 0; i < held_; ++i) {
        const xdp_desc& frame = *xsk_ring_cons__rx_desc(&rx_, first_held_ + i);
        packets[i].frame = {memory_.get() + frame.addr, frame.len};
        __builtin_prefetch(packets[i].frame.data());
    }
    if (held_ == 0 && zero_copy_ && xsk_ring_prod__needs_wakeup(&fill_) != 0)
        recv(descriptor(), nullptr, 0, MSG_DONTWAIT);
    return held_;
}

void Socket::release() {
    if (held_ == 0) return;
    std::uint32_t at = 0;
    xsk_ring_prod__reserve(&fill_, held_, &at);
    for (std::uint32_t i = 0; i < held_; ++i) {
        *xsk_ring_prod__fill_addr(&fill_, at + i) = xsk_ring_cons__rx_desc(&rx_, first_held_ + i)->addr;
    }
    xsk_ring_cons__release(&rx_, held_);
    xsk_ring_prod__submit(&fill_, std::exchange(held_, 0));
}

void Socket::reclaim() {
    std::uint32_t at = 0;
    const std::uint32_t count = xsk_ring_cons__peek(&completed_, kTxBuffers, &at);
    if (count == 0) return;
    for (std::uint32_t i = 0; i < count; ++i)
        free_.push_back({memory_.get() + *xsk_ring_cons__comp_addr(&completed_, at + i)});
    xsk_ring_cons__release(&completed_, count);
}

std::span<port::TxSlot> Socket::lend() {
    reclaim();
    lent_ = std::min<std::size_t>({kBurst, free_.size(), xsk_prod_nb_free(&tx_, kBurst)});
    // Reversed, so that the first buffer lent is the one used last.
    const auto slots = std::span{free_}.last(lent_);
    std::ranges::reverse(slots);
    return slots;
}

void Socket::transmit(std::span<const port::TxRun> runs) {
    const auto slots = std::span{free_}.last(lent_);
    std::size_t count = 0;  // the slots that are sent move to the front
    port::for_each_frame(runs, [&](port::TxSlot& slot, const auto& /*to*/) { std::swap(slots[count++], slot); });
    std::uint32_t at = 0;
    xsk_ring_prod__reserve(&tx_, static_cast<std::uint32_t>(count), &at);
    for (const port::TxSlot& slot : slots.first(count)) {
        *xsk_ring_prod__tx_desc(&tx_, at++) = {.addr = static_cast<__u64>(slot.data - memory_.get()),
                                               .len = slot.length};
    }
    xsk_ring_prod__submit(&tx_, static_cast<std::uint32_t>(count));
    std::ranges::reverse(slots);
    free_.resize(free_.size() - count);
    if (count != 0) kick();
}

void Socket::kick() {
    if (xsk_ring_prod__needs_wakeup(&tx_) != 0) send(descriptor(), nullptr, 0, MSG_DONTWAIT);
}

bool Socket::drained() const { return __atomic_load_n(tx_.consumer, __ATOMIC_ACQUIRE) == tx_.cached_prod; }

std::uint64_t Socket::dropped() const {
    xdp_statistics statistics{};
    socklen_t size = sizeof statistics;
    getsockopt(descriptor(), SOL_XDP, XDP_STATISTICS, &statistics, &size);
    return statistics.rx_dropped + statistics.rx_ring_full + statistics.tx_invalid_descs;
}

}  // namespace spindrift::xdp
